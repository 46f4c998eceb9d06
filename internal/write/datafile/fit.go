package datafile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/parquet"
)

// A match is a part of a file's schema with the table's field that it stands for.
type match struct {
	iceberg.NestedField
	path string
	node *parquet.Node
	// children are in the file's order.
	children []*match
	// inCollection says that it lies in a list or a map, where Java keeps no counts or bounds.
	inCollection bool

	limit      Limit
	tally      tally
	partitions []*partitioner
}

// walk visits the columns beneath c.
func (c *match) walk(visit func(*match)) {
	for _, child := range c.children {
		visit(child)
		child.walk(visit)
	}
}

func (c *match) pathOf(child string) string { return strings.TrimPrefix(c.path+"."+child, ".") }

// ErrMisfit says that engines would not read a file rightly as it is. Converted, it may yet fit.
var ErrMisfit = errors.New("it does not fit the table")

func misfit(path, problem string) error {
	return fmt.Errorf("%w: the column %.200q %s", ErrMisfit, path, problem)
}

// fit matches a file's schema with the table's, by name.
func (l *Layout) fit(f *parquet.Footer) (*match, error) {
	needsAddOn := func(chunk parquet.Chunk) bool { // old writers' LZ4 also lacks the frames that Java expects
		return chunk.Codec == parquet.Brotli && !l.usesBrotli || chunk.Codec == parquet.HadoopLZ4
	}
	if slices.ContainsFunc(f.Groups, func(g parquet.RowGroup) bool { return slices.ContainsFunc(g.Chunks, needsAddOn) }) {
		return nil, fmt.Errorf("%w: Java needs an add-on for its codec", ErrMisfit)
	}
	root := &match{node: f.Nodes[0]}
	return root, root.fitStruct(l.schema.Fields())
}

func (c *match) fitStruct(fields []iceberg.NestedField) error {
	byName := make(map[string]int, len(fields))
	for i, field := range fields {
		byName[field.Name] = i
	}
	found := make([]bool, len(fields))
	for _, n := range c.node.Children {
		at, known := byName[n.Name()]
		if !known {
			at = slices.IndexFunc(fields, func(field iceberg.NestedField) bool { return EscapedName(field.Name) == n.Name() })
		}
		if at < 0 || found[at] {
			return misfit(c.pathOf(n.Name()), "is not in the table, or occurs twice")
		}
		found[at] = true
		if err := c.add(fields[at], n); err != nil {
			return err
		}
	}
	return nil
}

func (c *match) add(field iceberg.NestedField, n *parquet.Node) error {
	_, inStruct := c.Type.(*iceberg.StructType)
	child := &match{NestedField: field, path: c.pathOf(field.Name), node: n, inCollection: c.inCollection || c.Type != nil && !inStruct}
	c.children = append(c.children, child)
	return child.fit()
}

const maxDecimalSize = 16

func (c *match) fit() error {
	n := c.node
	if id := n.IntOr(parquet.NodeFieldID, -1); id >= 0 && id != int64(c.ID) {
		return misfit(c.path, "has another field id")
	}
	const oldForm = "is repeated in an older form"
	if n.Int(parquet.NodeRepetition) == parquet.Repeated {
		return misfit(c.path, oldForm)
	}
	if !readsAs(typeName(n), c.Type) {
		return misfit(c.path, "has another type")
	}
	switch t := c.Type.(type) {
	case iceberg.DecimalType:
		if n.Int(parquet.NodeType) == parquet.Bytes || n.Int(parquet.NodeLength) > maxDecimalSize {
			return misfit(c.path, "is stored in a form that Spark's default reader refuses")
		}
	case *iceberg.StructType:
		return c.fitStruct(t.Fields())
	case iceberg.NestedType:
		fields := t.Fields()
		if len(n.Children) != 1 {
			return misfit(c.path, oldForm)
		}
		middle := n.Children[0]
		if name := middle.Name(); middle.Int(parquet.NodeRepetition) != parquet.Repeated || len(middle.Children) != len(fields) || name == "array" || name == n.Name()+"_tuple" {
			return misfit(c.path, oldForm)
		}
		if _, isMap := t.(*iceberg.MapType); isMap && middle.Children[0].Int(parquet.NodeRepetition) != parquet.Required {
			return misfit(c.path, "has optional keys")
		}
		for i, field := range fields {
			if err := c.add(field, middle.Children[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// EscapedName returns a name as Iceberg's writers spell it in Parquet.
func EscapedName(name string) string {
	schema, err := iceberg.SanitizeColumnNames(iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: name, Type: iceberg.PrimitiveTypes.Int32}))
	if err != nil {
		return name
	}
	return schema.Field(0).Name
}
