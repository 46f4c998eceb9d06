package avrofile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"icefs/internal/base/bound"
)

// Limits on a schema. Named types can be reused, so a short text could
// otherwise describe a tree of any size.
const (
	maxDepth = 200
	maxNodes = 1 << 20
)

// Kind is an Avro type's name in a schema.
type Kind uint8

// The Avro types.
const (
	Null Kind = iota
	Boolean
	Int
	Long
	Float
	Double
	Bytes
	String
	Record
	Enum
	Array
	Map
	Union
	Fixed
)

var primitives = map[string]Type{
	"null": {Kind: Null}, "boolean": {Kind: Boolean, width: 1}, "float": {Kind: Float, width: 4}, "double": {Kind: Double, width: 8},
	"int": {Kind: Int, width: varies}, "long": {Kind: Long, width: varies},
	"bytes": {Kind: Bytes, width: varies}, "string": {Kind: String, width: varies},
}

// A Type is a node of a parsed schema. It is shared, and must not be changed.
type Type struct {
	Kind     Kind
	Fields   []Field  // of a record
	Items    *Type    // an array's items, a map's values
	ItemsID  int      // Iceberg's element-id or value-id of those, or -1
	KeysID   int      // and the key-id of a map
	Branches []*Type  // of a union
	Symbols  []string // of an enum
	Size     int      // of a fixed

	Logical          string
	Precision, Scale int
	AdjustToUTC      *bool // Iceberg's mark on timestamps

	width   int     // encoded bytes, or varies
	encoded []*Type // a record's fields that take any bytes
	nodes   int
	depth   int
}

const varies = -1

// A Field is a record's field.
type Field struct {
	Name string
	ID   int // Iceberg's field-id, or -1
	// IcebergName is the column's name where Avro's rules forced another.
	IcebergName string
	Type        *Type
}

// NonNull returns the other branch of an optional type, or else t.
func (t *Type) NonNull() *Type {
	for _, branch := range t.Branches {
		if branch.Kind != Null && len(t.Branches) <= 2 {
			return branch
		}
	}
	return t
}

// A table's manifests share a few schemas, and parsing one costs more than reading a small manifest.
var schemas, _ = lru.New[string, *Type](32)

const largestCachedSchema = 64 << 10

// ParseSchema parses an Avro schema. It refuses recursive types, which Iceberg cannot hold.
func ParseSchema(text []byte) (*Type, error) {
	if t, found := schemas.Get(string(text)); found {
		return t, nil
	}
	if err := bound.JSON(text, ""); err != nil {
		return nil, unsupported("the Avro schema is refused: %v", err)
	}
	var tree any
	if err := json.Unmarshal(text, &tree); err != nil {
		return nil, corrupt("the Avro schema is not JSON: %v", err)
	}
	t, err := namedTypes{}.parse(tree, 0)
	if errors.Is(err, errTooComplex) {
		return nil, unsupported("the Avro schema is refused: %v", err)
	} else if err != nil {
		return nil, corrupt("the Avro schema is not valid: %v", err)
	}
	if len(text) <= largestCachedSchema {
		schemas.Add(string(text), t)
	}
	return t, nil
}

type namedTypes map[string]*Type

var errTooComplex = fmt.Errorf("it nests over %d deep or has over %d parts, which are the limits", maxDepth, maxNodes)

func (named namedTypes) parse(node any, depth int) (*Type, error) {
	if depth > maxDepth {
		return nil, errTooComplex
	}
	switch node := node.(type) {
	case string:
		if primitive, found := primitives[node]; found {
			return &primitive, nil
		}
		for _, name := range []string{node, shortName(node)} {
			if t := named[name]; t != nil {
				return t, nil
			}
		}
		return nil, fmt.Errorf("the type %.40q is unknown or recursive", node)
	case []any:
		t := &Type{Kind: Union, width: varies}
		for _, option := range node {
			branch, err := named.parseChild(t, option, depth)
			if err != nil {
				return nil, err
			}
			t.Branches = append(t.Branches, branch)
		}
		return t, nil
	case map[string]any:
		return named.parseObject(node, depth)
	}
	return nil, errors.New("a type is missing")
}

func (named namedTypes) parseChild(parent *Type, node any, depth int) (*Type, error) {
	child, err := named.parse(node, depth+1)
	if err != nil {
		return nil, err
	}
	parent.nodes += child.nodes + 1
	parent.depth = max(parent.depth, child.depth+1)
	if parent.nodes > maxNodes || parent.depth > maxDepth {
		return nil, errTooComplex
	}
	return child, nil
}

func (named namedTypes) parseObject(node map[string]any, depth int) (t *Type, err error) {
	t = &Type{width: varies}
	switch kind, _ := node["type"].(string); kind {
	case "record", "error":
		err = named.parseRecord(t, node, depth)
	case "array":
		t.Kind, t.ItemsID = Array, number(node["element-id"])
		t.Items, err = named.parseChild(t, node["items"], depth)
	case "map":
		t.Kind, t.KeysID, t.ItemsID = Map, number(node["key-id"]), number(node["value-id"])
		t.Items, err = named.parseChild(t, node["values"], depth)
	case "enum":
		t.Kind = Enum
		symbols, _ := node["symbols"].([]any)
		for _, symbol := range symbols {
			t.Symbols = append(t.Symbols, fmt.Sprint(symbol))
		}
	case "fixed":
		t.Kind, t.Size = Fixed, number(node["size"])
		if t.width = t.Size; t.Size < 0 {
			err = errors.New("a fixed type has no valid size")
		}
	default:
		var inner *Type
		if inner, err = named.parse(node["type"], depth+1); err == nil {
			*t = *inner
		}
	}
	if err != nil {
		return nil, err
	}
	if logical, ok := node["logicalType"].(string); ok {
		t.Logical, t.Precision, t.Scale = logical, max(number(node["precision"]), 0), max(number(node["scale"]), 0)
	}
	if adjust, found := node["adjust-to-utc"]; found {
		t.AdjustToUTC = new(adjust == true || adjust == "true")
	}
	if name, ok := node["name"].(string); ok {
		named[name], named[shortName(name)] = t, t
		if namespace, ok := node["namespace"].(string); ok {
			named[namespace+"."+name] = t
		}
	}
	return t, nil
}

func (named namedTypes) parseRecord(t *Type, node map[string]any, depth int) error {
	t.Kind, t.width = Record, 0
	fields, ok := node["fields"].([]any)
	if !ok {
		return errors.New("a record has no fields")
	}
	for _, field := range fields {
		field, _ := field.(map[string]any)
		child, err := named.parseChild(t, field["type"], depth)
		if err != nil {
			return err
		}
		name, _ := field["name"].(string)
		icebergName, _ := field["iceberg-field-name"].(string)
		t.Fields = append(t.Fields, Field{name, number(field["field-id"]), icebergName, child})
		if child.width != 0 {
			t.encoded = append(t.encoded, child)
		}
		if t.width == varies || child.width == varies {
			t.width = varies
		} else {
			t.width += child.width
		}
	}
	return nil
}

func shortName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// number returns a JSON value that fits an int32 and is not negative, or else -1.
func number(value any) int {
	if n, ok := value.(float64); ok && n >= 0 && n < 1<<31 {
		return int(n)
	}
	return -1
}
