package rewrite

import (
	"cmp"
	"context"
	"io"
	"strconv"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/format/manifest"
	"icefs/internal/format/puffin"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// A Describer knows the files of a View.
type Describer interface {
	// Live is Target's method. What it says of a Puffin file is not used.
	Live(ctx context.Context, files []metaindex.File) (map[string]Stored, error)
	// NoteVector hears of the data file of each live deletion vector, which WriteVector needs.
	NoteVector(vector Original, dataFile string)
}

// viewTarget is the Target of a View.
type viewTarget struct {
	View
	Describer
	table *table.Table
}

func (t *viewTarget) Location(file metaindex.File) string { return t.locate(t.Name(file)) }

// Removed reads no file, so that a manifest's bytes stay the same once an expiry has deleted it.
func (t *viewTarget) Removed(ctx context.Context, files []metaindex.File) (map[string]Stored, error) {
	described := make(map[string]Stored, len(files))
	for _, file := range files {
		described[file.Path], _ = Unread(ctx, t.table, file) // a bad key leaves the recorded size
	}
	return described, ctx.Err()
}

// File is the function File, for a file that is not a Puffin file. It does without the table's
// index, which every commit begins anew, so the bytes and the cost depend on that file alone.
func (v View) File(ctx context.Context, dst io.Writer, t *table.Table, file metaindex.File, files Describer) (Stored, error) {
	target := &viewTarget{v, files, t}
	return rewriter{table: t, target: target, view: target}.file(ctx, dst, file)
}

func (r rewriter) readChildren(ctx context.Context, file metaindex.File) (live, deleted []metaindex.File, err error) {
	src, err := r.table.Files().OpenAvro(ctx, file)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = src.Close() }()
	add := func(files *[]metaindex.File, child metaindex.File) error {
		if len(live)+len(deleted) == maxChildren {
			return fault.New(fault.Unsupported, "it has over %d entries, which is the limit", maxChildren)
		}
		child.Path, child.Parent = r.table.Files().Path(child.Location), file.Path
		*files = append(*files, child)
		return nil
	}
	if file.Kind == metaindex.ManifestList {
		err = manifest.EachInList(src, nil, func(m *manifest.File) error { return add(&live, metaindex.FileOfManifest(m)) })
	} else {
		err = manifest.Each(src, nil, func(e *manifest.Entry) error {
			if e.Status == manifest.Deleted {
				return add(&deleted, metaindex.FileOfEntry(e))
			}
			return add(&live, metaindex.FileOfEntry(e))
		})
	}
	if err != nil || !r.table.Meta().Encrypted() {
		return live, deleted, entries.ParseError(file, err)
	}
	return live, deleted, r.findKeys(ctx, live)
}

// maxChildren is about as many entries as the index takes from one list or manifest.
const maxChildren = 2 << 20

// separateVector gives a deletion vector a Puffin file of its own. DuckDB, when
// it replaces one vector, drops all others in the same file, and their rows come back.
func (s *splicer) separateVector(entry *manifest.Edit) (Stored, error) {
	vector := Original{string(entry.Location), Vector{max(entry.ContentOffset, 0), max(entry.ContentSize, 0), max(entry.Records, 0)}}
	dataFile := string(entry.ReferencedDataFile)
	if entry.Status != manifest.Deleted {
		if entry.ContentOffset < 0 || entry.ContentSize <= 0 || dataFile == "" {
			return Stored{}, fault.New(fault.Corrupt, "it does not say where in %s a deletion vector is, or which data file it is for", entry.Location)
		}
		s.view.NoteVector(vector, dataFile)
	}
	size := int64(len(puffin.Magic)) + vector.Vector.Length + int64(len(s.view.vectorFooter(vector.Vector, dataFile)))
	entry.SetFile(s.view.locate(s.view.VectorName(vector)), size, nil)
	entry.SetContentOffset(int64(len(puffin.Magic)))
	return Stored{Moved: true}, nil
}

func (v View) vectorFooter(vector Vector, dataFile string) []byte {
	const positionColumn = 2147483645
	blob := puffin.Blob{
		Type: puffin.DeletionVector, Fields: []int32{positionColumn}, SnapshotID: -1, SequenceNumber: -1,
		Offset: int64(len(puffin.Magic)), Length: vector.Length,
		Properties: map[string]string{
			puffin.ReferencedDataFile: v.locate(v.dataName(Original{Location: dataFile})),
			"cardinality":             strconv.FormatInt(vector.Rows, 10),
		},
	}
	return puffin.AppendFooter(nil, tablemeta.JSON(map[string]any{"blobs": []puffin.Blob{blob}}))
}

// WriteVector writes the Puffin file that holds one of a file's deletion vectors.
func (v View) WriteVector(ctx context.Context, dst io.Writer, t *table.Table, file metaindex.File, vector Vector, dataFile string) error {
	plain, err := rewriter{table: t}.openDeletes(ctx, file)
	if err != nil {
		return Blame(file, err)
	}
	defer func() { _ = plain.Close() }()
	if _, err := puffin.VectorAt(vector.Offset, vector.Length, dataFile, plain.Size()); err != nil {
		return Blame(file, err)
	}
	blob := io.NewSectionReader(plain, vector.Offset, vector.Length)
	_, err = io.Copy(dst, io.MultiReader(strings.NewReader(puffin.Magic), blob, strings.NewReader(string(v.vectorFooter(vector, dataFile)))))
	return Blame(file, cmp.Or(ctx.Err(), err))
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
