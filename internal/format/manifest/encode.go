package manifest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/avrofile"
)

var notInAvroName = regexp.MustCompile(`[^A-Za-z0-9_]`)

// avroName escapes as Java does, but also the letters outside ASCII, on which DuckDB aborts.
func avroName(name string) string {
	name = notInAvroName.ReplaceAllStringFunc(name, func(letter string) string { return fmt.Sprintf("_x%X", []rune(letter)[0]) })
	if name == "" || name[0] <= '9' {
		return "_" + name
	}
	return name
}

// A record is an Avro record as it is being encoded.
type record []byte

func (r *record) long(values ...int64) {
	for _, n := range values {
		*r = avrofile.AppendLong(*r, n)
	}
}

func (r *record) bytes(data []byte) { *r = avrofile.AppendBytes(*r, data) }

func (r *record) boolean(b bool) {
	if *r = append(*r, 0); b {
		(*r)[len(*r)-1] = 1
	}
}

// present begins an optional field, and returns whether a value must follow.
func (r *record) present(is bool) bool {
	if is {
		r.long(1)
	} else {
		r.long(0)
	}
	return is
}

func (r *record) nulls(count int) { *r = append(*r, make([]byte, count)...) }

func (r *record) optionalBytes(data []byte) {
	if r.present(data != nil) {
		r.bytes(data)
	}
}

// optionalList takes nil for null.
func optionalList[T any](r *record, items []T, encode func(T)) {
	if !r.present(items != nil) {
		return
	}
	if len(items) > 0 {
		r.long(int64(len(items)))
	}
	for _, item := range items {
		encode(item)
	}
	r.long(0)
}

func optionalMap[T any](r *record, values map[int]T, encode func(T)) {
	ids := slices.AppendSeq([]int{}, maps.Keys(values))
	slices.Sort(ids)
	optionalList(r, ids, func(id int) {
		r.long(int64(id))
		encode(values[id])
	})
}

func decimalSize(t iceberg.DecimalType) int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.Precision())), nil).BitLen()/8 + 1 // with a sign bit
}

func partitionType(field PartitionField) any {
	name := fmt.Sprint("fixed_", field.ID) // Avro defines each name once
	switch t := field.Type.(type) {
	case iceberg.BooleanType, iceberg.Int32Type, iceberg.Int64Type, iceberg.Float32Type, iceberg.Float64Type, iceberg.StringType:
		return t.String()
	case iceberg.DateType:
		return object{"type": "int", "logicalType": "date"}
	case iceberg.TimeType:
		return object{"type": "long", "logicalType": "time-micros"}
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return object{"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": t.Equals(iceberg.TimestampTzType{})}
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return object{"type": "long", "logicalType": "timestamp-nanos", "adjust-to-utc": t.Equals(iceberg.TimestampTzNsType{})}
	case iceberg.UUIDType:
		return object{"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}
	case iceberg.FixedType:
		return object{"type": "fixed", "name": name, "size": t.Len()}
	case iceberg.DecimalType:
		return object{"type": "fixed", "name": name, "size": decimalSize(t), "logicalType": "decimal", "precision": t.Precision(), "scale": t.Scale()}
	}
	return "bytes"
}

// partitionValue converts from Iceberg's binary form, which for floats, booleans and fixed bytes is Avro's too.
func (r *record) partitionValue(t iceberg.Type, data []byte) error {
	if !r.present(data != nil) {
		return nil
	}
	switch t := t.(type) {
	case iceberg.Int32Type, iceberg.DateType:
		r.long(int64(int32(binary.LittleEndian.Uint32(data))))
	case iceberg.Int64Type, iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType, iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		r.long(int64(binary.LittleEndian.Uint64(data)))
	case iceberg.StringType, iceberg.BinaryType:
		r.bytes(data)
	case iceberg.DecimalType:
		if len(data) > decimalSize(t) { // truncating lengthens a negative number
			return fmt.Errorf("its partition value is too long for %s", t)
		}
		sign := []byte{byte(int8(data[0]) >> 7)}
		*r = slices.Concat(*r, bytes.Repeat(sign, decimalSize(t)-len(data)), data)
	default:
		*r = append(*r, data...)
	}
	return nil
}
