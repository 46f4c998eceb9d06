package parquetrows

import (
	"encoding/binary"
	"io"
	"math"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/format/thrift"
)

// Field ids from parquet.thrift.
const (
	fileVersion, fileSchema, fileRows, fileRowGroups, fileProperties, fileEncryption = 1, 2, 3, 4, 5, 8

	groupColumns, groupBytes, groupRows = 1, 2, 3
	chunkPath, chunkOffset, chunkMeta   = 1, 2, 3

	metaType, metaEncodings, metaPath, metaCodec, metaValues      = 1, 2, 3, 4, 5
	metaPlainSize, metaStoredSize, metaDataOffset, metaDictOffset = 6, 7, 9, 11
)

// A footer is the part of a file's metadata that reading rows needs.
type footer struct {
	schema     []thrift.Value
	leaves     []leafColumn
	rows       int64
	groups     []rowGroup
	properties []avrofile.Property
}

type rowGroup struct {
	rows   int64
	chunks []chunk
}

type chunk struct {
	start, size, plainSize, codec, values int64
	// room is how many bytes lie between the chunk's recorded end and the footer.
	room int64
}

// number returns an integer field, or -1 if there is none.
func number(s thrift.Struct, id int16) int64 {
	if n, ok := s.Get(id).Int(); ok {
		return n
	}
	return -1
}

func i32(n int64) thrift.Value { return thrift.Int(thrift.TypeI32, n) }
func i64(n int64) thrift.Value { return thrift.Int(thrift.TypeI64, n) }

var errEncrypted = fault.New(fault.NoKey, "the Parquet file is encrypted, and was opened without a key")

func readFooter(src io.ReaderAt, size int64, meter bound.Meter) (*footer, error) {
	const magic = "PAR1"
	var tail [8]byte
	end := size - int64(len(tail))
	if size < int64(len(magic)+len(tail)) {
		return nil, corrupt("the file has only %d bytes", size)
	}
	if err := readAt(src, tail[:], end); err != nil {
		return nil, err
	}
	if string(tail[4:]) == "PARE" {
		return nil, errEncrypted
	} else if string(tail[4:]) != magic {
		return nil, corrupt("the file does not end with %s", magic)
	}
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	if limit := min(end-int64(len(magic)), maxFooter); length > limit {
		return nil, corrupt("the footer claims %d bytes, and the limit is %d", length, limit)
	}
	meter.Take(2 * int(length)) // the bytes, and what they decode to
	encoded := make([]byte, length)
	if err := readAt(src, encoded, end-length); err != nil {
		return nil, err
	}
	return parseFooter(encoded, end-length)
}

func parseFooter(encoded []byte, dataEnd int64) (*footer, error) {
	meta, _, err := thrift.Parse(encoded)
	if err != nil {
		return nil, corrupt("the footer: %v", err)
	}
	if meta.Get(fileEncryption).Present() {
		return nil, errEncrypted
	}
	f := &footer{}
	if err := f.addSchema(meta.Get(fileSchema)); err != nil {
		return nil, err
	}
	for _, group := range meta.Get(fileRowGroups).Items() {
		if err := f.addRowGroup(group.Struct(), dataEnd); err != nil {
			return nil, err
		}
	}
	// Readers go by the row groups, and early parquet-rs left the total at 0.
	if claimed := number(meta, fileRows); claimed != f.rows && claimed != 0 {
		return nil, corrupt("the footer claims %d rows, and its row groups %d", claimed, f.rows)
	}
	for i, item := range meta.Get(fileProperties).Items() {
		if i == maxProperties {
			return nil, corrupt("the footer has over %d properties, which is the limit", maxProperties)
		}
		pair := item.Struct()
		f.properties = append(f.properties, avrofile.Property{Key: string(pair.Get(1).Bytes()), Value: append([]byte{}, pair.Get(2).Bytes()...)})
	}
	return f, nil
}

func (f *footer) addRowGroup(encoded thrift.Struct, dataEnd int64) error {
	group := rowGroup{rows: number(encoded, groupRows)}
	if group.rows < 0 || group.rows > math.MaxInt64-f.rows {
		return corrupt("a row group claims %d rows", group.rows)
	} else if group.rows == 0 {
		return nil // writers leave any offsets in these
	}
	for _, item := range encoded.Get(groupColumns).Items() {
		column := item.Struct()
		meta := column.Get(chunkMeta).Struct()
		c := chunk{number(meta, metaDataOffset), number(meta, metaStoredSize), number(meta, metaPlainSize), number(meta, metaCodec), number(meta, metaValues), 0}
		if dictionary := number(meta, metaDictOffset); dictionary > 0 {
			if c.start <= 0 || dictionary < c.start {
				c.start = dictionary
			}
		}
		if len(column.Get(chunkPath).Bytes()) > 0 || c.start < 0 || c.size < 0 || c.size > dataEnd-c.start {
			return corrupt("a column's pages lie outside the file")
		}
		if c.values < group.rows {
			return corrupt("a row group claims %d rows, and one of its columns %d values", group.rows, c.values)
		}
		c.room = dataEnd - c.start - c.size
		group.chunks = append(group.chunks, c)
	}
	if len(group.chunks) != len(f.leaves) {
		return corrupt("a row group has %d columns, and the schema %d", len(group.chunks), len(f.leaves))
	}
	f.groups, f.rows = append(f.groups, group), f.rows+group.rows
	return nil
}

// standIn encodes the footer that arrow-go is given: the schema, and one
// endless uncompressed row group that is laid out as pageSource serves it.
func (f *footer) standIn() []byte {
	var columns []thrift.Value
	for i, leaf := range f.leaves {
		meta := thrift.Struct{
			{ID: metaType, Value: leaf.shownType},
			{ID: metaEncodings, Value: thrift.List(thrift.TypeI32, nil)},
			{ID: metaPath, Value: thrift.List(thrift.TypeBinary, nil)},
			{ID: metaCodec, Value: i32(0)},
			{ID: metaValues, Value: i64(math.MaxInt64)},
			{ID: metaPlainSize, Value: i64(columnSpan)},
			{ID: metaStoredSize, Value: i64(columnSpan)},
			{ID: metaDataOffset, Value: i64(int64(i) * columnSpan)},
		}
		columns = append(columns, thrift.Struct{{ID: chunkOffset, Value: i64(0)}, {ID: chunkMeta, Value: meta.Value()}}.Value())
	}
	group := thrift.Struct{
		{ID: groupColumns, Value: thrift.List(thrift.TypeStruct, columns)},
		{ID: groupBytes, Value: i64(0)},
		{ID: groupRows, Value: i64(f.rows)},
	}
	return thrift.Struct{
		{ID: fileVersion, Value: i32(1)},
		{ID: fileSchema, Value: thrift.List(thrift.TypeStruct, f.schema)},
		{ID: fileRows, Value: i64(f.rows)},
		{ID: fileRowGroups, Value: thrift.List(thrift.TypeStruct, []thrift.Value{group.Value()})},
	}.Append(nil)
}
