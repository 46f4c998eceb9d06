package scan

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/table/tablemeta"
)

// rootID is the field id of a row itself.
const rootID = -1

// A model is all that a table's metadata says about its columns and partitions.
type model struct {
	current *column.Type
	schemas map[int]*column.Type
	// rows has every schema, even those of failed commits, whose ids were used again.
	rows   []*column.Type
	fields map[int]*field
	specs  map[int]*spec
	// names gives ids to the fields of files that have none. It is the name mapping if hasMapping, or else from the schemas.
	names      map[nameIn]int
	hasMapping bool
	// reused are the names that several fields have had. Without a mapping, names has the first of them.
	reused map[nameIn]bool
	// schemaIDs has the schema of each snapshot that records one.
	schemaIDs map[int64]int
}

// A field is a column, or a part of one, through all the schemas that have it.
type field struct {
	parent int
	// types has its newest type, and then the older ones that cannot be promoted to that, as after REPLACE TABLE.
	types []*column.Type
	// children has every field that it ever held, those of the newest schema first.
	children       []int
	initialDefault string
	dropped        bool
	// wasDate is set if any schema has it as a date. shape is set for a geometry or a geography, whose bounds are corners.
	wasDate, shape bool
	// unknownType is the name of a type that icefs cannot read.
	unknownType string
}

type nameIn struct {
	parent int
	name   string
}

func newModel(meta *tablemeta.Metadata) (*model, error) {
	m := &model{schemas: map[int]*column.Type{}, fields: map[int]*field{}, specs: map[int]*spec{}, names: map[nameIn]int{}}
	m.reused, m.schemaIDs = map[nameIn]bool{}, map[int64]int{}
	m.add(meta)
	if m.current == nil {
		return nil, fault.New(fault.Corrupt, "the metadata file lacks its current schema, %d, or that is malformed: use an older metadata file", meta.CurrentSchemaID)
	}
	var mapping []mappedField
	if text := []byte(meta.Properties["schema.name-mapping.default"]); bound.JSON(text, "") == nil && json.Unmarshal(text, &mapping) == nil {
		m.names, m.hasMapping = map[nameIn]int{}, true
		m.addMapping(rootID, mapping)
	}
	return m, nil
}

// add takes the current metadata, or what an older file has that expiry has since removed.
func (m *model) add(meta *tablemeta.Metadata) {
	m.addSchemas(meta)
	m.addSpecs(meta)
	for _, s := range meta.Snapshots {
		if s.SchemaID != nil {
			m.schemaIDs[s.ID] = *s.SchemaID
		}
	}
	for _, s := range m.specs {
		for _, f := range s.Fields {
			m.completeField(f)
		}
	}
}

type mappedField struct {
	ID     *int          `json:"field-id"`
	Names  []string      `json:"names"`
	Fields []mappedField `json:"fields"`
}

func (m *model) addMapping(parent int, fields []mappedField) {
	for _, f := range fields {
		if f.ID != nil {
			for _, name := range f.Names {
				m.names[nameIn{parent, name}] = *f.ID
			}
			m.addMapping(*f.ID, f.Fields)
		}
	}
}

func (m *model) addSchemas(meta *tablemeta.Metadata) {
	type schema struct {
		id  int
		row *column.Type
	}
	var schemas []schema
	for _, encoded := range slices.Backward(meta.Schemas) {
		switch row, id, err := column.ParseSchema(encoded); {
		case err != nil || len(row.Children) == 0:
		case id == meta.CurrentSchemaID:
			schemas = slices.Insert(schemas, 0, schema{id, row})
		default:
			schemas = append(schemas, schema{id, row})
		}
	}
	for _, s := range schemas {
		isCurrent := len(m.schemas) == 0 && (s.id == meta.CurrentSchemaID || len(meta.Schemas) == 1)
		m.addField(rootID, s.row, isCurrent)
		known := m.schemas[s.id]
		if known == nil {
			m.schemas[s.id] = s.row
		}
		if !reflect.DeepEqual(known, s.row) {
			m.rows = append(m.rows, s.row)
		}
		if isCurrent {
			m.current = s.row
		}
	}
}

func (m *model) addField(parent int, t *column.Type, isCurrent bool) {
	f := m.fields[t.ID]
	if f == nil {
		f = &field{parent: parent, initialDefault: t.InitialDefault, dropped: !isCurrent}
		m.fields[t.ID] = f
		if t.ID != rootID {
			m.fields[parent].children = append(m.fields[parent].children, t.ID)
		}
	}
	if name := (nameIn{parent, t.Name}); !m.hasMapping && t.ID != rootID { // the oldest schema comes last
		if id, taken := m.names[name]; taken && id != t.ID {
			m.reused[name] = true
		}
		m.names[name] = t.ID
	}
	for _, child := range t.Children {
		m.addField(t.ID, child, isCurrent)
	}
	if !slices.ContainsFunc(f.types, func(newer *column.Type) bool { return promotes(t, newer) }) {
		f.types = append(f.types, t)
	}
	if t.IsTooNew() {
		f.unknownType = strconv.Quote(t.Declared)
	}
	_, isShape := t.Shape()
	f.wasDate, f.shape = f.wasDate || t.Kind == column.Date, f.shape || isShape
}

// idOf returns the field that a name stands for in a file without ids. If several have had the name, it is the
// one that had it when the file was added, or else the first, so that a dropped column's values never come back.
func (m *model) idOf(name nameIn, addedBy int64) (id int, found bool) {
	if schemaID, known := m.schemaIDs[addedBy]; known && m.reused[name] && !m.hasMapping && m.schemas[schemaID] != nil {
		if parent := descend(m.schemas[schemaID], m.pathTo(name.parent)); parent != nil {
			if i := slices.IndexFunc(parent.Children, func(t *column.Type) bool { return t.Name == name.name }); i >= 0 {
				return parent.Children[i].ID, true
			}
		}
	}
	id, found = m.names[name]
	return id, found
}

// initialDefault returns what a field is in the files that were written before it was added.
func (m *model) initialDefault(t *column.Type) (column.Value, error) {
	defaultOf := func(t *column.Type) string { return cmp.Or(m.fields[t.ID], &field{}).initialDefault }
	return column.ParseDefault(t, defaultOf(t), defaultOf)
}

// promotes reports whether a column may change from one type to another. Children are judged by themselves.
func promotes(from, to *column.Type) bool {
	switch [2]column.Kind{from.Kind, to.Kind} {
	case [2]column.Kind{column.Int, column.Long}, [2]column.Kind{column.Float, column.Double}:
		return true
	case [2]column.Kind{column.Date, column.Timestamp}:
		return !to.Zoned
	}
	return from.Kind == column.Null || sameKind(from, to)
}

func sameKind(a, b *column.Type) bool {
	return a.Kind == b.Kind && a.Scale == b.Scale && a.Unit == b.Unit
}

// widest returns a type as the newest schema that it can be promoted to has it, with no children.
func (m *model) widest(t *column.Type) *column.Type {
	wide := *t
	if f := m.fields[t.ID]; f != nil {
		if i := slices.IndexFunc(f.types, func(newer *column.Type) bool { return promotes(t, newer) }); i >= 0 {
			wide = *f.types[i]
		}
	}
	wide.Name, wide.Required, wide.Children = t.Name, false, nil
	return &wide
}

// pathTo returns the ids that lead from a row to a field, or nil if no schema has it.
func (m *model) pathTo(id int) (path []int) {
	for ; id != rootID; id = m.fields[id].parent {
		if m.fields[id] == nil {
			return nil
		}
		path = slices.Insert(path, 0, id)
	}
	return path
}

// lineageColumns are the columns that a row has besides its own.
var lineageColumns = []*column.Type{
	{ID: manifest.FileColumn, Name: "_file", Kind: column.String},
	{ID: manifest.PosColumn, Name: "_pos", Kind: column.Long},
	{ID: manifest.RowIDColumn, Name: "_row_id", Kind: column.Long},
	{ID: manifest.LastUpdatedColumn, Name: "_last_updated_sequence_number", Kind: column.Long},
}

func rowOf(columns ...*column.Type) *column.Type {
	return &column.Type{Kind: column.Struct, ID: rootID, Children: columns}
}

func childIndex(t *column.Type, id int) int {
	return slices.IndexFunc(t.Children, func(child *column.Type) bool { return child.ID == id })
}

// descend returns the type that a path of ids leads to, or nil.
func descend(t *column.Type, path []int) *column.Type {
	for _, id := range path {
		i := childIndex(t, id)
		if i < 0 {
			return nil
		}
		t = t.Children[i]
	}
	return t
}

// narrow returns a copy of a type whose structs have only the fields on some paths, in the order of those.
func narrow(t *column.Type, paths ...[]int) *column.Type {
	if slices.ContainsFunc(paths, func(path []int) bool { return len(path) == 0 }) {
		return t
	}
	narrowed := *t
	if narrowed.Children = nil; t.Kind != column.Struct {
		narrowed.Children = slices.Clone(t.Children)
	}
	var order []int
	rests := map[int][][]int{}
	for _, path := range paths {
		if rests[path[0]] == nil {
			order = append(order, path[0])
		}
		rests[path[0]] = append(rests[path[0]], path[1:])
	}
	for _, id := range order {
		i := childIndex(t, id)
		if child := narrow(t.Children[i], rests[id]...); t.Kind == column.Struct {
			narrowed.Children = append(narrowed.Children, child)
		} else {
			narrowed.Children[i] = child
		}
	}
	return &narrowed
}
