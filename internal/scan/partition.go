package scan

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/spell"
	"icefs/internal/table/tablemeta"
)

// A spec is a partition spec.
type spec struct {
	ID     int               `json:"spec-id"`
	Fields []*partitionField `json:"fields"`
}

type partitionField struct {
	ID        int    `json:"field-id"`
	Name      string `json:"name"`
	Transform string `json:"transform"`
	SourceID  int    `json:"source-id"`
	SourceIDs []int  `json:"source-ids"`

	// transform is nil if it is unknown.
	transform iceberg.Transform
	// result is the type of the field's values, or Binary if that is unknown.
	result *column.Type
}

func (f *partitionField) isIdentity() bool { return f.transform == iceberg.IdentityTransform{} }
func (f *partitionField) isVoid() bool     { return f.transform == iceberg.VoidTransform{} }

// isUnpartitioned takes a nil spec too: one that the table has lost, and whose files have no partition values.
func (s *spec) isUnpartitioned() bool {
	return s == nil || !slices.ContainsFunc(s.Fields, func(f *partitionField) bool { return !f.isVoid() })
}

func (m *model) addSpecs(meta *tablemeta.Metadata) {
	var document struct {
		Specs  []*spec           `json:"partition-specs"`
		V1Spec []*partitionField `json:"partition-spec"`
	}
	if json.Unmarshal(meta.Raw, &document) != nil {
		return // a file that needs one is refused
	}
	if len(document.Specs) == 0 {
		document.Specs = []*spec{{0, document.V1Spec}}
	}
	for _, s := range document.Specs {
		if s == nil || m.specs[s.ID] != nil || slices.Contains(s.Fields, nil) {
			continue
		}
		m.specs[s.ID] = s
		for i, f := range s.Fields {
			if f.ID == 0 {
				f.ID = manifest.FirstPartitionID + i
			}
		}
	}
}

func (m *model) completeField(f *partitionField) {
	if len(f.SourceIDs) == 1 {
		f.SourceID = f.SourceIDs[0]
	}
	f.result = &column.Type{Kind: column.Binary}
	f.transform, _ = iceberg.ParseTransform(f.Transform)
	switch source := m.fields[f.SourceID]; f.transform.(type) {
	case iceberg.IdentityTransform, iceberg.TruncateTransform:
		if source != nil && len(source.types) == 1 {
			f.result = source.types[0]
		}
	case iceberg.BucketTransform, iceberg.YearTransform, iceberg.MonthTransform, iceberg.DayTransform, iceberg.HourTransform:
		f.result = &column.Type{Kind: column.Int}
	case iceberg.VoidTransform:
	default:
		f.transform = nil
	}
}

// A partition is a file's values for the fields of its spec, in Iceberg's binary form.
type partition struct {
	spec   *spec
	values [][]byte
	// unknown has the positions of the fields that the manifest lacks. Deletes take them for
	// null, as Java does, but they say nothing of the file's rows.
	unknown []int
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

// partitionOf copies an entry's partition.
func (m *model) partitionOf(specID int, e *manifest.Entry) (partition, error) {
	recorded, p := e.Partition(), partition{spec: m.specs[specID]}
	if p.spec == nil {
		if len(recorded) > 0 {
			return p, fault.New(fault.Corrupt, "its partition spec, %d, is not in the metadata file: use an older one", specID)
		}
		return p, nil
	}
	for i, f := range p.spec.Fields {
		at := slices.IndexFunc(recorded, func(v manifest.PartitionValue) bool { return v.ID == f.ID })
		if at < 0 && len(recorded) == len(p.spec.Fields) {
			at = i
		}
		if at < 0 {
			at = slices.IndexFunc(recorded, func(v manifest.PartitionValue) bool { return v.ID < 0 && v.Name == f.Name })
		}
		switch {
		case f.isVoid():
			p.values = append(p.values, nil)
		case at < 0:
			p.values, p.unknown = append(p.values, nil), append(p.unknown, i)
		default:
			value, fits := inUnitOf(f.result, recorded[at])
			if !fits {
				return partition{}, fault.New(fault.Corrupt, "an entry's value for the partition field %q is out of its type's range", f.Name)
			}
			p.values = append(p.values, value)
		}
	}
	return p, nil
}

// key is equal for two files in the same partition of the same spec, even if a column was promoted in between.
func (p partition) key() string {
	if p.spec.isUnpartitioned() {
		return ""
	}
	key := binary.AppendVarint(nil, int64(p.spec.ID))
	for i, f := range p.spec.Fields {
		if v := column.Decode(f.result, p.values[i]); v.Present || p.values[i] == nil {
			key = v.AppendKey(key, f.result.Kind)
		} else {
			key = column.BytesValue(p.values[i]).AppendKey(append(key, 3), column.Binary)
		}
	}
	return string(key)
}

// identity returns the value that a column has in every row of the partition.
func (p partition) identity(t *column.Type) (v column.Value, found bool) {
	for i, data := range p.values {
		if f := p.spec.Fields[i]; f.isIdentity() && f.SourceID == t.ID && !slices.Contains(p.unknown, i) {
			v = column.Decode(t, data)
			return v, v.Present || data == nil
		}
	}
	return v, false
}

// apply transforms a value of the source column. It returns null if the result could differ from what a writer recorded.
func (f *partitionField) apply(source *column.Type, v column.Value) column.Value {
	var literal iceberg.Literal
	switch source.Kind {
	case column.Int, column.Long:
		literal = iceberg.Int64Literal(v.Int)
	case column.Date:
		literal = iceberg.DateLiteral(v.Int)
	case column.Time:
		literal = iceberg.TimeLiteral(v.Int)
	case column.Timestamp:
		if literal = iceberg.TimestampLiteral(v.Int); source.Unit == spell.Nanos {
			literal = iceberg.TimestampNsLiteral(v.Int)
		}
	case column.Decimal:
		unscaled := column.Unscaled(v.Bytes)
		if unscaled.BitLen() < 126 {
			literal = iceberg.DecimalLiteral{Val: decimal128.FromBigInt(unscaled), Scale: source.Scale}
		}
	case column.String:
		if utf8.Valid(v.Bytes) {
			literal = iceberg.StringLiteral(v.Bytes)
		}
	case column.UUID:
		literal = iceberg.UUIDLiteral(v.Bytes)
	case column.Binary:
		literal = iceberg.BinaryLiteral(v.Bytes)
	}
	// Early versions of Java put times before 1970 one partition too high, and truncating wraps around near the lowest number.
	isTime, isLong := source.Kind == column.Date || source.Kind == column.Timestamp, source.Kind == column.Int || source.Kind == column.Long
	// So does counting the hours to a far time.
	isFar := source.Kind == column.Timestamp && v.Int/int64(source.Unit)/3600 > math.MaxInt32 || source.Kind == column.Date && v.Int > math.MaxInt32
	if literal == nil || f.transform.PreservesOrder() && (isFar || isTime && v.Int < 0 || isLong && v.Int < math.MinInt64+math.MaxInt32) {
		return column.Value{}
	}
	result := f.transform.Apply(iceberg.Optional[iceberg.Literal]{Val: literal, Valid: true})
	if !result.Valid {
		return column.Value{}
	}
	data, _ := result.Val.MarshalBinary() // no primitive fails
	return column.Decode(f.result, data)
}

// mayHaveWrapped reports whether any truncated number in a span could stand for the lowest ones,
// or any hour for one that overflowed, as that of DuckDB's infinity does in Java.
func (f *partitionField) mayHaveWrapped(s span) bool {
	if f.transform == (iceberg.HourTransform{}) {
		const overflowed = 1<<32 - math.MaxInt64/(3600*int64(spell.Micros)) - 2
		return s.lower.Int <= -overflowed || s.upper.Int >= overflowed
	}
	truncate, isTruncate := f.transform.(iceberg.TruncateTransform)
	nears := func(highest int64) bool {
		return s.lower.Int <= highest && s.upper.Int > highest-int64(truncate.Width)
	}
	return isTruncate && f.result.Kind.InInts() && (nears(math.MaxInt32) || nears(math.MaxInt64))
}
