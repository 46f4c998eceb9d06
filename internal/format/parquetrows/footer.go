package parquetrows

import (
	"math"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// A footer is a file's metadata, with its schema in the terms that arrow-go reads.
type footer struct {
	*parquet.Footer
	schema []thrift.Value
	leaves []leafColumn
}

// standIn encodes the footer that arrow-go is given: the schema, and one
// endless parquet.Uncompressed row group that is laid out as pageSource serves it.
func (f *footer) standIn() []byte {
	var columns []thrift.Value
	for i, leaf := range f.leaves {
		meta := thrift.Struct{
			{ID: parquet.ColumnType, Value: leaf.shownType},
			{ID: parquet.ColumnEncodings, Value: thrift.List(thrift.TypeI32, nil)},
			{ID: parquet.ColumnPath, Value: thrift.List(thrift.TypeBinary, nil)},
			{ID: parquet.ColumnCodec, Value: thrift.I32(0)},
			{ID: parquet.ColumnValues, Value: thrift.I64(math.MaxInt64)},
			{ID: parquet.ColumnPlainSize, Value: thrift.I64(columnSpan)},
			{ID: parquet.ColumnStoredSize, Value: thrift.I64(columnSpan)},
			{ID: parquet.ColumnDataOffset, Value: thrift.I64(int64(i) * columnSpan)},
		}
		columns = append(columns, thrift.Struct{{ID: parquet.ChunkFileOffset, Value: thrift.I64(0)}, {ID: parquet.ChunkMetadata, Value: meta.Value()}}.Value())
	}
	group := thrift.Struct{
		{ID: parquet.GroupColumns, Value: thrift.List(thrift.TypeStruct, columns)},
		{ID: parquet.GroupPlainSize, Value: thrift.I64(0)},
		{ID: parquet.GroupRows, Value: thrift.I64(f.Rows)},
	}
	return thrift.Struct{
		{ID: parquet.FileVersion, Value: thrift.I32(1)},
		{ID: parquet.FileSchema, Value: thrift.List(thrift.TypeStruct, f.schema)},
		{ID: parquet.FileRows, Value: thrift.I64(f.Rows)},
		{ID: parquet.FileRowGroups, Value: thrift.List(thrift.TypeStruct, []thrift.Value{group.Value()})},
	}.Append(nil)
}
