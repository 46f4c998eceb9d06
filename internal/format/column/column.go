// Package column holds the rows of a data file, Parquet or Avro, as plain vectors, and
// describes their types. Matching a file's columns with a table's is the caller's job.
package column

import (
	"iter"

	"icefs/internal/format/spell"
)

// A Kind is a type without its parameters.
type Kind uint8

// The kinds, grouped by the field of a Vector that holds their values.
const (
	Null Kind = iota // no values

	Boolean // Ints: 0 or 1
	Int
	Long
	Date
	Time
	Timestamp

	Float // Floats, widened
	Double

	Decimal // Bytes: unscaled, in big-endian two's complement of any length
	String
	UUID
	Binary
	Variant // its metadata, then its value

	Struct // Children, each as long as the struct
	List   // Offsets into the one child
	Map    // Offsets into the two children, the keys and the values
)

// InInts reports whether a Vector holds values of this kind in Ints.
func (k Kind) InInts() bool { return k >= Boolean && k <= Timestamp }

// InFloats reports whether a Vector holds values of this kind in Floats.
func (k Kind) InFloats() bool { return k == Float || k == Double }

// InBytes reports whether a Vector holds values of this kind in Bytes.
func (k Kind) InBytes() bool { return k >= Decimal && k <= Variant }

// IsNested reports whether a type of this kind has children.
func (k Kind) IsNested() bool { return k >= Struct }

// A Type describes a column, or a part of one.
type Type struct {
	Kind     Kind
	Name     string
	ID       int // the field id, or -1
	Required bool
	// Position is the place among the parent's children in the file. Readers find a copy's original by it.
	Position int

	Precision, Scale int        // of a Decimal
	Size             int        // of a Binary whose length is fixed, or else 0
	Unit             spell.Unit // of a Time or a Timestamp
	Zoned            bool       // of a Timestamp
	Children         []*Type

	// Declared is the type as a table's schema spells it. A file's type has it only if its Kind does not say all.
	Declared string
	// InitialDefault and WriteDefault are JSON, or "".
	InitialDefault, WriteDefault string
}

// A File is an open data file.
type File interface {
	// Type returns the struct that each row is. It must not be changed.
	Type() *Type
	// Groups yields the file's rows in order, in parts that can be read or lost independently.
	Groups() iter.Seq[Group]
}

// A Group is a Parquet row group or an Avro block.
type Group struct {
	// First is the position of its first row in the file. Either number is -1 if damage hides it.
	First, Rows int64
	// Index is the place of a row group in its footer.
	Index int
	// Stats returns what the file says of a primitive column, which is a node of the file's own Type.
	Stats func(leaf *Type) Stats
	// Read passes the rows to visit in batches, each valid until visit returns, and stops at visit's first error.
	// want is a copy of the file's Type whose structs keep any of their fields, in any order.
	// It returns nil only after all the rows. It may be called again, and for several groups at once.
	Read func(want *Type, visit func(rows int, root *Vector) error) error
}

// Stats are what a file says of a column in one group.
type Stats struct {
	// Bounds holds a value that none is below and one that none is above, NaN aside. It is nil if they are not known.
	Bounds *Vector
	// Nulls counts the rows in which the column or a struct around it is null, or is -1 if that is not known.
	Nulls int64
}
