package rewrite

import (
	"bytes"
	"context"
	"io"
	"strconv"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/format/manifest"
	"icefs/internal/format/puffin"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// separateVector gives a deletion vector a Puffin file of its own. DuckDB, when
// it replaces one vector, drops all others in the same file, and their rows come back.
func (s *splicer) separateVector(entry *manifest.Edit) (Stored, error) {
	vector := Original{Location: string(entry.Location), Vector: Vector{max(entry.ContentOffset, 0), max(entry.ContentSize, 1), max(entry.Records, 0)}}
	dataFile := string(entry.ReferencedDataFile)
	if entry.Status != manifest.Deleted {
		if entry.ContentOffset < 0 || entry.ContentSize <= 0 || dataFile == "" {
			return Stored{}, fault.New(fault.Corrupt, "it does not say where in %s a deletion vector is, or which data file it is for", entry.Location)
		}
		s.view.NoteVector(vector, dataFile)
	}
	size := int64(len(puffin.Magic)) + vector.Vector.Length + int64(len(s.view.vectorFooter(vector.Vector, dataFile)))
	entry.SetFile(s.view.locate(vector, metaindex.DeletionVector), size, nil)
	entry.SetContentOffset(int64(len(puffin.Magic)))
	return Stored{Moved: true}, nil
}

func (v View) vectorFooter(vector Vector, dataFile string) []byte {
	const positionColumn = 2147483645
	blob := puffin.Blob{
		Type: puffin.DeletionVector, Fields: []int32{positionColumn}, SnapshotID: -1, SequenceNumber: -1,
		Offset: int64(len(puffin.Magic)), Length: vector.Length,
		Properties: map[string]string{
			puffin.ReferencedDataFile: v.locate(Original{Location: dataFile}, metaindex.Data),
			"cardinality":             strconv.FormatInt(vector.Rows, 10),
		},
	}
	return puffin.AppendFooter(nil, tablemeta.JSON(map[string]any{"blobs": []puffin.Blob{blob}}))
}

// oneVector writes the Puffin file that separateVector has described.
func (r rewriter) oneVector(ctx context.Context, dst io.Writer, file ViewFile) error {
	plain, err := r.openDeletes(ctx, file.File)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	blob, err := puffin.VectorAt(file.Vector.Offset, file.Vector.Length, file.DataFile, plain.Size())
	if err != nil {
		return err
	}
	footer := r.view.vectorFooter(file.Vector, file.DataFile)
	_, err = io.Copy(dst, io.MultiReader(strings.NewReader(puffin.Magic), io.NewSectionReader(plain, blob.Offset, blob.Length), bytes.NewReader(footer)))
	return err
}
