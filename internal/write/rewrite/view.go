package rewrite

import (
	"bytes"
	"context"
	"io"

	"icefs/internal/base/fault"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/metaindex"
)

// A ViewFile is all that it takes to serve a file of a View.
type ViewFile struct {
	metaindex.File
	RowIDs RowIDs
	Vector Vector
	// DataFile is the location of the file whose rows the Vector deletes.
	DataFile string
}

// Original returns what the file's name says.
func (f ViewFile) Original() Original { return Original{f.Location, f.Vector, f.RowIDs} }

// A Describer knows the files of a View.
type Describer interface {
	// Live is Target's method, for a manifest. What it says of a Puffin file is not used.
	Live(ctx context.Context, files []metaindex.File) (map[string]Stored, error)
	// Sizes returns those of a list's manifests in the view.
	Sizes(ctx context.Context, manifests []ViewFile) ([]int64, error)
	// NoteVector hears of the data file of each live deletion vector.
	NoteVector(vector Original, dataFile string)
}

// viewTarget is the Target of a View.
type viewTarget struct {
	View
	Describer
	table *table.Table
	// rowIDs are those of the manifest that is being written.
	rowIDs RowIDs
}

func (t *viewTarget) Location(file metaindex.File) string {
	return t.locate(Original{Location: file.Location}, file.Kind)
}

// Removed reads no file, so that a manifest's bytes stay the same once an expiry has deleted it.
func (t *viewTarget) Removed(ctx context.Context, files []metaindex.File) (map[string]Stored, error) {
	described := make(map[string]Stored, len(files))
	for _, file := range files {
		described[file.Path], _ = Unread(ctx, t.table, file) // a bad key leaves the recorded size
	}
	return described, ctx.Err()
}

// Write writes a file for which Changes is true. It does without the table's index,
// which every commit begins anew, so the bytes and the cost depend on that file alone.
func (v View) Write(ctx context.Context, dst io.Writer, t *table.Table, file ViewFile, files Describer) (Stored, error) {
	target := &viewTarget{v, files, t, file.RowIDs}
	r := rewriter{table: t, target: target, view: target}
	switch file.Kind {
	case metaindex.ManifestList:
		return Stored{}, Blame(file.File, r.viewList(ctx, dst, file.File))
	case metaindex.DeletionVector:
		return Stored{}, Blame(file.File, r.oneVector(ctx, dst, file))
	}
	return r.file(ctx, dst, file.File)
}

// viewList names each manifest with its row ids, which the manifest then spells out. DuckDB works
// out inherited ones after it has skipped files, and an UPDATE would give two rows the same.
func (r rewriter) viewList(ctx context.Context, dst io.Writer, file metaindex.File) error {
	src, err := r.table.Files().OpenAvro(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }()
	var manifests []ViewFile
	var budget entryBudget
	read := Buffer{Limit: maxListingBytes, Remedy: "have the table's engine rewrite its manifests"}
	err = manifest.EachInList(io.TeeReader(src, &read), nil, func(m *manifest.File) error {
		listed := ViewFile{File: r.child(metaindex.FileOfManifest(m), file)}
		if m.FirstRowID >= 0 && !m.Deletes {
			listed.RowIDs = RowIDs{m.FirstRowID, true}
		}
		manifests = append(manifests, listed)
		return budget.add(listed.File)
	})
	if err != nil {
		return entries.ParseError(file, err)
	}
	if err := r.findManifestKeys(ctx, manifests); err != nil {
		return err
	}
	sizes, err := r.view.Sizes(ctx, manifests)
	if err != nil {
		return err
	}
	at := -1
	return manifest.CopyList(dst, bytes.NewReader(read.Data), func([]byte) (string, int64, []byte, error) {
		at++
		return r.view.locate(manifests[at].Original(), metaindex.Manifest), sizes[at], nil, nil
	})
}

func (r rewriter) findManifestKeys(ctx context.Context, manifests []ViewFile) error {
	for i, m := range manifests {
		if m.HasKey() || !r.table.Meta().Encrypted() {
			continue
		}
		found := []metaindex.File{m.File}
		if err := r.findKeys(ctx, found); err != nil {
			return err
		}
		if found[0].Kind != metaindex.Manifest {
			return otherKind(found[0])
		}
		manifests[i].KeyMetadata, manifests[i].Size = found[0].KeyMetadata, found[0].Size
	}
	return nil
}

func (r rewriter) readManifest(ctx context.Context, file metaindex.File) (live, deleted []metaindex.File, err error) {
	src, err := r.table.Files().OpenAvro(ctx, file)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = src.Close() }()
	var budget entryBudget
	err = manifest.Each(src, nil, func(e *manifest.Entry) error {
		child := r.child(metaindex.FileOfEntry(e), file)
		if e.Status == manifest.Deleted {
			deleted = append(deleted, child)
		} else {
			live = append(live, child)
		}
		return budget.add(child)
	})
	if err != nil || !r.table.Meta().Encrypted() {
		return live, deleted, entries.ParseError(file, err)
	}
	return live, deleted, r.findKeys(ctx, live)
}

func (r rewriter) child(file, parent metaindex.File) metaindex.File {
	file.Path, file.Parent = r.table.Files().Path(file.Location), parent.Path
	return file
}

// maxListingBytes bounds a list, and the memory that the entries of a list or manifest take, as the index does.
const maxListingBytes = 512 << 20

// An entryBudget counts that memory.
type entryBudget int

func (b *entryBudget) add(file metaindex.File) error {
	const entryCost = 256
	*b += entryBudget(entryCost + 2*len(file.Location) + len(file.KeyMetadata))
	if *b > maxListingBytes {
		return fault.New(fault.Unsupported, "its entries need over %d MiB of memory, which is the limit", maxListingBytes>>20)
	}
	return nil
}

// Metadata returns the view's metadata.json. It has no statistics files, which no engine needs.
func (v View) Metadata(ctx context.Context, t *table.Table) ([]byte, error) {
	d, err := plainDocument(ctx, t, v.location)
	if err != nil {
		return nil, err
	}
	d.Set("table-uuid", v.uuid)
	d.Delete("statistics", "partition-statistics")
	relocateRoots(d, t, (&viewTarget{View: v}).Location, nil)
	d.Set("metadata-log", []any{})
	isPartitioned := false
	d.Each("partition-specs", func(spec document) {
		spec.Each("fields", func(document) { isPartitioned = isPartitioned || spec.Long("spec-id") == d.Long("default-spec-id") })
	})
	d.Edit("properties", func(properties document) {
		// icefs chooses where a file is stored.
		properties.Delete("write.location-provider.impl", "write.py-location-provider.impl", "write.object-storage.enabled")
		// With these, DuckDB refuses to insert.
		properties.Delete("write.parquet.row-group-size-bytes")
		if isPartitioned {
			properties.Delete("write.target-file-size-bytes")
		}
	})
	return marshal(d, t)
}
