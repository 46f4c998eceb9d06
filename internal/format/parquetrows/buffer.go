package parquetrows

import (
	"encoding/binary"
	"errors"
	"math"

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

// Add copies the given rows of a batch that has the schema's type. After an error the buffer is of no use.
func (b *Buffer) Add(root *column.Vector, rows []int32) error {
	for i, leaf := range b.schema.leaves {
		s := shredder{leafPlan: leaf, levels: b.parts[2*i], values: b.parts[2*i+1]}
		b.Size -= len(s.levels) + len(s.values)
		if v := root.Children[leaf.path[0].child]; len(leaf.path) == 1 && len(v.Nulls) == 0 {
			s.addFlat(v, rows)
		} else {
			for _, row := range rows {
				s.walk(leaf.path, root, int(row), 0, 0)
			}
		}
		if s.err != nil {
			return s.err
		}
		b.parts[2*i], b.parts[2*i+1] = s.levels, s.values
		b.Size += len(s.levels) + len(s.values)
	}
	b.Rows += len(rows)
	return nil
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

// Values passes visit the values of a column outside lists and maps, without its nulls, in batches that share b's memory.
// A variant gives only its value, without the metadata. wanted chooses the columns by their ids.
func (b *Buffer) Values(wanted func(id int) bool, visit func(id int, values *column.Vector, count int)) {
	var batch column.Vector
	for i, leaf := range b.schema.leaves {
		if leaf.repetition > 0 || leaf.isMetadata || !wanted(leaf.id) {
			continue
		}
		for values := b.parts[2*i+1]; len(values) > 0; {
			batch.Reset()
			count := 0
			for ; len(values) > 0 && count < entriesPerWrite; count++ {
				var data []byte
				data, values = leaf.cutValue(values)
				leaf.decode(&batch, data)
			}
			visit(leaf.id, &batch, count)
		}
	}
}

// cutValue undoes addValue.
func (p *leafPlan) cutValue(values []byte) (first, rest []byte) {
	if p.size > 0 {
		return values[:p.size], values[p.size:]
	}
	length, skipped := binary.Uvarint(values)
	return values[skipped:][:length], values[skipped:][length:]
}

func (p *leafPlan) decode(v *column.Vector, data []byte) {
	switch {
	case p.kind == column.Float:
		v.Floats = append(v.Floats, float64(math.Float32frombits(binary.LittleEndian.Uint32(data))))
	case p.kind == column.Double:
		v.Floats = append(v.Floats, math.Float64frombits(binary.LittleEndian.Uint64(data)))
	case !p.kind.InInts():
		v.Bytes = append(v.Bytes, data)
	case p.size == 8:
		v.Ints = append(v.Ints, int64(binary.LittleEndian.Uint64(data)))
	case p.size == 4:
		v.Ints = append(v.Ints, int64(int32(binary.LittleEndian.Uint32(data))))
	default:
		v.Ints = append(v.Ints, int64(data[0]))
	}
}

// A shredder adds the entries of one leaf. An entry has a byte for each level whose highest is not 0.
type shredder struct {
	*leafPlan
	levels, values []byte
	err            error
}

var errRequired = errors.New("a required column has a null")

// addFlat is walk for the usual case: a column that is not nested, in a batch without nulls.
func (s *shredder) addFlat(v *column.Vector, rows []int32) {
	for _, row := range rows {
		if s.definition > 0 {
			s.levels = append(s.levels, s.definition)
		}
		s.addValue(v, int(row))
	}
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
		s.addValue(v, i)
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

// addValue appends a number of the leaf's size, little-endian but for a decimal, or bytes after their length.
func (s *shredder) addValue(v *column.Vector, i int) {
	var data []byte
	switch kind := s.kind; {
	case kind.InInts():
		s.values = variant.AppendNumber(s.values, uint64(v.Ints[i]), s.size)
		return
	case kind == column.Float:
		s.values = binary.LittleEndian.AppendUint32(s.values, math.Float32bits(float32(v.Floats[i])))
		return
	case kind == column.Double:
		s.values = binary.LittleEndian.AppendUint64(s.values, math.Float64bits(v.Floats[i]))
		return
	case kind == column.Decimal:
		var err error
		if s.values, err = appendDecimal(s.values, v.Bytes[i], s.size); err != nil {
			s.err = err
		}
		return
	case kind == column.Variant && s.isMetadata:
		data, _ = variant.Split(v.Bytes[i])
	case kind == column.Variant:
		_, data = variant.Split(v.Bytes[i])
	default:
		data = v.Bytes[i]
	}
	if s.size == 0 {
		s.values = binary.AppendUvarint(s.values, uint64(len(data)))
	} else if len(data) != s.size {
		s.err = errors.New("a value of a fixed size has another")
	}
	if len(s.values)+len(data) > maxMemory { // a dictionary's value can repeat without end
		s.err = errMemory
		return
	}
	s.values = append(s.values, data...)
}
