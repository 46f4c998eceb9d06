package model

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/spell"
)

// A Partition is a file's values for the fields of its spec, in Iceberg's binary form.
type Partition struct {
	// Spec is nil if the table has lost it, and the file has no values.
	Spec   *Spec
	Values [][]byte
	// Unknown has the positions of the fields that the manifest lacks. Deletes take them for
	// null, as Java does, but they say nothing of the file's rows.
	Unknown []int
}

// inUnitOf returns a partition value, with a time in the unit of its column. Some writers record milliseconds.
func inUnitOf(t *column.Type, v manifest.PartitionValue) (data []byte, fits bool) {
	unit := spell.AvroUnit(v.Logical)
	if size := len(v.Value); unit == 0 || t.Unit == 0 || size != 4 && size != 8 {
		return bytes.Clone(v.Value), true
	}
	ticks, fits := unit.Rescale(spell.LittleEndian(v.Value), t.Unit)
	return binary.LittleEndian.AppendUint64(nil, uint64(ticks)), fits
}

// PartitionOf copies an entry's partition.
func (m *Model) PartitionOf(specID int, e *manifest.Entry) (Partition, error) {
	recorded := e.Partition()
	p := Partition{Spec: m.specs[specID]}
	if p.Spec == nil {
		if len(recorded) > 0 {
			return p, fault.New(fault.Corrupt, "its partition spec, %d, is not in the metadata file: use an older one", specID)
		}
		return p, nil
	}
	for i, f := range p.Spec.Fields {
		at := slices.IndexFunc(recorded, func(v manifest.PartitionValue) bool { return v.ID == f.ID })
		if at < 0 && len(recorded) == len(p.Spec.Fields) {
			at = i
		}
		if at < 0 {
			at = slices.IndexFunc(recorded, func(v manifest.PartitionValue) bool { return v.ID < 0 && v.Name == f.Name })
		}
		switch {
		case f.IsVoid():
			p.Values = append(p.Values, nil)
		case at < 0:
			p.Values = append(p.Values, nil)
			p.Unknown = append(p.Unknown, i)
		default:
			value, fits := inUnitOf(f.Result, recorded[at])
			if !fits {
				return Partition{}, fault.New(fault.Corrupt, "an entry's value for the partition field %q is out of its type's range", f.Name)
			}
			p.Values = append(p.Values, value)
		}
	}
	return p, nil
}

// Key is equal for two files in the same partition of the same spec, even if a column was promoted in between.
func (p Partition) Key() string {
	if p.Spec.IsUnpartitioned() {
		return ""
	}
	key := binary.AppendVarint(nil, int64(p.Spec.ID))
	for i, f := range p.Spec.Fields {
		if v := column.Decode(f.Result, p.Values[i]); v.Present || p.Values[i] == nil {
			key = v.AppendKey(key, f.Result.Kind)
		} else {
			key = column.BytesValue(p.Values[i]).AppendKey(append(key, 3), column.Binary)
		}
	}
	return string(key)
}

// Identity returns the value that a column has in every row of the partition.
func (p Partition) Identity(t *column.Type) (v column.Value, found bool) {
	for i, data := range p.Values {
		if f := p.Spec.Fields[i]; f.IsIdentity() && f.SourceID == t.ID && !slices.Contains(p.Unknown, i) {
			v = column.Decode(t, data)
			return v, v.Present || data == nil
		}
	}
	return v, false
}

// Compare orders the partitions of one spec, with null first.
func (p Partition) Compare(other Partition) int {
	for i := range min(len(p.Values), len(other.Values)) {
		t := p.Spec.Fields[i].Result
		a, b := column.Decode(t, p.Values[i]), column.Decode(t, other.Values[i])
		order := cmp.Compare(len(p.Values[i]), len(other.Values[i]))
		if a.Present && b.Present {
			order = column.Compare(t.Kind, a, b)
		}
		if order != 0 {
			return order
		}
	}
	return 0
}

// ValueJSON writes a year, a month, a day or an hour as the partition's folder does, and any other field's value as rows do.
func (p Partition) ValueJSON(i int) []byte {
	f := p.Spec.Fields[i]
	v := column.Decode(f.Result, p.Values[i])
	switch {
	case f.Transform.IsTime() && v.Present:
		return spell.String(nil, []byte(f.Transform.Text(f.Result, v)))
	case p.Values[i] != nil && !v.Present:
		return spell.Hex(nil, p.Values[i])
	}
	encoded, _ := v.AppendJSON(nil, f.Result) // only a variant can fail
	return encoded
}
