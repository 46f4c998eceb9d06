package parquetrows

import (
	"encoding/binary"
	"io"
	"math"

	"icefs/internal/avrofile"
	"icefs/internal/bound"
	"icefs/internal/fault"
	"icefs/internal/thrift"
)

// Field ids from parquet.thrift.
const (
	fileVersion, fileSchema, fileRows, fileRowGroups, fileProperties, fileEncryption = 1, 2, 3, 4, 5, 8

	nodeType, nodeLength, nodeName, nodeChildren, nodeConverted, nodeLogical = 1, 2, 4, 5, 6, 10

	groupColumns, groupBytes, groupRows = 1, 2, 3
	chunkPath, chunkOffset, chunkMeta   = 1, 2, 3

	metaType, metaEncodings, metaPath, metaCodec, metaValues      = 1, 2, 3, 4, 5
	metaPlainSize, metaStoredSize, metaDataOffset, metaDictOffset = 6, 7, 9, 11

	logicalString, logicalEnum, logicalJSON, logicalGeometry, logicalGeography = 1, 4, 12, 17, 18
	convertedUTF8, convertedEnum, convertedJSON                                = 0, 4, 19
)

// A footer is the part of a file's metadata that reading rows needs.
type footer struct {
	schema     []thrift.Value
	leafTypes  []thrift.Value
	rows       int64
	groups     []rowGroup
	properties []avrofile.Property
}

type rowGroup struct {
	rows   int64
	chunks []chunk
}

type chunk struct{ start, size, codec, values int64 }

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
	if claimed := number(meta, fileRows); claimed != f.rows {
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

// addSchema checks a tree that is stored as a list, parents first.
func (f *footer) addSchema(nodes thrift.Value) error {
	type group struct{ childrenLeft, pathBytes int64 }
	open := []group{{childrenLeft: 1}}
	var allPathBytes int64
	for i, item := range nodes.Items() {
		node := item.Struct()
		if len(open) == 0 || node == nil {
			return corrupt("the schema is not a tree")
		}
		parent := &open[len(open)-1]
		parent.childrenLeft--
		pathBytes := parent.pathBytes + int64(len(node.Get(nodeName).Bytes())) + 1
		if allPathBytes += pathBytes; i == maxSchemaNodes || len(open) > maxSchemaDepth || allPathBytes > maxPathBytes {
			return corrupt("the schema is over a limit: %d levels, %d parts or %d bytes of names", maxSchemaDepth, maxSchemaNodes, maxPathBytes)
		}
		length, _ := node.Get(nodeLength).Int()
		switch children, _ := node.Get(nodeChildren).Int(); {
		case children > 0:
			node.Set(nodeChildren, i32(children))
			open = append(open, group{children, pathBytes})
		case children < 0 || i == 0 || number(node, nodeType) < 0:
			return corrupt("the schema has a group without columns")
		case length < math.MinInt32 || length > maxFixedSize:
			return corrupt("a column claims values of %d bytes, and the limit is %d", length, maxFixedSize)
		default:
			simplifyType(&node)
			f.leafTypes = append(f.leafTypes, node.Get(nodeType))
		}
		f.schema = append(f.schema, node.Value())
		for len(open) > 0 && open[len(open)-1].childrenLeft == 0 {
			open = open[:len(open)-1]
		}
	}
	if len(open) > 0 {
		return corrupt("the schema is cut short")
	}
	return nil
}

// simplifyType makes enums and JSON strings, which arrow-go would give as bytes,
// and shapes bytes, whose type would depend on what else is linked into the program.
func simplifyType(node *thrift.Struct) {
	logical, converted := node.Get(nodeLogical).Struct(), number(*node, nodeConverted)
	switch {
	case logical.Get(logicalEnum).Present(), logical.Get(logicalJSON).Present(), converted == convertedEnum, converted == convertedJSON:
		node.Set(nodeConverted, i32(convertedUTF8))
		node.Set(nodeLogical, thrift.Struct{{ID: logicalString, Value: thrift.Struct{}.Value()}}.Value())
	case logical.Get(logicalGeometry).Present(), logical.Get(logicalGeography).Present():
		node.Delete(nodeLogical)
	}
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
		c := chunk{number(meta, metaDataOffset), number(meta, metaStoredSize), number(meta, metaCodec), number(meta, metaValues)}
		if dictionary := number(meta, metaDictOffset); dictionary > 0 {
			c.start = min(c.start, dictionary)
		}
		if len(column.Get(chunkPath).Bytes()) > 0 || c.start < 0 || c.size < 0 || c.size > dataEnd-c.start {
			return corrupt("a column's pages lie outside the file")
		}
		if c.values < group.rows {
			return corrupt("a row group claims %d rows, and one of its columns %d values", group.rows, c.values)
		}
		group.chunks = append(group.chunks, c)
	}
	if len(group.chunks) != len(f.leafTypes) {
		return corrupt("a row group has %d columns, and the schema %d", len(group.chunks), len(f.leafTypes))
	}
	f.groups, f.rows = append(f.groups, group), f.rows+group.rows
	return nil
}

// standIn encodes the footer that arrow-go is given: the schema, and one
// endless uncompressed row group that is laid out as pageSource serves it.
func (f *footer) standIn() []byte {
	var columns []thrift.Value
	for i, leafType := range f.leafTypes {
		meta := thrift.Struct{
			{ID: metaType, Value: leafType},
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
