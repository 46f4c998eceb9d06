package parquetrows

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/variant"
)

// A Buffer gathers rows for a Writer. It holds them as bytes, without pointers, so that they can be set aside.
type Buffer struct {
	schema *Schema
	// parts has two for each leaf: its entries' levels, and its values. The parts of two buffers can be joined.
	parts [][]byte
	Rows  int
	Size  int
}

// NewBuffer returns an empty buffer.
func (s *Schema) NewBuffer() *Buffer {
	return &Buffer{schema: s, parts: make([][]byte, 2*len(s.leaves))}
}

// Add copies the given rows of a batch that has the schema's type. If it fails, it adds none.
func (b *Buffer) Add(root *column.Vector, rows []int32) error {
	for i, leaf := range b.schema.leaves {
		s := shredder{leafPlan: leaf, levels: b.parts[2*i], values: b.parts[2*i+1]}
		if v := root.Children[leaf.path[0].child]; len(leaf.path) == 1 && len(v.Nulls) == 0 && leaf.kind != column.Null {
			s.addFlat(v, rows)
		} else {
			for _, row := range rows {
				s.walk(leaf.path, root, int(row), 0, 0)
			}
		}
		if s.err != nil {
			b.Truncate(b.Rows)
			return fmt.Errorf("the column %.200q: %w", b.schema.stored.Column(i).Path(), s.err)
		}
		b.Size += len(s.levels) + len(s.values) - len(b.parts[2*i]) - len(b.parts[2*i+1])
		b.parts[2*i], b.parts[2*i+1] = s.levels, s.values
	}
	b.Rows += len(rows)
	return nil
}

// Truncate keeps the first rows, and the memory of the others.
func (b *Buffer) Truncate(rows int) {
	b.Rows, b.Size = rows, 0
	for i, leaf := range b.schema.leaves {
		kept := leaf.leadingRows(b.parts[2*i], b.parts[2*i+1], rows, math.MaxInt)
		b.parts[2*i], b.parts[2*i+1] = kept.levels, kept.values
		b.Size += len(kept.levels) + len(kept.values)
	}
}

// Append copies the rows of another buffer of the same schema.
func (b *Buffer) Append(other *Buffer) {
	for i, part := range other.parts {
		b.parts[i] = append(withRoom(b.parts[i], len(part)), part...)
	}
	b.Rows += other.Rows
	b.Size += other.Size
}

// withRoom doubles a slice that lacks it. append grows a large one by a quarter, which allocates five times its final size.
func withRoom(data []byte, room int) []byte {
	if cap(data)-len(data) >= room {
		return data
	}
	return slices.Grow(data, max(room, len(data)))
}

// Pack returns the rows as bytes, for Schema.Unpack.
func (b *Buffer) Pack() []byte {
	packed := binary.AppendUvarint(make([]byte, 0, b.Size+4*len(b.parts)+binary.MaxVarintLen64), uint64(b.Rows))
	for _, part := range b.parts {
		packed = append(binary.AppendUvarint(packed, uint64(len(part))), part...)
	}
	return packed
}

// Unpack undoes Pack, whose bytes it trusts and shares.
func (s *Schema) Unpack(packed []byte) *Buffer {
	next := func() int {
		n, size := binary.Uvarint(packed)
		packed = packed[size:]
		return int(n)
	}
	b := s.NewBuffer()
	b.Rows = next()
	for i := range b.parts {
		size := next()
		b.parts[i], packed, b.Size = packed[:size:size], packed[size:], b.Size+size
	}
	return b
}

// Values passes visit the values of a column outside lists and maps, without its nulls, in batches that are valid until it returns.
// A variant gives only its value, without the metadata. wanted chooses the columns by their ids.
func (b *Buffer) Values(wanted func(id int) bool, visit func(id int, values *column.Vector, count int)) {
	var batch valueBatch
	for i, leaf := range b.schema.leaves {
		if leaf.repetition > 0 || leaf.isMetadata || !wanted(leaf.id) {
			continue
		}
		for values := b.parts[2*i+1]; len(values) > 0; {
			var count int
			count, values = batch.decode(leaf, values)
			visit(leaf.id, &batch.Vector, count)
		}
	}
}

// lengthBytes come before a value whose size varies.
const lengthBytes = 4

// firstSize returns how many bytes the first of some values takes.
func (p *leafPlan) firstSize(values []byte) int {
	if p.size > 0 {
		return p.size
	}
	return lengthBytes + int(binary.LittleEndian.Uint32(values))
}

// levelBytes returns how many an entry has.
func (p *leafPlan) levelBytes() int { return int(min(p.definition, 1) + min(p.repetition, 1)) }

// A valueBatch undoes addValues.
type valueBatch struct {
	column.Vector
	// digits has the decimals that are stored as numbers.
	digits []byte
}

func (v *valueBatch) decode(p *leafPlan, values []byte) (count int, rest []byte) {
	const most = 4096
	v.Reset()
	if p.size == 0 {
		for len(values) > 0 && len(v.Bytes) < most {
			size := p.firstSize(values)
			v.Bytes = append(v.Bytes, values[lengthBytes:size])
			values = values[size:]
		}
		return len(v.Bytes), values
	}
	count = min(len(values)/p.size, most)
	v.digits = v.digits[:0]
	for i := range count {
		switch data := values[i*p.size:][:p.size]; {
		case p.isFixedBytes:
			v.Bytes = append(v.Bytes, data)
		case p.kind.InFloats():
			v.Floats = append(v.Floats, storedFloat(data))
		case p.kind == column.Decimal:
			v.digits = binary.BigEndian.AppendUint64(v.digits, uint64(storedInt(data)))
			v.Bytes = append(v.Bytes, v.digits[8*i:])
		default:
			v.Ints = append(v.Ints, storedInt(data))
		}
	}
	return count, values[count*p.size:]
}

func storedInt(data []byte) int64 {
	switch len(data) {
	case 8:
		return int64(binary.LittleEndian.Uint64(data))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(data)))
	}
	return int64(data[0])
}

func storedFloat(data []byte) float64 {
	if len(data) == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(data))
}

// A shredder adds the entries of one leaf. An entry has a byte for each level whose highest is not 0.
type shredder struct {
	*leafPlan
	levels, values []byte
	err            error
}

var (
	errRequired  = fault.New(fault.Corrupt, "it is required, and has a null")
	errWideInt   = fault.New(fault.Corrupt, "a value does not fit in 32 bits")
	errNoVariant = fault.New(fault.Corrupt, "a variant is malformed")
	errOtherSize = fault.New(fault.Corrupt, "a value of a fixed size has another")
)

// addFlat is walk for the usual case: a column that is not nested, in a batch without nulls.
func (s *shredder) addFlat(v *column.Vector, rows []int32) {
	if s.definition > 0 {
		s.levels = append(s.levels, bytes.Repeat([]byte{s.definition}, len(rows))...)
	}
	s.addValues(v, rows)
}

func (s *shredder) addLevels(definition, repetition byte) {
	if s.definition > 0 {
		s.levels = append(s.levels, definition)
	}
	if s.repetition > 0 {
		s.levels = append(s.levels, repetition)
	}
}

// walk follows a path down from value i of parent, which is not null.
func (s *shredder) walk(path []step, parent *column.Vector, i int, definition, repetition byte) {
	step, v := path[0], parent.Children[path[0].child]
	if v.IsNull(i) || s.kind == column.Null && len(path) == 1 {
		if step.required {
			s.err = errRequired
		}
		s.addLevels(definition, repetition)
		return
	}
	if !step.required {
		definition++
	}
	switch {
	case len(path) == 1:
		s.addLevels(definition, repetition)
		s.addValues(v, []int32{int32(i)})
	case step.itemRepetition == 0:
		s.walk(path[1:], v, i, definition, repetition)
	default:
		item, end := v.Items(i)
		if item == end {
			s.addLevels(definition, repetition)
		}
		for ; item < end; item, repetition = item+1, step.itemRepetition {
			s.walk(path[1:], v, item, definition+1, repetition)
		}
	}
}

// addValues appends them in Parquet's plain encoding, except that a boolean takes a byte.
func (s *shredder) addValues(v *column.Vector, rows []int32) {
	values, little := withRoom(s.values, min(len(rows)*s.size, batchBytes)), binary.LittleEndian
	switch kind := s.kind; {
	case kind == column.Boolean:
		for _, i := range rows {
			values = append(values, byte(v.Ints[i]))
		}
	case kind.InInts() && s.size == 4:
		for _, i := range rows {
			if v.Ints[i] != int64(int32(v.Ints[i])) { // a file can store a wider type than the table's
				s.err = errWideInt
			}
			values = little.AppendUint32(values, uint32(v.Ints[i]))
		}
	case kind.InInts():
		for _, i := range rows {
			values = little.AppendUint64(values, uint64(v.Ints[i]))
		}
	case kind == column.Float:
		for _, i := range rows {
			values = little.AppendUint32(values, math.Float32bits(float32(v.Floats[i])))
		}
	case kind == column.Double:
		for _, i := range rows {
			values = little.AppendUint64(values, math.Float64bits(v.Floats[i]))
		}
	default:
		for _, i := range rows {
			if s.err == nil {
				values, s.err = s.appendBytes(values, v.Bytes[i])
			}
		}
	}
	s.values = values
}

func (p *leafPlan) appendBytes(values, data []byte) ([]byte, error) {
	switch {
	case p.kind == column.Decimal:
		longer, err := appendDecimal(values, data, p.size)
		if !p.isFixedBytes {
			slices.Reverse(longer[len(values):])
		}
		return longer, err
	case p.kind == column.Variant && p.isMetadata:
		data, _ = variant.Split(data)
	case p.kind == column.Variant:
		_, data = variant.Split(data)
		if len(data) == 0 {
			return values, errNoVariant
		}
	}
	if p.size == 0 {
		values = binary.LittleEndian.AppendUint32(values, uint32(len(data)))
	} else if len(data) != p.size {
		return values, errOtherSize
	}
	if len(values)+len(data) > maxMemory { // a dictionary's value can repeat without end
		return values, errMemory
	}
	return append(withRoom(values, len(data)+lengthBytes), data...), nil
}
