package manifest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/column"
)

// A summarizer finds the range of each partition field in a manifest's entries. It goes by their Avro types, so it needs
// no schema, and works where a source column was dropped. Where it is not sure of an order it has no summaries, which is always safe.
type summarizer struct {
	types     []*avrofile.Type
	summaries []Summary
	signs     []column.UUIDSigns
}

// summarizedLogicalTypes are those whose values are Iceberg's own.
var summarizedLogicalTypes = []string{"", "date", "time-micros", "timestamp-micros", "timestamp-nanos", "decimal"}

// summarizerOf takes the record of an entry's partition.
func summarizerOf(partition *avrofile.Type) *summarizer {
	s := &summarizer{summaries: []Summary{}, signs: make([]column.UUIDSigns, len(partition.Fields))}
	for _, field := range partition.Fields {
		t := field.Type.NonNull()
		if !mayBeUUID(t) && !slices.Contains(summarizedLogicalTypes, t.Logical) {
			return &summarizer{}
		}
		s.types = append(s.types, t)
		s.summaries = append(s.summaries, Summary{ContainsNaN: &no})
	}
	return s
}

// mayBeUUID allows for the writers that leave out the logical type.
func mayBeUUID(t *avrofile.Type) bool {
	return t.Kind == avrofile.Fixed && t.Size == 16 && (t.Logical == "uuid" || t.Logical == "")
}

// newSummarizer is summarizerOf for another writer's manifest, with the spec's fields from its header.
func newSummarizer(partition *avrofile.Type, specJSON []byte) *summarizer {
	var spec []struct {
		ID int `json:"field-id"`
	}
	if json.Unmarshal(specJSON, &spec) != nil || len(spec) != len(partition.Fields) {
		return &summarizer{}
	}
	for i, field := range partition.Fields {
		if spec[i].ID != 0 && spec[i].ID != field.ID { // a list's summaries go by position
			return &summarizer{}
		}
	}
	return summarizerOf(partition)
}

func (s *summarizer) add(partition []PartitionValue) {
	if len(partition) != len(s.types) {
		*s = summarizer{}
	}
	for i, t := range s.types {
		summary, value := &s.summaries[i], partition[i].Value
		if value == nil {
			summary.ContainsNull = true
			continue
		}
		if (t.Kind == avrofile.Float || t.Kind == avrofile.Double) && math.IsNaN(floatOf(value)) {
			summary.ContainsNaN = &yes
			continue
		}
		if t.Logical == "decimal" {
			value = column.Shortest(value)
		}
		if mayBeUUID(t) {
			s.signs[i].Add(value)
		}
		if summary.Lower == nil || compareValues(t, value, summary.Lower) < 0 {
			summary.Lower = bytes.Clone(value)
		}
		if summary.Upper == nil || compareValues(t, value, summary.Upper) > 0 {
			summary.Upper = bytes.Clone(value)
		}
	}
	if slices.ContainsFunc(s.signs, column.UUIDSigns.AreMixed) {
		*s = summarizer{} // not for that field alone, since readers take absent bounds to mean only nulls
	}
}

func compareValues(t *avrofile.Type, a, b []byte) int {
	switch {
	case t.Kind == avrofile.Int || t.Kind == avrofile.Long:
		return cmp.Compare(integerOf(a), integerOf(b))
	case t.Kind == avrofile.Float || t.Kind == avrofile.Double:
		return cmp.Or(cmp.Compare(floatOf(a), floatOf(b)), cmp.Compare(integerOf(a), integerOf(b))) // -0 comes before 0
	case t.Logical == "decimal":
		return column.Compare(column.Decimal, column.BytesValue(a), column.BytesValue(b))
	}
	return bytes.Compare(a, b)
}

func integerOf(value []byte) int64 {
	switch len(value) {
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(value)))
	case 8:
		return int64(binary.LittleEndian.Uint64(value))
	}
	return 0
}

func floatOf(value []byte) float64 {
	if len(value) == 4 {
		return float64(math.Float32frombits(uint32(integerOf(value))))
	}
	return math.Float64frombits(uint64(integerOf(value)))
}
