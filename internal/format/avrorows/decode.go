package avrorows

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/format/variant"
)

// A batch ends at either of the first two. A null struct takes one byte and a slot in each of its fields, so slots need a limit.
const (
	batchRows  = 4096
	batchSlots = 1 << 18
	maxSlots   = 1 << 25
)

var (
	kinds = map[avrofile.Kind]column.Kind{
		avrofile.Boolean: column.Boolean, avrofile.Int: column.Int, avrofile.Long: column.Long, avrofile.Float: column.Float, avrofile.Double: column.Double,
		avrofile.String: column.String, avrofile.Enum: column.String, avrofile.Bytes: column.Binary, avrofile.Fixed: column.Binary,
		avrofile.Union: column.Binary, // of several types, which Iceberg lacks: reading a value fails
	}
)

func setPrimitive(c *column.Type, t *avrofile.Type) {
	c.Kind = kinds[t.Kind]
	logical, _, _ := strings.Cut(strings.TrimPrefix(t.Logical, "local-"), "-")
	unit := spell.AvroUnit(t.Logical)
	switch isNumber := c.Kind == column.Int || c.Kind == column.Long; {
	case isNumber && logical == "date":
		c.Kind = column.Date
	case isNumber && logical == "time" && unit != 0:
		c.Kind = column.Time
		c.Unit = unit
	case isNumber && logical == "timestamp" && unit != 0: // Iceberg takes no mark for no zone
		c.Kind = column.Timestamp
		c.Unit = unit
		c.Zoned = t.AdjustToUTC != nil && *t.AdjustToUTC
	case c.Kind == column.Binary && logical == "decimal":
		c.Kind = column.Decimal
		c.Precision, c.Scale = t.Precision, t.Scale
	case c.Kind == column.Binary && logical == "uuid":
		c.Kind = column.UUID
	default:
		c.Size = t.Size
	}
}

// A filler appends one field's values to its vector.
type filler struct {
	*field
	present  *avrofile.Type // the branch that is not null
	vector   *column.Vector
	children []*filler // by their position in the file; nil for one that is not wanted
	length   int
	batch    *batch
}

// A batch is what the fillers of one block share.
type batch struct {
	fillers  []*filler
	slots    int
	variants []byte
}

func (b *batch) newFiller(f *field, want *column.Type) *filler {
	fl := &filler{field: f, present: f.stored.NonNull(), vector: new(column.Vector), children: make([]*filler, len(f.children)), batch: b}
	b.fillers = append(b.fillers, fl)
	if f.Kind == column.List || f.Kind == column.Map {
		fl.vector.Offsets = []int32{0}
	}
	for _, child := range want.Children {
		if fl.children[child.Position] == nil {
			fl.children[child.Position] = b.newFiller(f.children[child.Position], child)
		}
		fl.vector.Children = append(fl.vector.Children, fl.children[child.Position].vector)
	}
	return fl
}

func (b *batch) reset() {
	b.slots = 0
	b.variants = b.variants[:0]
	for _, f := range b.fillers {
		f.length = 0
		v := f.vector
		v.Nulls, v.Ints, v.Floats, v.Bytes = v.Nulls[:0], v.Ints[:0], v.Floats[:0], v.Bytes[:0]
		v.Offsets = v.Offsets[:min(len(v.Offsets), 1)]
	}
}

func readBlock(d *avrofile.Decoder, records int64, root *field, want *column.Type, visit func(int, *column.Vector) error) error {
	var b batch
	row := b.newFiller(root, want)
	for ; records > 0; b.reset() {
		records -= int64(row.readRows(d, min(records, batchRows)))
		if d.Err() != nil || records == 0 && d.End() != nil {
			break
		}
		if err := visit(row.length, row.vector); err != nil {
			return err
		}
	}
	return d.End()
}

// readRows fills a batch with at most so many rows, and returns how many it read whole.
func (f *filler) readRows(d *avrofile.Decoder, most int64) (rows int) {
	for int64(rows) < most && f.batch.slots < batchSlots {
		f.read(d)
		if d.Err() != nil {
			break
		}
		rows++
	}
	return rows
}

func (f *filler) read(d *avrofile.Decoder) {
	t := f.stored
	if t.Kind == avrofile.Union {
		t = d.Branch(t)
	}
	switch {
	case f.batch.slots > maxSlots:
		d.Refuse("a record has over %d values, which is the limit", maxSlots)
		return
	case t.Kind == avrofile.Null:
		f.addNull()
		return
	case t != f.present && f.Declared != column.Union:
		d.Fail("the column %.80q has several types, which Iceberg does not allow", f.Name)
		return
	}
	f.length++
	f.batch.slots++
	v := f.vector
	if len(v.Nulls) > 0 {
		v.Nulls = append(v.Nulls, false)
	}
	if t != f.present {
		f.readBranch(d, t)
		return
	}
	switch t.Kind {
	case avrofile.Boolean:
		var value int64
		if data := d.Fixed(1); len(data) == 1 && data[0] != 0 {
			value = 1
		}
		v.Ints = append(v.Ints, value)
	case avrofile.Int, avrofile.Long:
		v.Ints = append(v.Ints, d.Long())
	case avrofile.Float:
		if data := d.Fixed(4); data != nil {
			v.Floats = append(v.Floats, float64(math.Float32frombits(binary.LittleEndian.Uint32(data))))
		}
	case avrofile.Double:
		if data := d.Fixed(8); data != nil {
			v.Floats = append(v.Floats, math.Float64frombits(binary.LittleEndian.Uint64(data)))
		}
	case avrofile.Bytes, avrofile.String:
		v.Bytes = append(v.Bytes, d.Bytes())
	case avrofile.Fixed:
		v.Bytes = append(v.Bytes, d.Fixed(int64(t.Size)))
	case avrofile.Enum:
		if index := d.Long(); index >= 0 && index < int64(len(t.Symbols)) {
			v.Bytes = append(v.Bytes, []byte(t.Symbols[index]))
			f.batch.slots += len(t.Symbols[index]) / 32
		} else {
			d.Fail("an enum has no symbol %d", index)
		}
	case avrofile.Record:
		if f.Kind == column.Variant {
			f.readVariant(d)
		} else {
			f.readChildren(d)
		}
	default:
		items := v.Offsets[len(v.Offsets)-1]
		d.Items(t, func() {
			f.readChildren(d)
			items++
		})
		v.Offsets = append(v.Offsets, items)
	}
}

func (f *filler) readChildren(d *avrofile.Decoder) {
	for i, child := range f.children {
		if child == nil {
			d.Skip(f.field.children[i].stored)
		} else {
			child.read(d)
		}
	}
}

// readBranch fills the field of a union that has the type t, and makes the others null.
func (f *filler) readBranch(d *avrofile.Decoder, t *avrofile.Type) {
	chosen := slices.Index(f.present.Branches, t)
	if chosen < 0 {
		d.Fail("a union holds a union")
	}
	for i, child := range f.children {
		if i == chosen {
			child.read(d)
		} else {
			child.addNull()
		}
	}
}

func (f *filler) readVariant(d *avrofile.Decoder) {
	metadata, value := d.Bytes(), d.Bytes()
	if f.present.Fields[0].Name == "value" {
		metadata, value = value, metadata
	}
	keys, err := variant.ParseMetadata(metadata)
	if err != nil {
		d.Fail("%v", err)
	}
	start := len(f.batch.variants)
	f.batch.variants = append(keys.Append(f.batch.variants), value...)
	f.vector.Bytes = append(f.vector.Bytes, f.batch.variants[start:])
}

// addNull makes the fields of a null struct null too.
func (f *filler) addNull() {
	v := f.vector
	v.Nulls = append(append(v.Nulls, make([]bool, f.length-len(v.Nulls))...), true)
	f.length++
	f.batch.slots++
	switch kind := f.Kind; {
	case kind.InInts():
		v.Ints = append(v.Ints, 0)
	case kind.InFloats():
		v.Floats = append(v.Floats, 0)
	case kind.InBytes():
		v.Bytes = append(v.Bytes, nil)
	case kind == column.Struct:
		for _, child := range f.children {
			if child != nil {
				child.addNull()
			}
		}
	case kind != column.Null:
		v.Offsets = append(v.Offsets, v.Offsets[len(v.Offsets)-1])
	}
}
