package datafile

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"icefs/internal/format/column"
)

var allRows atomic.Pointer[[]int32]

// AllRows returns the positions of every row in a batch. They must not be changed.
func AllRows(count int) []int32 {
	if known := allRows.Load(); known != nil && len(*known) >= count {
		return (*known)[:count:count]
	}
	rows := make([]int32, count)
	for i := range rows {
		rows[i] = int32(i)
	}
	allRows.Store(&rows)
	return rows
}

// A partitionKey has, for each of a spec's fields, 0 for null, or else one more than the length of its binary form, and that.
type partitionKey string

func (k partitionKey) values() (values [][]byte) {
	for rest := []byte(k); len(rest) > 0; {
		length, skipped := binary.Uvarint(rest)
		rest = rest[skipped:]
		var value []byte
		if length > 0 {
			value, rest = rest[:length-1], rest[length-1:]
		}
		values = append(values, value)
	}
	return values
}

// A splitter sorts rows by partition. It is for one goroutine.
type splitter struct {
	fields []splitField
	key    []byte
	// numbers has each partition's place in keys and rows.
	numbers map[partitionKey]int
	keys    []partitionKey
	rows    [][]int32
}

type splitField struct {
	source
	result *column.Type
	// last is a key for the value in the row before, and lastResult its part of the partition's. They save transforming it again.
	last, lastResult, scratch []byte
}

func (l *Layout) newSplitter() *splitter {
	s := &splitter{numbers: map[partitionKey]int{}}
	for i, from := range l.sources {
		s.fields = append(s.fields, splitField{source: from, result: l.Partition[i].Type})
	}
	return s
}

// split passes use those of the given rows that lie in each partition.
func (s *splitter) split(root *column.Vector, rows []int32, use func(partitionKey, []int32) error) error {
	if len(s.fields) == 0 && len(rows) > 0 {
		return use("", rows)
	}
	var touched []int
	number := -1
	for _, row := range rows {
		hasChanged := number < 0
		for i := range s.fields {
			hasChanged = s.fields[i].moveTo(root, int(row)) || hasChanged
		}
		if hasChanged {
			number = s.currentNumber()
		}
		if len(s.rows[number]) == 0 {
			touched = append(touched, number)
		}
		s.rows[number] = append(s.rows[number], row)
	}
	for _, number := range touched {
		rows := s.rows[number]
		s.rows[number] = rows[:0]
		if cap(rows) > 2*len(rows)+64 { // or each partition could keep room for a whole batch
			s.rows[number] = nil
		}
		if err := use(s.keys[number], slices.Clip(rows)); err != nil {
			return err
		}
	}
	return nil
}

func (s *splitter) currentNumber() int {
	s.key = s.key[:0]
	for i := range s.fields {
		s.key = append(s.key, s.fields[i].lastResult...)
	}
	number, known := s.numbers[partitionKey(s.key)]
	if !known {
		number = len(s.keys)
		s.keys = append(s.keys, partitionKey(s.key))
		s.rows = append(s.rows, nil)
		s.numbers[s.keys[number]] = number
	}
	return number
}

// moveTo reports whether a row has another value than the one before.
func (f *splitField) moveTo(root *column.Vector, row int) bool {
	value := f.valueIn(root, row)
	f.scratch = value.AppendKey(f.scratch[:0], f.Type.Kind)
	if string(f.scratch) == string(f.last) {
		return false
	}
	f.last, f.scratch = f.scratch, f.last
	if data := column.Encode(f.result, f.transform.Apply(f.Type, value)); data == nil {
		f.lastResult = append(f.lastResult[:0], 0)
	} else {
		f.lastResult = append(binary.AppendUvarint(f.lastResult[:0], uint64(len(data))+1), data...)
	}
	return true
}

func (s *source) valueIn(v *column.Vector, row int) column.Value {
	if s.way == nil {
		return column.Value{}
	}
	for _, child := range s.way {
		v = v.Children[child]
		if v.IsNull(row) {
			return column.Value{}
		}
	}
	return column.ValueAt(s.Type.Kind, v, row)
}
