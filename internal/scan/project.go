package scan

import (
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/spell"
	"icefs/internal/table/model"
)

// A batch is a run of values. For the columns of a row, first is the position of the first in its file.
type batch struct {
	first int64
	// start is the same in its group.
	start uint
	rows  int
}

// A converter turns a file's vector into one of the table's type. It is safe for concurrent use.
type converter func(stored *column.Vector, b batch) (*column.Vector, error)

func unchanged(stored *column.Vector, _ batch) (*column.Vector, error) { return stored, nil }

// A projection reads a file as a type of the table.
type projection struct {
	// request is what to ask of the file.
	request *column.Type
	convert converter
}

// storedChild returns the field of a file's struct that has an id, or nil.
func (f *openFile) storedChild(parentID int, stored *column.Type, id int) *column.Type {
	type readAs struct {
		stored *column.Type
		id     int
	}
	if known, found := f.childrenByID.Load(readAs{stored, parentID}); found {
		return known.(map[int]*column.Type)[id]
	}
	children := make(map[int]*column.Type, len(stored.Children))
	for i, child := range slices.Backward(stored.Children) { // of two with one id, the first counts
		children[f.idOf(parentID, i, child)] = child
	}
	f.childrenByID.Store(readAs{stored, parentID}, children)
	return children[id]
}

// idOf returns the id of a struct's field, or -1.
func (f *openFile) idOf(parentID, position int, stored *column.Type) int {
	switch {
	case stored.ID >= 0 && !f.foreign:
		return stored.ID
	case f.byPosition && parentID == model.RootID:
		return position + 1
	case f.byName:
		if id, found := f.model.IDOf(parentID, stored.Name, f.SnapshotID); found {
			return id
		}
	}
	return -1
}

// storedLeaf returns the file's own type for a column within structs, if rows take their values from that.
func (f *openFile) storedLeaf(path []int, leaf *column.Type) *column.Type {
	if _, isConstant := f.Partition.Identity(leaf); isConstant {
		return nil
	}
	stored, parent := f.root, model.RootID
	for _, id := range path {
		stored = f.storedChild(parent, stored, id)
		if stored == nil {
			return nil
		}
		parent = id
	}
	return stored
}

func (f *openFile) project(stored, want *column.Type) (projection, error) {
	switch {
	case stored.Kind == column.Null || want.Kind == column.Null:
		return projection{stored, constant(want, column.Value{})}, nil
	case !want.Kind.IsNested() || stored.Kind != want.Kind:
		convert, err := converterOf(stored, want)
		return projection{stored, convert}, err
	}
	request := *stored
	request.Children = nil
	converters, sources := make([]converter, len(want.Children)), make([]int, len(want.Children))
	for i, child := range want.Children {
		var p projection
		var err error
		if want.Kind == column.Struct {
			p, err = f.projectField(want.ID, stored, child)
		} else {
			p, err = f.project(stored.Children[i], child)
		}
		if err != nil {
			return p, err
		}
		converters[i] = p.convert
		sources[i] = -1
		if p.request != nil {
			sources[i] = len(request.Children)
			request.Children = append(request.Children, p.request)
		}
	}
	if len(request.Children) == 0 && want.ID != model.RootID && len(stored.Children) > 0 {
		request.Children = stored.Children[:1] // only a field tells whether its struct is null
	}
	return projection{&request, func(v *column.Vector, b batch) (_ *column.Vector, err error) {
		converted := &column.Vector{Nulls: v.Nulls, Offsets: v.Offsets, Children: make([]*column.Vector, len(converters))}
		if want.Kind != column.Struct && b.rows > 0 {
			b.rows = int(v.Offsets[b.rows])
		}
		for i, convert := range converters {
			var child *column.Vector
			if sources[i] >= 0 {
				child = v.Children[sources[i]]
			}
			converted.Children[i], err = convert(child, b)
			if err != nil {
				return nil, err
			}
		}
		return converted, nil
	}}, nil
}

// projectField finds a field's values where Iceberg says: in the partition, the file, or its default.
func (f *openFile) projectField(parentID int, parent, want *column.Type) (projection, error) {
	if known := f.model.Field(want.ID); known != nil && known.UnknownType != "" {
		return projection{}, fault.New(fault.Unsupported, "column %q has the type %s, which needs a newer icefs: leave it out with --columns", want.Name, known.UnknownType)
	}
	stored := f.storedChild(parentID, parent, want.ID)
	if v, found := f.Partition.Identity(want); found && (!f.asStored || !converts(stored, want)) {
		return projection{nil, constant(want, v)}, nil
	}
	if parentID == model.RootID && slices.ContainsFunc(lineageColumns, func(t *column.Type) bool { return t.ID == want.ID }) {
		return f.projectLineage(stored, want)
	}
	if stored != nil {
		return f.project(stored, want)
	}
	v, err := f.model.InitialDefault(want)
	switch {
	case err != nil:
		return projection{}, fault.New(fault.Corrupt, "it lacks column %q, whose default in the metadata file is not valid: %v", want.Name, err)
	case want.Required && !v.Present:
		return projection{}, fault.New(fault.Corrupt, "it lacks the required column %q", want.Name)
	}
	return projection{nil, constant(want, v)}, nil
}

// lineageColumns are the columns that a row has besides its own. A rewritten file keeps the last two.
var lineageColumns = []*column.Type{
	{ID: manifest.FileColumn, Name: "_file", Kind: column.String},
	{ID: manifest.PosColumn, Name: "_pos", Kind: column.Long},
	{ID: manifest.RowIDColumn, Name: "_row_id", Kind: column.Long},
	{ID: manifest.LastUpdatedColumn, Name: "_last_updated_sequence_number", Kind: column.Long},
}

func (f *openFile) projectLineage(stored, want *column.Type) (p projection, err error) {
	base, step := int64(0), int64(1)
	switch {
	case want.ID == manifest.FileColumn:
		return projection{nil, constant(want, column.BytesValue([]byte(f.Location)))}, nil
	case want.ID == manifest.PosColumn:
		stored = nil
	case f.FirstRowID == manifest.Absent, want.ID == manifest.LastUpdatedColumn && f.Sequence == manifest.Absent:
		return projection{nil, constant(want, column.Value{})}, nil
	case want.ID == manifest.RowIDColumn:
		base = f.FirstRowID
	default:
		base, step = f.Sequence, 0
	}
	if stored != nil && stored.Kind != column.Long {
		return p, mismatch(stored, want)
	}
	return projection{stored, func(own *column.Vector, b batch) (*column.Vector, error) {
		if b.first < 0 {
			return nil, errNoPosition
		}
		filled := &column.Vector{Ints: make([]int64, b.rows)}
		for i := range filled.Ints {
			filled.Ints[i] = base + step*(b.first+int64(i))
			if own != nil && !own.IsNull(i) {
				filled.Ints[i] = own.LookUp().Ints[i]
			}
		}
		return filled, nil
	}}, nil
}

var errNoPosition = fault.New(fault.Corrupt, "damage before and after these rows hides their positions")

// constant returns vectors that hold one value, and may be longer than their batch.
func constant(t *column.Type, v column.Value) converter {
	copies := column.Constant(t, v)
	return func(_ *column.Vector, b batch) (*column.Vector, error) { return copies(b.rows), nil }
}

func mismatch(stored, want *column.Type) error {
	return fault.New(fault.Corrupt, "it stores column %q (as %q) in a type that cannot be read as the schema's: "+
		"if the table was replaced, choose a snapshot by its id", want.Name, stored.Name)
}

// converts reports whether a file has a primitive, in a type that can be read as another.
func converts(stored, want *column.Type) bool {
	if stored == nil {
		return false
	}
	_, err := converterOf(stored, want)
	return err == nil
}

// converterOf returns the converter of a primitive.
func converterOf(stored, want *column.Type) (converter, error) {
	isPlainNumber, isBytes := stored.Kind == column.Int || stored.Kind == column.Long, stored.Kind >= column.String && stored.Kind <= column.Binary
	switch from, to := stored.Kind, want.Kind; {
	case from == column.Date && to == column.Timestamp:
		perDay := spell.SecondsPerDay * int64(want.Unit)
		return toInts(want, func(v *column.Vector, i int) (int64, bool) { return column.Multiply(v.Ints[i], perDay) }), nil
	case from == to && (to == column.Time || to == column.Timestamp) && stored.Unit != want.Unit:
		return toInts(want, func(v *column.Vector, i int) (int64, bool) { return stored.Unit.Rescale(v.Ints[i], want.Unit) }), nil
	case from == column.Decimal && stored.Precision == uint64Digits && stored.Scale == 0 && (to == column.Int || to == column.Long):
		return toInts(want, wholeDecimal), nil
	case from == column.String && to == column.UUID:
		return parseUUIDs(want), nil
	case from == to && (to != column.Decimal || stored.Scale == want.Scale),
		from == column.Float && to == column.Double,
		isPlainNumber && to.InInts() && to != column.Boolean, // not every writer annotates dates and times
		isBytes && to >= column.String && to <= column.Binary:
		return unchanged, nil
	}
	return nil, mismatch(stored, want)
}

// uint64Digits is the precision of the decimal as which Parquet's unsigned 64-bit numbers are read.
const uint64Digits = 20

func wholeDecimal(v *column.Vector, i int) (n int64, fits bool) {
	digits := column.Shortest(v.Bytes[i])
	n = int64(int8(digits[0]))
	for _, b := range digits[1:] {
		n = n<<8 | int64(b)
	}
	return n, len(digits) <= 8
}

// toInts takes the conversion of one value that is not null.
func toInts(want *column.Type, convert func(stored *column.Vector, i int) (n int64, fits bool)) converter {
	return func(stored *column.Vector, b batch) (*column.Vector, error) {
		stored.LookUp()
		converted := &column.Vector{Nulls: stored.Nulls, Ints: make([]int64, b.rows)}
		for i := range b.rows {
			if stored.IsNull(i) {
				continue
			}
			n, fits := convert(stored, i)
			if !fits {
				return nil, fault.New(fault.Corrupt, "a value of column %q is out of its type's range", want.Name)
			}
			converted.Ints[i] = n
		}
		return converted, nil
	}
}

func parseUUIDs(want *column.Type) converter {
	return func(stored *column.Vector, b batch) (*column.Vector, error) {
		converted := &column.Vector{Nulls: stored.Nulls, Bytes: make([][]byte, b.rows)}
		for i, text := range stored.LookUp().Bytes[:b.rows] {
			v := column.Decode(want, text)
			converted.Bytes[i] = v.Bytes
			if !v.Present && !stored.IsNull(i) {
				return nil, fault.New(fault.Corrupt, "a value of column %q is not a UUID", want.Name)
			}
		}
		return converted, nil
	}
}
