package column

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"icefs/internal/base/bound"
	"icefs/internal/format/spell"
)

// typeJSON is a primitive type's name, or a nested type.
type typeJSON struct {
	Type     string      `json:"type"`
	SchemaID int         `json:"schema-id"`
	Fields   []fieldJSON `json:"fields"`

	ElementID       int       `json:"element-id"`
	KeyID           int       `json:"key-id"`
	ValueID         int       `json:"value-id"`
	Element         *typeJSON `json:"element"`
	Key             *typeJSON `json:"key"`
	Value           *typeJSON `json:"value"`
	ElementRequired bool      `json:"element-required"`
	ValueRequired   bool      `json:"value-required"`
}

type fieldJSON struct {
	ID             int             `json:"id"`
	Name           string          `json:"name"`
	Required       bool            `json:"required"`
	Type           *typeJSON       `json:"type"`
	InitialDefault json.RawMessage `json:"initial-default"`
	WriteDefault   json.RawMessage `json:"write-default"`
}

func (t *typeJSON) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &t.Type)
	}
	type plain typeJSON
	return json.Unmarshal(data, (*plain)(t))
}

// ParseSchema returns the struct that each of a table's rows is, and the schema's id.
//
// iceberg-go refuses a whole schema for one type that it does not know. Here that costs only the column: see IsTooNew.
func ParseSchema(encoded []byte) (row *Type, id int, err error) {
	var schema typeJSON
	if err := bound.JSON(encoded, ""); err != nil {
		return nil, 0, err
	}
	if err := json.Unmarshal(encoded, &schema); err != nil {
		return nil, 0, err
	}
	if schema.Fields == nil {
		return nil, 0, errors.New("a schema has no fields")
	}
	schema.Type = "struct" // DuckDB leaves it out
	return fieldJSON{ID: -1, Type: &schema}.parse(), schema.SchemaID, nil
}

func (f fieldJSON) parse() *Type {
	spelt := cmp.Or(f.Type, &typeJSON{})
	t := parseType(spelt.Type)
	t.ID, t.Name, t.Required, t.Declared = f.ID, f.Name, f.Required, spelt.Type
	t.InitialDefault, t.WriteDefault = string(f.InitialDefault), string(f.WriteDefault)
	var children []fieldJSON
	switch t.Kind {
	case Struct:
		children = spelt.Fields
	case List:
		children = []fieldJSON{{ID: spelt.ElementID, Name: "element", Type: spelt.Element, Required: spelt.ElementRequired}}
	case Map:
		children = []fieldJSON{
			{ID: spelt.KeyID, Name: "key", Type: spelt.Key, Required: true},
			{ID: spelt.ValueID, Name: "value", Type: spelt.Value, Required: spelt.ValueRequired},
		}
	}
	for _, child := range children {
		t.Children = append(t.Children, child.parse())
	}
	return t
}

var plainTypes = map[string]Type{
	"boolean": {Kind: Boolean}, "int": {Kind: Int}, "long": {Kind: Long},
	"float": {Kind: Float}, "double": {Kind: Double}, "date": {Kind: Date}, "time": {Kind: Time, Unit: spell.Micros},
	"timestamp": {Kind: Timestamp, Unit: spell.Micros}, "timestamptz": {Kind: Timestamp, Unit: spell.Micros, Zoned: true},
	"timestamp_ns": {Kind: Timestamp, Unit: spell.Nanos}, "timestamptz_ns": {Kind: Timestamp, Unit: spell.Nanos, Zoned: true},
	"string": {Kind: String}, "uuid": {Kind: UUID}, "variant": {Kind: Variant}, "decimal": {Kind: Decimal},
	"binary": {Kind: Binary}, "fixed": {Kind: Binary}, "geometry": {Kind: Binary}, "geography": {Kind: Binary},
	"struct": {Kind: Struct}, "list": {Kind: List}, "map": {Kind: Map},
}

// wordsOf returns a type's name in lower case, and its first two parameters.
func wordsOf(declared string) (name, first, second string) {
	words := append(strings.FieldsFunc(declared, func(r rune) bool { return strings.ContainsRune("()[], ", r) }), "", "", "")
	return strings.ToLower(words[0]), words[1], words[2]
}

func parseType(declared string) *Type {
	name, first, second := wordsOf(declared)
	t := plainTypes[name]
	size, _ := strconv.ParseUint(first, 10, 31)
	switch name {
	case "fixed":
		t.Size = int(size)
	case "decimal":
		scale, err := strconv.ParseUint(second, 10, 7)
		if err != nil {
			return &Type{}
		}
		t.Precision, t.Scale = int(size), int(scale)
	}
	return &t
}

// IsTooNew reports whether a table's type is one that icefs does not know.
func (t *Type) IsTooNew() bool { return t.Kind == Null && !strings.EqualFold(t.Declared, "unknown") }

// DefaultCRS is that of a shape whose type names none.
const DefaultCRS = "OGC:CRS84"

// A Shape is the parameters of a geometry or a geography. Edges is "" for a geometry.
type Shape struct{ CRS, Edges string }

// Shape reports whether a Binary is a geometry or a geography.
func (t *Type) Shape() (shape Shape, isShape bool) {
	name, crs, edges := wordsOf(t.Declared)
	if name != "geometry" && name != "geography" {
		return shape, false
	}
	shape.CRS = cmp.Or(crs, DefaultCRS)
	if name == "geography" {
		shape.Edges = cmp.Or(strings.ToLower(edges), "spherical")
	}
	return shape, true
}

// String spells a type as a schema would, and a nested one as list<T>, map<K, V> or struct.
func (t *Type) String() string {
	switch {
	case t.Kind == List:
		return "list<" + t.Children[0].String() + ">"
	case t.Kind == Map:
		return "map<" + t.Children[0].String() + ", " + t.Children[1].String() + ">"
	case t.Declared != "":
		return t.Declared
	case t.Kind == Decimal:
		return "decimal(" + strconv.Itoa(t.Precision) + ", " + strconv.Itoa(t.Scale) + ")"
	case t.Size > 0:
		return "fixed[" + strconv.Itoa(t.Size) + "]"
	case t.Zoned:
		return "timestamptz" + unitSuffixes[t.Unit]
	}
	return kindNames[t.Kind] + unitSuffixes[t.Unit]
}

var (
	unitSuffixes = map[spell.Unit]string{spell.Millis: "_ms", spell.Nanos: "_ns"}
	kindNames    = [...]string{
		Null: "unknown", Boolean: "boolean", Int: "int", Long: "long", Date: "date", Time: "time", Timestamp: "timestamp", Float: "float",
		Double: "double", String: "string", UUID: "uuid", Binary: "binary", Variant: "variant", Struct: "struct",
	}
)
