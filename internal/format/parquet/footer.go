// Package parquet reads the footer of a Parquet file within fixed bounds, and names the parts of parquet.thrift.
// The footer keeps every field, known or not, so it can be edited and written again.
package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/thrift"
)

// A file begins with its magic, and ends with a trailer: the footer's length, and the magic again.
const (
	Magic, MagicEncrypted  = "PAR1", "PARE"
	MagicSize, TrailerSize = 4, 8
)

// Limits on a footer.
const (
	MaxFooterSize = 256 << 20
	maxProperties = 1 << 16
)

// Errors that callers tell apart.
var (
	ErrEncrypted   = fault.New(fault.NoKey, "the Parquet file is encrypted, and was opened without a key")
	ErrLargeFooter = fault.New(fault.Unsupported, "the footer claims over %d bytes, which is the limit", MaxFooterSize)
)

// Corrupt returns the error for a file that is malformed.
func Corrupt(format string, args ...any) error {
	return fault.New(fault.Corrupt, "malformed Parquet: "+format, args...)
}

// A Footer is a plain file's FileMetaData, checked.
type Footer struct {
	thrift.Struct
	Start int64 // in the file
	// Nodes is the schema, the root first and parents before their children. Leaves are those with values.
	Nodes, Leaves []*Node
	Rows          int64
	Groups        []RowGroup // without those that have no rows
	Properties    []Property
}

// A Property is one of a footer's key-value pairs.
type Property struct{ Key, Value string }

// A RowGroup has a chunk for each leaf.
type RowGroup struct {
	Rows   int64
	Chunks []Chunk
}

// A Chunk is a column's pages in one row group. They lie within the file.
type Chunk struct {
	Metadata                              thrift.Value // a ColumnMetaData
	Start, Size, PlainSize, Codec, Values int64
	// The indexes' places have not been checked.
	OffsetIndex, ColumnIndex Extent
}

// An Extent is a range of a file's bytes.
type Extent struct{ Start, Size int64 }

// FooterStart returns where the footer begins in a file of the given size, which must end with the given magic.
func FooterStart(trailer []byte, size int64, magic string) (int64, error) {
	length, end := int64(binary.LittleEndian.Uint32(trailer)), size-TrailerSize
	switch {
	case string(trailer[TrailerSize-MagicSize:]) != magic:
		return 0, fmt.Errorf("the file does not end with %s at offset %d", magic, size-MagicSize)
	case length > end-MagicSize:
		return 0, fmt.Errorf("the footer claims %d bytes of the file's %d", length, size)
	case length > MaxFooterSize:
		return 0, ErrLargeFooter
	}
	return end - length, nil
}

// AppendTrailer turns an encoded footer into the end of a file.
func AppendTrailer(footer []byte, magic string) []byte {
	return append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...)
}

// ReadAt fills p from a range that lies within the file's stated size. The source's own errors come back unchanged.
func ReadAt(src io.ReaderAt, p []byte, offset int64) error {
	n, err := src.ReadAt(p, offset)
	if (err == nil || err == io.EOF) && n < len(p) {
		return fault.New(fault.Truncated, "the Parquet file ends at byte %d, before its stated size", offset+int64(n))
	}
	if err == io.EOF {
		return nil
	}
	return err
}

// ReadFooter reads and checks the footer of a plain file. meter may be nil.
func ReadFooter(src io.ReaderAt, size int64, meter bound.Meter) (*Footer, error) {
	if size < MagicSize+TrailerSize {
		return nil, Corrupt("the file has only %d bytes", size)
	}
	trailer := make([]byte, TrailerSize)
	if err := ReadAt(src, trailer, size-TrailerSize); err != nil {
		return nil, err
	} else if string(trailer[TrailerSize-MagicSize:]) == MagicEncrypted {
		return nil, ErrEncrypted
	}
	start, err := FooterStart(trailer, size, Magic)
	if errors.Is(err, ErrLargeFooter) {
		return nil, err
	} else if err != nil {
		return nil, Corrupt("%v", err)
	}
	length := int(size - TrailerSize - start)
	meter.Take(2 * length) // the bytes, and what they decode to
	f, encoded := &Footer{Start: start}, make([]byte, length)
	if err := ReadAt(src, encoded, start); err != nil {
		return nil, err
	}
	if err := f.parse(encoded); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *Footer) parse(encoded []byte) (err error) {
	if f.Struct, _, err = thrift.Parse(encoded); err != nil {
		return Corrupt("the footer: %v", err)
	}
	if f.Get(FileAlgorithm).Present() {
		return ErrEncrypted
	}
	if err := f.addSchema(); err != nil {
		return err
	}
	for group := range f.Get(FileRowGroups).Structs() {
		if err := f.addRowGroup(group); err != nil {
			return err
		}
	}
	// Readers go by the row groups, and early parquet-rs left the total at 0.
	if claimed := f.IntOr(FileRows, -1); claimed != f.Rows && claimed != 0 {
		return Corrupt("the footer claims %d rows, and its row groups %d", claimed, f.Rows)
	}
	for i, item := range f.Get(FileProperties).Items() {
		if i == maxProperties {
			return fault.New(fault.Unsupported, "the Parquet footer has over %d properties, which is the limit", maxProperties)
		}
		pair := item.Struct()
		f.Properties = append(f.Properties, Property{string(pair.Get(PropertyKey).Bytes()), string(pair.Get(PropertyValue).Bytes())})
	}
	return nil
}

func (f *Footer) addRowGroup(encoded thrift.Struct) error {
	group := RowGroup{Rows: encoded.IntOr(GroupRows, -1)}
	if group.Rows < 0 || group.Rows > math.MaxInt64-f.Rows {
		return Corrupt("a row group claims %d rows", group.Rows)
	} else if group.Rows == 0 {
		return nil // writers leave any offsets in these
	}
	group.Chunks = make([]Chunk, 0, len(f.Leaves))
	var meta thrift.Struct
	for fields := range encoded.Get(GroupColumns).Structs() {
		meta = fields.Get(ChunkMetadata).StructInto(meta)
		c := Chunk{
			Metadata: fields.Get(ChunkMetadata), Start: ChunkStart(meta), Size: meta.IntOr(ColumnStoredSize, -1),
			PlainSize: meta.Int(ColumnPlainSize), Codec: meta.IntOr(ColumnCodec, -1), Values: meta.Int(ColumnValues),
			OffsetIndex: Extent{fields.Int(ChunkOffsetIndexOffset), fields.Int(ChunkOffsetIndexLength)},
			ColumnIndex: Extent{fields.Int(ChunkColumnIndexOffset), fields.Int(ChunkColumnIndexLength)},
		}
		if len(fields.Get(ChunkFilePath).Bytes()) > 0 || c.Start < 0 || c.Size < 0 || c.Size > f.Start-c.Start {
			return Corrupt("a column's pages lie outside the file")
		}
		if c.Values < group.Rows {
			return Corrupt("a row group claims %d rows, and one of its columns %d values", group.Rows, c.Values)
		}
		group.Chunks = append(group.Chunks, c)
	}
	if len(group.Chunks) != len(f.Leaves) {
		return Corrupt("a row group has %d columns, and the schema %d", len(group.Chunks), len(f.Leaves))
	}
	f.Groups, f.Rows = append(f.Groups, group), f.Rows+group.Rows
	return nil
}

// ChunkStart returns the offset of a chunk's first page, from its ColumnMetaData.
func ChunkStart(column thrift.Struct) int64 {
	// Writers leave 0 in the offset of a kind of page that the chunk lacks.
	start := column.Int(ColumnDataOffset)
	if dictionary := column.Int(ColumnDictionaryOffset); dictionary > 0 && (start <= 0 || dictionary < start) {
		start = dictionary
	}
	return start
}
