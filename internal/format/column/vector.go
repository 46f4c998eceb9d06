package column

import "slices"

// A Vector holds a column's values for a batch of rows, in the field that its Kind names.
// A null takes a slot too, whose content means nothing.
type Vector struct {
	// Nulls is empty if no value is null.
	Nulls  []bool
	Ints   []int64
	Floats []float64
	Bytes  [][]byte
	// Offsets has one more entry than there are values: value i has the items from Offsets[i] to Offsets[i+1].
	Offsets  []int32
	Children []*Vector
	// Dictionary is nil unless a reader was asked for codes. Then Codes stand in for the values, as places in it.
	Dictionary *Vector
	Codes      []uint32
}

// NewVector returns an empty vector with a child for each of the type's.
func NewVector(t *Type) *Vector {
	v := new(Vector)
	for _, child := range t.Children {
		v.Children = append(v.Children, NewVector(child))
	}
	return v
}

// Reset empties a vector, and keeps its memory.
func (v *Vector) Reset() {
	v.Nulls, v.Ints, v.Floats, v.Bytes, v.Offsets = v.Nulls[:0], v.Ints[:0], v.Floats[:0], v.Bytes[:0], v.Offsets[:0]
	for _, child := range v.Children {
		child.Reset()
	}
}

// IsNull reports whether value i is null.
func (v *Vector) IsNull(i int) bool { return len(v.Nulls) > 0 && v.Nulls[i] }

// Items returns the range of a list's or a map's children that value i has.
func (v *Vector) Items(i int) (start, end int) { return int(v.Offsets[i]), int(v.Offsets[i+1]) }

// Len returns how many values a vector of primitives has. A nil one has none.
func (v *Vector) Len() int {
	if v == nil {
		return 0
	}
	return max(len(v.Ints), len(v.Floats), len(v.Bytes))
}

// LookUp replaces any codes with their values, and returns v.
func (v *Vector) LookUp() *Vector {
	if v.Dictionary != nil {
		v.AppendCoded(v.Dictionary, v.Codes)
		v.Dictionary = nil
	}
	return v
}

// AppendCoded appends the values that lie at some places in a dictionary.
func (v *Vector) AppendCoded(dictionary *Vector, codes []uint32) {
	v.Ints, v.Floats, v.Bytes = appendCoded(v.Ints, dictionary.Ints, codes), appendCoded(v.Floats, dictionary.Floats, codes), appendCoded(v.Bytes, dictionary.Bytes, codes)
}

func appendCoded[T any](values, dictionary []T, codes []uint32) []T {
	if len(dictionary) == 0 {
		return values
	}
	values = slices.Grow(values, len(codes))[:len(values)+len(codes)]
	added := values[len(values)-len(codes):]
	for i, code := range codes {
		added[i] = dictionary[code]
	}
	return values
}
