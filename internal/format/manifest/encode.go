package manifest

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/column"
	"icefs/internal/format/spell"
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

var (
	avroPrimitives = map[column.Kind]string{
		column.Boolean: "boolean", column.Int: "int", column.Long: "long", column.Float: "float", column.Double: "double", column.String: "string",
	}
	avroTimestamps = map[spell.Unit]string{spell.Micros: "timestamp-micros", spell.Nanos: "timestamp-nanos"}
)

func partitionType(field PartitionField) any {
	name := fmt.Sprint("fixed_", field.ID) // Avro defines each name once
	switch t := field.Type; {
	case avroPrimitives[t.Kind] != "":
		return avroPrimitives[t.Kind]
	case t.Kind == column.Date:
		return object{"type": "int", "logicalType": "date"}
	case t.Kind == column.Time:
		return object{"type": "long", "logicalType": "time-micros"}
	case t.Kind == column.Timestamp:
		return object{"type": "long", "logicalType": avroTimestamps[t.Unit], "adjust-to-utc": t.Zoned}
	case t.Kind == column.UUID:
		return object{"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}
	case t.Size > 0:
		return object{"type": "fixed", "name": name, "size": t.Size}
	case t.Kind == column.Decimal:
		return object{"type": "fixed", "name": name, "size": t.DecimalSize(), "logicalType": "decimal", "precision": t.Precision, "scale": t.Scale}
	}
	return "bytes"
}

// partitionValue converts from Iceberg's binary form, which for floats, booleans and fixed bytes is Avro's too.
func (r *record) partitionValue(t *column.Type, data []byte) error {
	if !r.present(data != nil) {
		return nil
	}
	switch {
	case t.Kind.InInts() && t.Kind != column.Boolean:
		r.long(spell.LittleEndian(data))
	case t.Kind == column.String, t.Kind == column.Binary && t.Size == 0:
		r.bytes(data)
	case t.Kind == column.Decimal:
		if len(data) > t.DecimalSize() { // truncating lengthens a negative number
			return fmt.Errorf("its partition value is too long for %s", t)
		}
		sign := []byte{byte(int8(data[0]) >> 7)}
		*r = slices.Concat(*r, bytes.Repeat(sign, t.DecimalSize()-len(data)), data)
	default:
		*r = append(*r, data...)
	}
	return nil
}
