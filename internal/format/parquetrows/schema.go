package parquetrows

import (
	"slices"
	"strings"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
)

// A field is a node of a file's column.Type, with what it takes to read it.
type field struct {
	column.Type
	levels
	children []*field
	path     string
	// parts is the struct in which a variant is stored.
	parts *field

	// Of a leaf.
	node     *parquet.Node
	physical int64
	storage  storage
	bits     int64 // of an integer that is marked with its width
}

// levels say how the entries of any leaf beneath a field make up its values.
type levels struct {
	// An entry begins a value if its repetition level is at most repetition, and its definition level at least exists.
	repetition, exists int16
	// That value is null if the definition level is below present.
	present int16
}

// A place is where in the schema the builder is.
type place struct {
	levels
	path []string
}

func (p place) named(name string) place {
	p.path = append(slices.Clip(p.path), name)
	return p
}

// inItems returns the place of the items of a list at p.
func (p place) inItems() place {
	p.levels = levels{p.repetition + 1, p.present + 1, p.present + 1}
	return p
}

// A schemaBuilder turns a footer's nodes into fields. It keeps its last error.
type schemaBuilder struct {
	isVariant func(id int, path []string) bool
	leaves    []*field
	err       error
}

func (b *schemaBuilder) fail(p place, problem string) {
	b.err = parquet.Corrupt("the column %.200q %s", strings.Join(p.path, "."), problem)
}

func nested(kind column.Kind, p place, children ...*field) *field {
	f := &field{Type: column.Type{Kind: kind}, levels: p.levels, children: children}
	for i, child := range children {
		child.Position = i
		f.Children = append(f.Children, &child.Type)
	}
	return f
}

func (f *field) as(name string, n *parquet.Node, required bool) *field {
	f.Name, f.ID, f.Required = name, idOf(n), required
	return f
}

func idOf(n *parquet.Node) int { return int(max(n.IntOr(parquet.NodeFieldID, -1), -1)) }

func isRepeated(n *parquet.Node) bool { return n.Int(parquet.NodeRepetition) == parquet.Repeated }

// member builds the field for a child of a group at p.
func (b *schemaBuilder) member(name string, n *parquet.Node, p place) *field {
	p = p.named(name)
	switch n.Int(parquet.NodeRepetition) {
	case parquet.Required:
		return b.value(n, p).as(name, n, true)
	case parquet.Optional:
		p.present++
	case parquet.Repeated: // outside a list or a map, it is a list of its own
		item := b.item(n, p.inItems())
		item.ID = -1
		return nested(column.List, p, item).as(name, n, true)
	default:
		b.fail(p, "has an unknown repetition")
	}
	return b.value(n, p).as(name, n, false)
}

// item builds the field for a repeated node that is itself a list's item.
func (b *schemaBuilder) item(n *parquet.Node, p place) *field {
	return b.value(n, p.named("element")).as("element", n, true)
}

// value builds the field for a node whose repetition p has taken in.
func (b *schemaBuilder) value(n *parquet.Node, p place) *field {
	if len(n.Children) == 0 {
		f := &field{levels: p.levels, path: strings.Join(p.path, "."), node: n, physical: n.Int(parquet.NodeType)}
		if !f.setLeafType() {
			b.fail(p, "has a type that is unknown, or that does not fit its annotation")
		}
		b.leaves = append(b.leaves, f)
		return f
	}
	if kind := collectionOf(n); kind != column.Struct {
		return b.collection(kind, n, p)
	}
	f := b.structOf(n, p)
	logical, _ := n.Logical()
	if metadata := f.child("metadata"); metadata == nil || metadata.Kind != column.Binary ||
		logical != parquet.LogicalVariant && (b.isVariant == nil || !b.isVariant(idOf(n), p.path)) {
		return f
	}
	return &field{Type: column.Type{Kind: column.Variant}, levels: p.levels, parts: f}
}

func (b *schemaBuilder) structOf(n *parquet.Node, p place) *field {
	children := make([]*field, len(n.Children))
	for i, child := range n.Children {
		children[i] = b.member(child.Name(), child, p)
	}
	return nested(column.Struct, p, children...)
}

// collectionOf says whether a group is a list, a map or a struct. Older writers put MAP_KEY_VALUE on a map itself.
func collectionOf(n *parquet.Node) column.Kind {
	logical, _ := n.Logical()
	switch converted := n.IntOr(parquet.NodeConverted, -1); {
	case logical == parquet.LogicalList, converted == parquet.ConvertedList:
		return column.List
	case logical == parquet.LogicalMap, converted == parquet.ConvertedMap, converted == parquet.ConvertedMapKeyValue && !isRepeated(n):
		return column.Map
	}
	return column.Struct
}

// collection follows the rules of Parquet's LogicalTypes.md for what older writers made.
func (b *schemaBuilder) collection(kind column.Kind, n *parquet.Node, p place) *field {
	middle, inner := n.Children[0], p.inItems()
	switch parts := middle.Children; {
	case len(n.Children) != 1 || !isRepeated(middle) || kind == column.Map && (len(parts) == 0 || len(parts) > 2):
		b.fail(p, "is marked as a list or a map, but is not laid out as one")
		return b.structOf(n, p)
	case kind == column.Map && len(parts) == 2:
		return nested(column.Map, p, b.member("key", parts[0], inner), b.member("value", parts[1], inner))
	case kind == column.List && (len(parts) != 1 || isRepeated(parts[0]) || middle.Name() == "array" || middle.Name() == n.Name()+"_tuple"):
		return nested(column.List, p, b.item(middle, inner))
	default: // also a map without values
		return nested(column.List, p, b.member("element", parts[0], inner))
	}
}

// child returns a struct's field by its name, or nil.
func (f *field) child(name string) *field {
	if i := slices.IndexFunc(f.children, func(child *field) bool { return child.Name == name }); i >= 0 {
		return f.children[i]
	}
	return nil
}
