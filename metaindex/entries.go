package metaindex

import (
	"io"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
)

// Limits on one manifest or list, far above Iceberg's target of 8 MB. Entries
// can compress a thousandfold, so the file's size does not bound them.
const (
	maxEntriesBytes = 512 << 20
	// entryCost is what an entry takes besides its text, and linkCost what it takes if its file is known.
	entryCost = 160
	linkCost  = 8
	// chargeStep is how much is read between two visits to the budget, which takes a lock.
	chargeStep = 256 << 10
)

// An entry is a file as one list or manifest names it.
type entry struct {
	path, location, keyMetadata string
	size, records               int64
	kind                        Kind
	format                      Format
	hasRecords, deleted         bool
	holdsDeletes                bool
	vector                      Vector
}

func (e *entry) cost() int {
	return entryCost + len(e.location) + len(e.keyMetadata) + len(e.vector.DataFile)
}

var entryPool task.Pool[entry]

// readEntries returns the entries of a list or manifest: on failure, those before the damage.
func (r *reading) readEntries(container io.Reader, kind Kind, pathOf func(string) string) (entries []entry, err error) {
	entries = entryPool.Get()
	slab := &textSlab{}
	keep := func(text []byte) string { return slab.get(slab.keepBytes(text)) }
	held, charged := 0, 0
	add := func(e entry) error {
		if held += e.cost(); held > maxEntriesBytes {
			return fault.New(fault.Unsupported, "its entries need over %d MiB of memory, which is the limit for one %s", maxEntriesBytes>>20, kind)
		}
		if held-charged >= chargeStep {
			r.take(held - charged)
			if err := r.account.Check(int64(held)); err != nil {
				return err
			}
			charged = held
		}
		if !e.hasRecords {
			e.records = 0
		}
		e.path = pathOf(e.location)
		entries = append(entries, e)
		return nil
	}
	if kind == ManifestList {
		err = manifest.EachInList(container, r.take, func(m *manifest.File) error { return add(manifestEntry(m, keep)) })
	} else {
		err = manifest.Each(container, r.take, func(e *manifest.Entry) error { return add(fileEntry(e, keep)) })
	}
	return entries, err
}

func manifestEntry(m *manifest.File, keep func([]byte) string) entry {
	e := entry{location: keep(m.Location), keyMetadata: keep(m.KeyMetadata), size: max(m.Length, 0), kind: Manifest, format: Avro, holdsDeletes: m.Deletes}
	if m.IsParquet() {
		e.format = Parquet
	}
	e.records, e.hasRecords = m.Entries()
	return e
}

func fileEntry(f *manifest.Entry, keep func([]byte) string) entry {
	e := entry{
		location: keep(f.Location), keyMetadata: keep(f.KeyMetadata), size: f.Size, kind: Data, format: ParseFormat(string(f.Format)),
		records: f.Records, hasRecords: f.Records >= 0, deleted: f.Status == manifest.Deleted,
	}
	switch {
	case e.format == Puffin:
		e.kind, e.hasRecords = DeletionVector, false // a vector's count is not its file's
		e.vector = Vector{max(f.ContentOffset, 0), max(f.ContentSize, 0), keep(f.ReferencedDataFile)}
	case f.Content == manifest.PositionDeletes:
		e.kind = PositionDeletes
	case f.Content == manifest.EqualityDeletes:
		e.kind = EqualityDeletes
	}
	return e
}

// FileOfManifest returns what a list records of a manifest, without Path and Parent. It is for icefs's own packages.
func FileOfManifest(m *manifest.File) File { return manifestEntry(m, copyText).file() }

// FileOfEntry is FileOfManifest for a manifest's entry.
func FileOfEntry(e *manifest.Entry) File { return fileEntry(e, copyText).file() }

func copyText(text []byte) string { return string(text) }

func (e entry) file() File {
	return File{
		Location: e.location, Kind: e.kind, Size: e.size, KeyMetadata: e.keyMetadata,
		Format: e.format, IsParquet: e.format == Parquet, Records: e.records, HasRecords: e.hasRecords, HoldsDeletes: e.holdsDeletes,
	}
}
