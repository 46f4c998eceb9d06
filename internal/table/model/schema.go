package model

import (
	"encoding/json"
	"sync"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
)

// A Schema is one of a table's schemas.
type Schema struct {
	ID int
	// Row is the struct that each row is.
	Row *column.Type
	// JSON is the schema as it is stored.
	JSON json.RawMessage

	typesOnce sync.Once
	types     map[int]*column.Type

	columnsOnce sync.Once
	columns     []Column
	places      map[int]int
	columnsErr  error
}

// A Column is a field at any depth, a list's element, or a map's key or value.
type Column struct {
	Type, Parent *column.Type
	// Name is dotted, as in items.element.sku.
	Name string
}

// ParseSchema reads a schema that is not a metadata file's, such as that in a manifest's header.
func ParseSchema(encoded []byte) (*Schema, error) {
	row, id, err := column.ParseSchema(encoded)
	if err != nil {
		return nil, err
	}
	return &Schema{ID: id, Row: row, JSON: encoded}, nil
}

// Type returns the field with an id, at any depth, or nil.
func (s *Schema) Type(id int) *column.Type {
	s.typesOnce.Do(func() {
		s.types = map[int]*column.Type{}
		s.addTypes(s.Row)
	})
	return s.types[id]
}

func (s *Schema) addTypes(parent *column.Type) {
	for _, t := range parent.Children {
		if s.types[t.ID] == nil {
			s.types[t.ID] = t
		}
		s.addTypes(t)
	}
}

// Columns returns all columns, each before its parts. If their names are too long, it returns the first ones and an error.
func (s *Schema) Columns() ([]Column, error) {
	s.columnsOnce.Do(s.listColumns)
	return s.columns, s.columnsErr
}

// Column finds one of Columns by its id.
func (s *Schema) Column(id int) (c Column, found bool) {
	s.columnsOnce.Do(s.listColumns)
	if i, found := s.places[id]; found {
		return s.columns[i], true
	}
	return Column{}, false
}

func (s *Schema) listColumns() {
	s.places = map[int]int{}
	left := maxNameBytes
	var add func(prefix string, parent *column.Type)
	add = func(prefix string, parent *column.Type) {
		for _, t := range parent.Children {
			left -= len(prefix) + len(t.Name)
			if left < 0 {
				return
			}
			name := prefix + t.Name
			if _, taken := s.places[t.ID]; !taken {
				s.places[t.ID] = len(s.columns)
			}
			s.columns = append(s.columns, Column{t, parent, name})
			add(name+".", t)
		}
	}
	add("", s.Row)
	if left < 0 {
		s.columnsErr = fault.New(fault.Unsupported, "the names of schema %d take over %d MiB, which is the limit", s.ID, maxNameBytes>>20)
	}
}
