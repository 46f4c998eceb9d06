// Package model is what a table's metadata says of its columns: the schemas, partition specs,
// sort order and name mapping. Nothing else parses them.
//
// iceberg-go refuses a whole schema or spec for one type or transform that it does not
// know. Here that costs only the column, and a malformed schema or spec only itself.
package model

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/table/tablemeta"
)

// RootID is the field id of a row itself.
const RootID = -1

// A Model is safe for concurrent use. Nothing that it returns may be changed.
// Where one metadata file has two schemas or specs with one id, the first counts.
type Model struct {
	currentID int
	current   *Schema
	schemas   []*Schema
	byID      map[int]*Schema
	fields    map[int]*Field
	// schemaIDs has the schema of each snapshot that records one.
	schemaIDs map[int64]int

	specs         map[int]*Spec
	defaultSpecID int
	sortOrder     []SortField
	sortOrderJSON json.RawMessage

	// named has the fields that a name has stood for, the first of them last. It is the name mapping, if hasMapping.
	named      map[nameIn][]int
	hasMapping bool
}

// A Field is a column, or a part of one, through all the schemas that have it.
type Field struct {
	Parent int
	// Types has its newest type, and then the older ones that cannot be promoted to that, as after REPLACE TABLE.
	Types []*column.Type
	// Names has every name that it has had, the newest first.
	Names []string
	// Children has every field that it ever held, those of the newest schema first.
	Children []int
	// Dropped is set if the current schema lacks it.
	Dropped bool
	// WasDate is set if any schema has it as a date. IsShape is set for a geometry or a geography, whose bounds are corners.
	WasDate, IsShape bool
	// UnknownType is the quoted name of a type that icefs cannot read.
	UnknownType string
}

// New reads a metadata file, and adds from older ones what expiry has since removed.
func New(meta *tablemeta.Metadata, older ...*tablemeta.Metadata) *Model {
	m := &Model{
		currentID: meta.CurrentSchemaID, byID: map[int]*Schema{}, fields: map[int]*Field{},
		schemaIDs: map[int64]int{}, specs: map[int]*Spec{}, named: map[nameIn][]int{},
	}
	m.addMapping(meta.Properties[MappingProperty])
	for i, file := range slices.Concat([]*tablemeta.Metadata{meta}, older) {
		isCurrent := i == 0
		m.addSchemas(file, isCurrent)
		m.addSpecs(file, isCurrent)
		for _, s := range file.Snapshots {
			if s.SchemaID != nil {
				m.schemaIDs[s.ID] = *s.SchemaID
			}
		}
	}
	for _, s := range m.specs {
		for _, f := range s.Fields {
			m.completeField(f)
		}
	}
	return m
}

// Current returns the current schema.
func (m *Model) Current() (*Schema, error) {
	if m.current == nil {
		return nil, fault.New(fault.Corrupt, "the metadata file lacks its current schema, %d, or that is malformed: use an older metadata file", m.currentID)
	}
	return m.current, nil
}

// Schema returns the schema with an id, or nil.
func (m *Model) Schema(id int) *Schema { return m.byID[id] }

// Schemas returns the current schema, and then the others from the newest. Ids can repeat, since a failed commit's are used again.
func (m *Model) Schemas() []*Schema { return m.schemas }

// Field returns the field with an id, or nil if no schema has it.
func (m *Model) Field(id int) *Field { return m.fields[id] }

func (m *Model) addSchemas(meta *tablemeta.Metadata, isCurrentFile bool) {
	var schemas []*Schema
	var current *Schema
	for _, encoded := range meta.Schemas {
		s, err := ParseSchema(encoded)
		if err != nil {
			continue
		}
		if known := m.byID[s.ID]; known == nil {
			m.byID[s.ID] = s
		} else if reflect.DeepEqual(known.Row, s.Row) {
			continue
		}
		if current == nil && (s.ID == meta.CurrentSchemaID || len(meta.Schemas) == 1) {
			current = s
		} else {
			schemas = append(schemas, s)
		}
	}
	if current != nil {
		schemas = append(schemas, current)
	}
	if isCurrentFile {
		m.current = current
	}
	for _, s := range slices.Backward(schemas) {
		m.schemas = append(m.schemas, s)
		m.addField(RootID, s.Row, s == m.current)
	}
}

func (m *Model) addField(parent int, t *column.Type, isCurrent bool) {
	f := m.fields[t.ID]
	if f == nil {
		f = &Field{Parent: parent, Dropped: !isCurrent}
		m.fields[t.ID] = f
		if t.ID != RootID {
			m.fields[parent].Children = append(m.fields[parent].Children, t.ID)
		}
	}
	if !m.hasMapping && t.ID != RootID {
		m.addName(nameIn{parent, t.Name}, t.ID)
	}
	if !slices.Contains(f.Names, t.Name) {
		f.Names = append(f.Names, t.Name)
	}
	for _, child := range t.Children {
		m.addField(t.ID, child, isCurrent)
	}
	if !slices.ContainsFunc(f.Types, func(newer *column.Type) bool { return Promotes(t, newer) }) {
		f.Types = append(f.Types, t)
	}
	if t.IsTooNew() {
		f.UnknownType = strconv.Quote(t.Declared)
	}
	if _, isShape := t.Shape(); isShape {
		f.IsShape = true
	}
	if t.Kind == column.Date {
		f.WasDate = true
	}
}

// InitialDefault returns what a field is in the files that were written before it was added.
func (m *Model) InitialDefault(t *column.Type) (column.Value, error) {
	defaultOf := func(t *column.Type) string {
		if f := m.fields[t.ID]; f != nil {
			return f.Types[0].InitialDefault
		}
		return ""
	}
	return column.ParseDefault(t, defaultOf(t), defaultOf)
}

// Widest returns a type as the newest schema that it can be promoted to has it, with no children.
func (m *Model) Widest(t *column.Type) *column.Type {
	wide := *t
	newer := cmp.Or(m.fields[t.ID], &Field{}).Types
	if i := slices.IndexFunc(newer, func(to *column.Type) bool { return Promotes(t, to) }); i >= 0 {
		wide = *newer[i]
	}
	wide.Name, wide.Required, wide.Children = t.Name, false, nil
	return &wide
}

// PathTo returns the ids that lead from a row to a field, or nil if no schema has it.
func (m *Model) PathTo(id int) (path []int) {
	for ; id != RootID; id = m.fields[id].Parent {
		if m.fields[id] == nil {
			return nil
		}
		path = append(path, id)
	}
	slices.Reverse(path)
	return path
}
