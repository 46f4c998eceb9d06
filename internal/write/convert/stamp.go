package convert

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/parquetrows"
	"icefs/internal/format/thrift"
)

var (
	errEncrypted = errors.New("it is encrypted: have an engine read its table through a mount, and write the rows as plain Parquet")
	// ErrChanged says that a file is no longer the one that was checked.
	ErrChanged = errors.New("it changed while it was being read: try again once its writer has finished")
)

// Open reads the footer of a file that must be plain Parquet.
func Open(src io.ReaderAt, size int64) (*parquetrows.File, error) {
	head := make([]byte, parquet.MagicSize)
	if _, err := src.ReadAt(head, 0); err != nil && err != io.EOF {
		return nil, err
	}
	switch string(head) {
	case parquet.MagicEncrypted, "AGS1":
		return nil, errEncrypted
	case parquet.Magic:
	default:
		return nil, errors.New("it is not a Parquet file: convert it first")
	}
	return parquetrows.Open(src, size, parquetrows.Options{RawINT96: true})
}

// stamped returns the end of the file: the footer with the columns' ids and no
// others, and without the copies of the schema that readers would prefer to it.
func stamped(f *parquet.Footer, columns map[*parquet.Node]*column.Type) []byte {
	for _, n := range f.Nodes {
		n.Delete(parquet.NodeFieldID)
	}
	for n, t := range columns {
		n.Set(parquet.NodeFieldID, thrift.I32(int64(t.ID)))
		if t.Kind == column.String { // Java cannot filter on JSON or ENUM
			n.MarkAsString()
		}
		// Spark refuses a dictionary of unsigned numbers. Those that fit are narrow, and read the same as ints.
		if kind, details := n.Annotation(); kind == parquet.LogicalInteger && !details.Get(parquet.IntegerIsSigned).True() {
			n.Delete(parquet.NodeConverted, parquet.NodeLogical)
		}
	}
	var schema, properties []thrift.Value
	for _, n := range f.Nodes {
		schema = append(schema, n.Value())
	}
	for _, pair := range f.Get(parquet.FileProperties).Items() {
		if !slices.Contains([]string{"ARROW:schema", "iceberg.schema"}, string(pair.Struct().Get(parquet.PropertyKey).Bytes())) {
			properties = append(properties, pair)
		}
	}
	f.Set(parquet.FileSchema, thrift.List(thrift.TypeStruct, schema))
	f.Delete(parquet.FileProperties)
	if len(properties) > 0 {
		f.Set(parquet.FileProperties, thrift.List(thrift.TypeStruct, properties))
	}
	return parquet.AppendTrailer(f.Append(nil), parquet.Magic)
}

// A spliced file is another's pages with a new end.
type spliced struct {
	pages *io.SectionReader
	end   *bytes.Reader
}

func (s spliced) ReadAt(p []byte, off int64) (n int, err error) {
	if wanted := int(min(int64(len(p)), s.pages.Size()-off)); wanted > 0 {
		n, err = s.pages.ReadAt(p[:wanted], off)
		if n < wanted {
			if err == io.EOF {
				err = ErrChanged
			}
			return n, err
		}
	}
	if n == len(p) {
		return n, nil
	}
	more, err := s.end.ReadAt(p[n:], off+int64(n)-s.pages.Size())
	return n + more, err
}
