package scan

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"math/big"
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
		switch {
		case f.isVoid():
			p.values = append(p.values, nil)
		case at < 0:
			return partition{}, fault.New(fault.Corrupt, "an entry has no value for the partition field %q", f.Name)
		default:
			p.values = append(p.values, bytes.Clone(recorded[at].Value))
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
		if v := decode(f.result, p.values[i]); v.present || p.values[i] == nil {
			key = v.appendKey(key, f.result.Kind)
		} else {
			key = bytesValue(p.values[i]).appendKey(append(key, 3), column.Binary)
		}
	}
	return string(key)
}

// identity returns the value that a column has in every row of the partition.
func (p partition) identity(t *column.Type) (v value, found bool) {
	for i, data := range p.values {
		if f := p.spec.Fields[i]; f.isIdentity() && f.SourceID == t.ID {
			v = decode(t, data)
			return v, v.present || data == nil
		}
	}
	return v, false
}

// apply transforms a value of the source column. It returns null if the result could differ from what a writer recorded.
func (f *partitionField) apply(source *column.Type, v value) value {
	var literal iceberg.Literal
	switch source.Kind {
	case column.Int, column.Long:
		literal = iceberg.Int64Literal(v.number)
	case column.Date:
		literal = iceberg.DateLiteral(v.number)
	case column.Time:
		literal = iceberg.TimeLiteral(v.number)
	case column.Timestamp:
		if literal = iceberg.TimestampLiteral(v.number); source.Unit == spell.Nanos {
			literal = iceberg.TimestampNsLiteral(v.number)
		}
	case column.Decimal:
		unscaled := new(big.Int).SetBytes(v.bytes)
		if int8(v.bytes[0]) < 0 {
			unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(v.bytes))))
		}
		if unscaled.BitLen() < 126 {
			literal = iceberg.DecimalLiteral{Val: decimal128.FromBigInt(unscaled), Scale: source.Scale}
		}
	case column.String:
		if utf8.Valid(v.bytes) {
			literal = iceberg.StringLiteral(v.bytes)
		}
	case column.UUID:
		literal = iceberg.UUIDLiteral(v.bytes)
	case column.Binary:
		literal = iceberg.BinaryLiteral(v.bytes)
	}
	// Early versions of Java put times before 1970 one partition too high, and truncating wraps around near the lowest number.
	isTime, isLong := source.Kind == column.Date || source.Kind == column.Timestamp, source.Kind == column.Int || source.Kind == column.Long
	if literal == nil || f.transform.PreservesOrder() && (isTime && v.number < 0 || isLong && v.number < math.MinInt64+math.MaxInt32) {
		return value{}
	}
	result := f.transform.Apply(iceberg.Optional[iceberg.Literal]{Val: literal, Valid: true})
	if !result.Valid {
		return value{}
	}
	data, _ := result.Val.MarshalBinary() // no primitive fails
	return decode(f.result, data)
}

// mayHaveWrapped reports whether any truncated number in a span could stand for the lowest ones.
func (f *partitionField) mayHaveWrapped(s span) bool {
	truncate, isTruncate := f.transform.(iceberg.TruncateTransform)
	nears := func(highest int64) bool {
		return s.lower.number <= highest && s.upper.number > highest-int64(truncate.Width)
	}
	return isTruncate && f.result.Kind.InInts() && (nears(math.MaxInt32) || nears(math.MaxInt64))
}
