package column

import (
	"cmp"
	"slices"

	"icefs/internal/base/task"
)

// A Reader is the Read of a Group.
type Reader = func(want *Type, visit func(rows int, root *Vector) error) error

// At most batchesAhead copies wait to be visited. A batch over either of the other limits is not copied.
const batchesAhead, maxCopiedValues, maxCopiedBytes = 4, 1 << 19, 8 << 20

// Overlap returns a Reader that decodes the next batches while another goroutine visits copies of the earlier ones,
// so that one large group keeps two cores busy. The visits, their order and the error are those of read.
// The first valuesAlone values are visited directly, which spares short groups the copies.
func Overlap(read Reader, valuesAlone int) Reader {
	return func(want *Type, visit func(int, *Vector) error) error {
		var copies [batchesAhead]batchCopy
		var last *outcome
		started, seen := 0, 0
		defer func() { _ = last.wait() }() // even after a panic, no visit outlasts the call
		readErr := read(want, func(rows int, root *Vector) error {
			values, next := root.valueCount(), &copies[started%batchesAhead]
			seen += values
			if err := next.visited.wait(); err != nil {
				return err
			}
			if seen <= valuesAlone || values > maxCopiedValues || !next.take(root) {
				if err := last.wait(); err != nil {
					return err
				}
				return visit(rows, root)
			}
			last = last.then(func() error { return visit(rows, &next.root) })
			next.visited = last
			started++
			return nil
		})
		return cmp.Or(last.wait(), readErr)
	}
}

// An outcome is that of some steps that run in turn until one fails. A nil one has no steps.
type outcome struct {
	done chan struct{}
	err  error
}

func (o *outcome) wait() error {
	if o == nil {
		return nil
	}
	<-o.done
	return o.err
}

func (o *outcome) then(step func() error) *outcome {
	next := &outcome{done: make(chan struct{})}
	go func() {
		defer close(next.done)
		next.err = o.wait()
		if next.err == nil {
			next.err = task.Guard(step)
		}
	}()
	return next
}

type batchCopy struct {
	root Vector
	// bytes has what root points to.
	bytes   []byte
	visited *outcome
}

// take reports false if a batch has too many bytes, as when a dictionary repeats a long value.
func (c *batchCopy) take(root *Vector) bool {
	size := root.byteCount()
	if size > maxCopiedBytes {
		return false
	}
	c.bytes = root.copyTo(&c.root, slices.Grow(c.bytes[:0], size))
	return true
}

func (v *Vector) valueCount() int {
	count := max(len(v.Nulls), len(v.Ints), len(v.Floats), len(v.Bytes), len(v.Offsets))
	for _, child := range v.Children {
		count += child.valueCount()
	}
	return count
}

func (v *Vector) byteCount() (count int) {
	for _, value := range v.Bytes {
		count += len(value)
	}
	for _, child := range v.Children {
		count += child.byteCount()
	}
	return count
}

// copyTo appends the values' bytes to room, which must have the capacity.
func (v *Vector) copyTo(to *Vector, room []byte) []byte {
	to.Nulls, to.Offsets = append(to.Nulls[:0], v.Nulls...), append(to.Offsets[:0], v.Offsets...)
	to.Ints, to.Floats = append(to.Ints[:0], v.Ints...), append(to.Floats[:0], v.Floats...)
	values := slices.Grow(to.Bytes[:0], len(v.Bytes))[:len(v.Bytes)]
	for i, value := range v.Bytes {
		start := len(room)
		room = append(room, value...)
		values[i] = room[start:len(room):len(room)]
	}
	to.Bytes = values
	for i, child := range v.Children {
		if i == len(to.Children) {
			to.Children = append(to.Children, new(Vector))
		}
		room = child.copyTo(to.Children[i], room)
	}
	return room
}
