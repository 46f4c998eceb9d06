// Package avrorows reads the rows of an Avro data file as column vectors.
package avrorows

import (
	"cmp"
	"io"
	"iter"
	"slices"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/format/column"
)

// Options may be left empty.
type Options struct {
	// IsVariant knows the variants that a file does not mark. It is asked about each record
	// that is laid out as one, with its field id (or -1) and the names that lead to it.
	IsVariant func(id int, path []string) bool
	// Meter is shared by the files that are read at once.
	Meter bound.Meter
	// Rows is how many the file's manifest says it has. Without it, the rows after damage have no position.
	Rows int64
}

// A File is an open Avro file. It holds nothing that needs closing, and is
// safe for concurrent use if its source is.
type File struct {
	blocks *avrofile.BlockFile
	root   *field
	rows   int64
}

// Open reads a file's header.
func Open(src io.ReaderAt, size int64, options Options) (*File, error) {
	blocks, err := avrofile.OpenBlocks(src, size, options.Meter)
	if err != nil {
		return nil, err
	}
	root, err := schemaBuilder{isVariant: options.IsVariant}.root(blocks.Schema)
	if err != nil {
		return nil, err
	}
	return &File{blocks, root, options.Rows}, nil
}

// Type has the columns' names as they were before Avro's rules changed them. An enum is a string.
func (f *File) Type() *column.Type { return &f.root.Type }

// Groups reads the stored blocks as it goes. A stretch that cannot be read is a group whose Read says why.
func (f *File) Groups() iter.Seq[column.Group] {
	return func(yield func(column.Group) bool) {
		first := int64(0)
		for block := range f.blocks.Blocks(f.blocks.Start) {
			group := column.Group{First: first, Rows: block.Records, Stats: noStats}
			group.Read = func(want *column.Type, visit func(int, *column.Vector) error) error {
				return block.Decode(func(d *avrofile.Decoder) error { return readBlock(d, block.Records, f.root, want, visit) })
			}
			if block.Err != nil {
				group.Rows = -1
				first = f.positionAt(block.End)
				if first < group.First {
					first = -1
				} else if group.First >= 0 {
					group.Rows = first - group.First
				}
			} else if first >= 0 {
				first += block.Records
			}
			if !yield(group) {
				return
			}
		}
	}
}

func noStats(*column.Type) column.Stats { return column.Stats{Nulls: -1} }

// positionAt counts back from the file's end to the block at an offset. It returns -1 if more damage lies between.
func (f *File) positionAt(offset int64) int64 {
	if f.rows <= 0 {
		return -1
	}
	position := f.rows
	for block := range f.blocks.Blocks(offset) {
		if block.Err != nil || block.Records > position {
			return -1
		}
		position -= block.Records
	}
	return position
}

// A field is a node of a file's column.Type, with the Avro type that it stands for.
type field struct {
	column.Type
	stored   *avrofile.Type // with any union around it
	children []*field
}

type schemaBuilder struct {
	isVariant func(id int, path []string) bool
	// readsUnions takes a union of several types, which Iceberg lacks, as a struct with a field for each.
	readsUnions bool
}

func (b schemaBuilder) root(schema *avrofile.Type) (*field, error) {
	root := b.field("", -1, schema, nil)
	if schema.Kind != avrofile.Record || root.Kind != column.Struct {
		return nil, fault.New(fault.Corrupt, "the Avro file holds single values, where Iceberg writes records")
	}
	return root, nil
}

func (b schemaBuilder) field(name string, id int, stored *avrofile.Type, path []string) *field {
	t := stored.NonNull()
	isNull := func(t *avrofile.Type) bool { return t.Kind == avrofile.Null }
	f := &field{Type: column.Type{Name: name, ID: id, Required: !isNull(t) && !slices.ContainsFunc(stored.Branches, isNull)}, stored: stored}
	add := func(name string, id int, stored *avrofile.Type) {
		child := b.field(name, id, stored, append(slices.Clip(path), name))
		child.Position = len(f.children)
		f.children = append(f.children, child)
		f.Children = append(f.Children, &child.Type)
	}
	switch {
	case isPairOfBytes(t) && (t.Logical == "variant" || b.isVariant != nil && b.isVariant(id, path)):
		f.Kind = column.Variant
	case t.Kind == avrofile.Record:
		f.Kind = column.Struct
		for _, member := range t.Fields {
			add(cmp.Or(member.IcebergName, member.Name), member.ID, member.Type)
		}
	case t.Kind == avrofile.Union && b.readsUnions:
		f.Kind = column.Struct
		f.Declared = column.Union
		for _, branch := range t.Branches {
			add("", -1, branch)
		}
	case t.Kind == avrofile.Map:
		f.Kind = column.Map
		add("key", t.KeysID, &avrofile.Type{Kind: avrofile.String})
		add("value", t.ItemsID, t.Items)
	case t.Kind == avrofile.Array && t.Logical == "map" && len(t.Items.Fields) == 2:
		f.Kind = column.Map
		add("key", t.Items.Fields[0].ID, t.Items.Fields[0].Type)
		add("value", t.Items.Fields[1].ID, t.Items.Fields[1].Type)
	case t.Kind == avrofile.Array:
		f.Kind = column.List
		add("element", t.ItemsID, t.Items)
	default:
		setPrimitive(&f.Type, t)
	}
	return f
}

func isPairOfBytes(t *avrofile.Type) bool {
	return len(t.Fields) == 2 && t.Fields[0].Type.Kind == avrofile.Bytes && t.Fields[1].Type.Kind == avrofile.Bytes
}
