package datafile

import (
	"slices"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/column"
)

// Stored returns a table's type without the fields of type unknown, which no file holds.
func Stored(t *column.Type) *column.Type {
	if !t.Kind.IsNested() {
		return t
	}
	stored := *t
	stored.Children = nil
	for _, child := range t.Children {
		if child.Kind != column.Null || t.Kind != column.Struct {
			stored.Children = append(stored.Children, Stored(child))
		}
	}
	return &stored
}

// A Splitter sorts rows by partition. It is for one goroutine.
type Splitter struct {
	fields []splitField
	key    []byte
	// numbers has each partition's place in rows, by its key.
	numbers map[string]int
	keys    []string
	rows    [][]int32
}

type splitField struct {
	partitioner
	// way leads through structs to the source column.
	way  []int
	kind column.Kind
}

// NewSplitter returns a splitter for rows of the type Stored(l.Row).
func (l *Layout) NewSplitter() *Splitter {
	s := &Splitter{numbers: map[string]int{}}
	for i := range l.Partition {
		field := splitField{partitioner: partitioner{PartitionField: &l.Partition[i]}}
		if field.way, field.kind = wayTo(Stored(l.Row), field.source.ID); field.way != nil && !field.isVoid() {
			s.fields = append(s.fields, field)
		}
	}
	return s
}

func wayTo(t *column.Type, id int) ([]int, column.Kind) {
	for i, child := range t.Children {
		if child.ID == id {
			return []int{i}, child.Kind
		} else if way, kind := wayTo(child, id); way != nil && child.Kind == column.Struct {
			return append([]int{i}, way...), kind
		}
	}
	return nil, column.Null
}

// Split passes use the rows of each partition in a batch. Keys are equal only for the same partition.
func (s *Splitter) Split(root *column.Vector, count int, use func(key string, rows []int32) error) error {
	var touched []int
	for row := range count {
		s.key = s.key[:0]
		for i := range s.fields {
			s.key = s.fields[i].appendKey(s.key, root, row)
		}
		number, known := s.numbers[string(s.key)]
		if !known {
			number = len(s.keys)
			s.keys, s.rows = append(s.keys, string(s.key)), append(s.rows, nil)
			s.numbers[s.keys[number]] = number
		}
		if len(s.rows[number]) == 0 {
			touched = append(touched, number)
		}
		s.rows[number] = append(s.rows[number], int32(row))
	}
	for _, number := range touched {
		rows := s.rows[number]
		if s.rows[number] = rows[:0]; cap(rows) > 2*len(rows)+64 { // or each partition could keep room for a whole batch
			s.rows[number] = nil
		}
		if err := use(s.keys[number], slices.Clip(rows)); err != nil {
			return err
		}
	}
	return nil
}

func (f *splitField) appendKey(key []byte, v *column.Vector, row int) []byte {
	for _, child := range f.way {
		if v = v.Children[child]; v.IsNull(row) {
			return append(key, 0)
		}
	}
	result := valueAt(f.kind, v, row)
	if f.transform != (iceberg.IdentityTransform{}) {
		literal, _ := f.apply(result)
		result = valueOf(literal)
	}
	return result.appendKey(append(key, 1))
}
