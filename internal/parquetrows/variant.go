package parquetrows

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"icefs/internal/avrofile"
)

func (t *translator) variant(field pqarrow.SchemaField, arrowType *extensions.VariantType) (any, encoder) {
	record := object{
		"type": "record", "name": t.types.claim(idName("r", field)), "logicalType": "variant",
		"fields": []object{{"name": "metadata", "type": "bytes"}, {"name": "value", "type": "bytes"}},
	}
	if arrowType.TypedValue().Type == nil {
		return record, encodeWholeVariant
	}
	return record, encodeShreddedVariant
}

var variantNull = []byte{0}

func encodeWholeVariant(dst []byte, column arrow.Array, row int) []byte {
	variants := column.(*extensions.VariantArray)
	value := variantNull
	if values := variants.UntypedValues(); values.IsValid(row) {
		value = values.Value(row)
	}
	return avrofile.AppendBytes(avrofile.AppendBytes(dst, variants.Metadata().Value(row)), value)
}

func encodeShreddedVariant(dst []byte, column arrow.Array, row int) []byte {
	value, err := column.(*extensions.VariantArray).Value(row)
	if err != nil {
		panic(err)
	}
	return avrofile.AppendBytes(avrofile.AppendBytes(dst, value.Metadata().Bytes()), value.Bytes())
}
