package parquetcrypt

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	arrowpq "github.com/apache/arrow-go/v18/parquet"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

func TestEncryptAChunkRecordedWithoutItsDictionaryHeader(t *testing.T) {
	plain := write(100, arrowpq.WithDictionaryCostFallbackFor("b", false))
	end := len(plain) - parquet.TrailerSize - int(binary.LittleEndian.Uint32(plain[len(plain)-parquet.TrailerSize:]))
	for _, extra := range []int64{0, 1} {
		meta, _, err := thrift.Parse(plain[end:])
		check(err)
		var group *plainGroup
		for _, item := range meta.Get(parquet.FileRowGroups).Items() {
			group = must(unpackGroup(0, item))
		}
		var chunks []thrift.Value
		for _, c := range group.chunks {
			if at := c.column.Int(parquet.ColumnDictionaryOffset); at > 0 {
				_, header, err := thrift.Parse(plain[at:])
				check(err)
				c.column.Set(parquet.ColumnStoredSize, thrift.I64(c.column.Int(parquet.ColumnStoredSize)-int64(header)-extra))
			}
			c.fields.Set(parquet.ChunkMetadata, c.column.Value())
			chunks = append(chunks, c.fields.Value())
		}
		group.fields.Set(parquet.GroupColumns, thrift.List(thrift.TypeStruct, chunks))
		meta.Set(parquet.FileRowGroups, thrift.List(thrift.TypeStruct, []thrift.Value{group.fields.Value()}))
		footer := meta.Append(nil)
		short := slices.Concat(plain[:end], footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte(parquet.Magic))

		var stored bytes.Buffer
		_, err = Encrypt(&stored, bytes.NewReader(short), int64(len(short)), testOptions)
		if extra > 0 {
			wantError(t, err, ErrCorrupt, "does not fit")
			continue
		}
		check(err)
		if !slices.Equal(columnsOf(t, bytes.NewReader(viewOf(stored.Bytes(), testOptions))), columnsOf(t, bytes.NewReader(plain))) {
			t.Error("the rows differ")
		}
	}
}
