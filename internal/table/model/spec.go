package model

import (
	"encoding/json"
	"iter"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/spell"
	"icefs/internal/table/tablemeta"
)

// A Spec is a partition spec.
type Spec struct {
	ID     int
	Fields []*PartitionField
	// JSON is the array of its fields as it is stored, which a manifest's header repeats.
	JSON json.RawMessage
}

// A PartitionField is one field of a Spec.
type PartitionField struct {
	ID   int    `json:"field-id"`
	Name string `json:"name"`
	// Declared is the transform as it is stored, such as bucket[16].
	Declared string `json:"transform"`
	// SourceIDs always has the source columns, and SourceID that of a transform with only one.
	SourceID  int   `json:"source-id"`
	SourceIDs []int `json:"source-ids"`

	Transform column.Transform `json:"-"`
	// Result is the type of the field's values: Int for a day, and Binary if it is unknown or void.
	Result *column.Type `json:"-"`
}

// A SortField is one field of a sort order.
type SortField struct {
	Transform string `json:"transform"`
	SourceID  int    `json:"source-id"`
	SourceIDs []int  `json:"source-ids"`
	Direction string `json:"direction"`
	NullOrder string `json:"null-order"`
}

// Spec returns the spec with an id, or nil.
func (m *Model) Spec(id int) *Spec { return m.specs[id] }

// Specs yields all specs, in no fixed order.
func (m *Model) Specs() iter.Seq[*Spec] { return maps.Values(m.specs) }

// DefaultSpec returns the spec of new files, or nil if the table lacks it.
func (m *Model) DefaultSpec() *Spec { return m.specs[m.defaultSpecID] }

// SortOrder returns the fields of the default sort order.
func (m *Model) SortOrder() []SortField { return m.sortOrder }

// SortOrderJSON returns the default sort order as it is stored, or nil.
func (m *Model) SortOrderJSON() json.RawMessage { return m.sortOrderJSON }

// IsIdentity reports whether the field's values are its column's.
func (f *PartitionField) IsIdentity() bool { return f.Transform.Kind == column.Identity }

// IsVoid reports whether the field is always null, as one is that format version 1 has dropped.
func (f *PartitionField) IsVoid() bool { return f.Transform.Kind == column.Void }

// IsUnpartitioned takes a nil spec too: one that the table has lost, and whose files have no partition values.
func (s *Spec) IsUnpartitioned() bool {
	return s == nil || !slices.ContainsFunc(s.Fields, func(f *PartitionField) bool { return !f.IsVoid() })
}

func (m *Model) addSpecs(meta *tablemeta.Metadata, isCurrentFile bool) {
	members := meta.Members()
	decodes := func(name string, into any) bool {
		return members[name] == nil || json.Unmarshal(members[name], into) == nil
	}
	var specs []json.RawMessage
	var defaultID, orderID int
	if !decodes("partition-specs", &specs) || !decodes("default-spec-id", &defaultID) || !decodes("default-sort-order-id", &orderID) {
		return // a file that needs a spec is refused
	}
	if len(specs) == 0 {
		m.addSpec(0, members["partition-spec"])
	}
	for _, encoded := range specs {
		var spec *struct {
			ID     int             `json:"spec-id"`
			Fields json.RawMessage `json:"fields"`
		}
		if json.Unmarshal(encoded, &spec) == nil && spec != nil {
			m.addSpec(spec.ID, spec.Fields)
		}
	}
	if isCurrentFile {
		m.defaultSpecID = defaultID
		m.chooseSortOrder(members["sort-orders"], orderID)
	}
}

func (m *Model) addSpec(id int, fields json.RawMessage) {
	if fields == nil {
		fields = json.RawMessage("[]")
	}
	s := &Spec{ID: id, JSON: fields}
	if m.specs[id] != nil || json.Unmarshal(fields, &s.Fields) != nil || slices.Contains(s.Fields, nil) {
		return
	}
	for i, f := range s.Fields {
		if f.ID == 0 { // version 1 left them implicit
			f.ID = manifest.FirstPartitionID + i
		}
	}
	m.specs[id] = s
}

func (m *Model) chooseSortOrder(encoded json.RawMessage, id int) {
	for _, stored := range tablemeta.Items(encoded) {
		var order struct {
			ID     int         `json:"order-id"`
			Fields []SortField `json:"fields"`
		}
		if json.Unmarshal(stored, &order) == nil && order.ID == id {
			m.sortOrder, m.sortOrderJSON = order.Fields, stored
			return
		}
	}
}

func (m *Model) completeField(f *PartitionField) {
	switch len(f.SourceIDs) {
	case 0:
		f.SourceIDs = []int{f.SourceID}
	case 1:
		f.SourceID = f.SourceIDs[0]
	}
	f.Transform = column.ParseTransform(f.Declared)
	f.Result = &column.Type{Kind: column.Binary}
	switch kind := f.Transform.Kind; {
	case kind == column.Identity || kind == column.Truncate:
		if source := m.fields[f.SourceID]; source != nil && len(source.Types) == 1 {
			f.Result = source.Types[0]
		}
	case kind == column.Bucket || f.Transform.IsTime():
		f.Result = &column.Type{Kind: column.Int}
	}
}

// Apply transforms a value of the source column. It returns null if the result could differ from what a writer recorded.
func (f *PartitionField) Apply(source *column.Type, v column.Value) column.Value {
	if source.Kind == column.String && !utf8.Valid(v.Bytes) || f.Transform.PreservesOrder() && isAtEdge(source, v.Int) {
		return column.Value{}
	}
	return f.Transform.Apply(source, v)
}

// isAtEdge reports whether writers disagree on a number's partition. Early versions of Java put times before
// 1970 one too high. Truncating wraps around near the lowest number, and so does counting the hours to a far time.
func isAtEdge(t *column.Type, n int64) bool {
	switch t.Kind {
	case column.Date:
		return n < 0 || n > math.MaxInt32
	case column.Timestamp:
		return n < 0 || n/int64(t.Unit)/3600 > math.MaxInt32
	case column.Int, column.Long:
		return n < math.MinInt64+math.MaxInt32
	}
	return false
}

// MayHaveWrapped reports whether any truncated number between two bounds could stand for the lowest ones,
// or any hour for one that overflowed, as that of DuckDB's infinity does in Java.
func (f *PartitionField) MayHaveWrapped(lower, upper column.Value) bool {
	if f.Transform.Kind == column.Hour {
		const overflowed = 1<<32 - math.MaxInt64/(3600*int64(spell.Micros)) - 2
		return lower.Int <= -overflowed || upper.Int >= overflowed
	}
	nears := func(highest int64) bool {
		return lower.Int <= highest && upper.Int > highest-int64(f.Transform.Size)
	}
	return f.Transform.Kind == column.Truncate && f.Result.Kind.InInts() && (nears(math.MaxInt32) || nears(math.MaxInt64))
}

// SaysNothing reports whether the field's values tell nothing of its column's.
func (f *PartitionField) SaysNothing() bool {
	return f.Transform.Kind == column.UnknownTransform || f.IsVoid()
}
