package model

import (
	"encoding/json"
	"slices"

	"icefs/internal/base/bound"
	"icefs/internal/format/column"
)

// MappingProperty is the table property that gives ids to the fields of files that have none.
const MappingProperty = "schema.name-mapping.default"

type nameIn struct {
	parent int
	name   string
}

type mappedField struct {
	ID     *int          `json:"field-id"`
	Names  []string      `json:"names"`
	Fields []mappedField `json:"fields"`
}

// addMapping takes a malformed mapping for none.
func (m *Model) addMapping(property string) {
	var mapping []mappedField
	if bound.JSON([]byte(property), "") == nil && json.Unmarshal([]byte(property), &mapping) == nil {
		m.hasMapping = true
		m.addMapped(RootID, mapping)
	}
}

func (m *Model) addMapped(parent int, fields []mappedField) {
	for _, f := range fields {
		if f.ID == nil {
			continue
		}
		for _, name := range f.Names {
			m.named[nameIn{parent, name}] = []int{*f.ID}
		}
		m.addMapped(*f.ID, f.Fields)
	}
}

// addName must be called for the oldest schema last.
func (m *Model) addName(name nameIn, id int) {
	others := slices.DeleteFunc(m.named[name], func(known int) bool { return known == id })
	m.named[name] = append(others, id)
}

// HasMapping reports whether the table has a name mapping. Without one, names are looked up in its schemas.
func (m *Model) HasMapping() bool { return m.hasMapping }

// IDOf returns the field that a name stands for in a file without ids. If several have had the name, it is the one
// that had it in the snapshot that added the file, or else the first, so that a dropped column's values never come back.
func (m *Model) IDOf(parent int, name string, addedBy int64) (id int, found bool) {
	ids := m.named[nameIn{parent, name}]
	if len(ids) == 0 {
		return 0, false
	}
	if schemaID, known := m.schemaIDs[addedBy]; known && len(ids) > 1 && m.byID[schemaID] != nil {
		for _, id := range ids {
			if t := m.byID[schemaID].Type(id); t != nil && t.Name == name {
				return id, true
			}
		}
	}
	return ids[len(ids)-1], true
}

// IsVariant reports whether a file's column is a variant in any schema. Some writers do not say so in the file.
// A column without an id (-1) goes by its path, in which a list's item is "element" and a map's are "key" and "value".
func (m *Model) IsVariant(id int, path []string) bool {
	if id < 0 {
		return m.leadsToVariant(RootID, path)
	}
	return m.leadsToVariant(id, nil)
}

func (m *Model) leadsToVariant(from int, path []string) bool {
	if len(path) > 0 {
		return slices.ContainsFunc(m.named[nameIn{from, path[0]}], func(id int) bool { return m.leadsToVariant(id, path[1:]) })
	}
	f := m.fields[from]
	return f != nil && slices.ContainsFunc(f.Types, func(t *column.Type) bool { return t.Kind == column.Variant })
}
