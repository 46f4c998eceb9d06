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
	// absent are the fields of a struct that the file lacks.
	absent []absence
	// inCollection says that it lies in a list or a map, where Java keeps no counts or bounds.
	inCollection bool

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

func misfit(path, format string, args ...any) error {
	return fmt.Errorf("the column %.200q %s", path, fmt.Sprintf(format, args...))
}

// fit matches a file's schema with the table's, by name.
func (l *Layout) fit(f *parquet.Footer) (*match, error) {
	isBrotli := func(chunk parquet.Chunk) bool { return chunk.Codec == parquet.Brotli }
	hasBrotli := slices.ContainsFunc(f.Groups, func(g parquet.RowGroup) bool { return slices.ContainsFunc(g.Chunks, isBrotli) })
	if hasBrotli && !l.usesBrotli {
		return nil, errors.New("it is compressed with Brotli, which Java cannot read without an add-on: write it with zstd, snappy or gzip")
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
			at = slices.IndexFunc(fields, func(field iceberg.NestedField) bool { return escapedName(field.Name) == n.Name() })
		}
		if at < 0 {
			return c.unknown(n.Name(), fields)
		} else if found[at] {
			return misfit(c.pathOf(n.Name()), "occurs twice: drop one")
		}
		found[at] = true
		if err := c.add(fields[at], n); err != nil {
			return err
		}
	}
	for i, field := range fields {
		if _, neverStored := field.Type.(iceberg.UnknownType); !found[i] && !neverStored {
			c.absent = append(c.absent, absence{field, c.pathOf(field.Name)})
		}
	}
	return nil
}

func (c *match) unknown(name string, fields []iceberg.NestedField) error {
	for _, field := range fields {
		if strings.EqualFold(field.Name, name) {
			return misfit(c.pathOf(name), "is not in the table, and case matters: rename it to %q", field.Name)
		}
	}
	return misfit(c.pathOf(name), "is not in the table: drop or rename it, or add it to the table first")
}

func (c *match) add(field iceberg.NestedField, n *parquet.Node) error {
	_, inStruct := c.Type.(*iceberg.StructType)
	child := &match{NestedField: field, path: c.pathOf(field.Name), node: n, inCollection: c.inCollection || c.Type != nil && !inStruct}
	c.children = append(c.children, child)
	return child.fit()
}

func (c *match) fit() error {
	n := c.node
	if id := n.IntOr(parquet.NodeFieldID, -1); id >= 0 && id != int64(c.ID) {
		return misfit(c.path, "has the field id %d, but %d in the table: check that the file is meant for this table, and write it without ids", id, c.ID)
	}
	const oldForm = "is repeated in a form that icefs does not take: write the file with a current pyarrow or DuckDB"
	if n.Int(parquet.NodeRepetition) == parquet.Repeated {
		return misfit(c.path, oldForm)
	}
	if stored := typeName(n); !readsAs(stored, c.Type) {
		if _, isUnknown := c.Type.(iceberg.UnknownType); isUnknown {
			return misfit(c.path, "has the type unknown in the table, which is never stored: drop it")
		}
		return misfit(c.path, "is %.200s, but %s in the table: cast it", stored, kindName(c.Type))
	}
	switch t := c.Type.(type) {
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
		for i, field := range fields {
			if err := c.add(field, middle.Children[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// escapedName returns a name as Iceberg's writers spell it in Parquet.
func escapedName(name string) string {
	schema, err := iceberg.SanitizeColumnNames(iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: name, Type: iceberg.PrimitiveTypes.Int32}))
	if err != nil {
		return name
	}
	return schema.Field(0).Name
}
