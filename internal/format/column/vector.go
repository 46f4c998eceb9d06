package column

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
