package verify

import (
	"cmp"
	"context"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/table/envelope"
)

// The sizes of ranges: small enough for the processor's cache on a disk, and large enough to be worth a request on a network.
// Tests lower them, to split small files.
var localRange, remoteRange int64 = 1 << 20, 8 << 20

// remoteReaders is how many remote ranges are fetched at once, if there are fewer cores.
const remoteReaders = 8

func rangeSize(f *envelope.File) int64 {
	if f.Stored.Remote() {
		return remoteRange
	}
	return localRange
}

// A blockRange is plaintext that holds whole blocks.
type blockRange struct{ start, end int64 }

type rangeResult struct {
	blocks, failed int
	// damage is the error of the first block that failed.
	damage error
}

// admit waits until another range of a large file may be held in memory.
func (r *verifier) admit(f *envelope.File) (release func()) {
	if f.Size() <= localRange {
		return func() {}
	}
	r.readers <- struct{}{}
	return func() { <-r.readers }
}

// readRanges reads all of a file in parallel, and calls use for each range in order.
// It stops at use's first error, and at a failure that is not corruption.
func (r *verifier) readRanges(ctx context.Context, v *verdict, f *envelope.File, use func(rangeResult) error) error {
	read := func(s blockRange) (rangeResult, error) {
		defer r.admit(f)()
		if ctx.Err() != nil {
			return rangeResult{}, ctx.Err()
		}
		return r.readRange(f, s)
	}
	finish := func(s blockRange, result rangeResult, err error) error {
		if done := min(s.end, v.File.Size); done > v.advanced {
			r.Advance(done - v.advanced)
			v.advanced = done
		}
		return cmp.Or(use(result), err)
	}
	if whole := (blockRange{0, f.Size()}); whole.end <= rangeSize(f) {
		result, err := read(whole)
		return finish(whole, result, err)
	}
	var cutErr error
	ranges := func(yield func(blockRange) bool) {
		for s := (blockRange{}); s.end < f.Size(); {
			_, s.end, cutErr = f.Block(s.end)
			if cutErr != nil {
				return
			}
			if s.end-s.start >= rangeSize(f) || s.end == f.Size() {
				if !yield(s) {
					return
				}
				s.start = s.end
			}
		}
	}
	err := task.Ordered(ranges, 2*cap(r.readers), read, finish)
	return cmp.Or(err, cutErr)
}

func (r *verifier) readRange(f *envelope.File, s blockRange) (result rangeResult, err error) {
	buffer, _ := r.buffers.Get().(*[]byte)
	if size := s.end - s.start; buffer == nil || int64(cap(*buffer)) < size {
		buffer = new(make([]byte, size))
	}
	defer r.buffers.Put(buffer)
	// A read stops at the first block that fails, so the next one starts behind that.
	for at := s.start; at < s.end; {
		n, damage := f.ReadAt((*buffer)[:s.end-at], at)
		if damage != nil && fault.Of(damage) != fault.Corrupt {
			return result, damage
		}
		good := at + int64(n)
		for ; at < s.end && at <= good; result.blocks++ {
			_, at, err = f.Block(at)
			if err != nil {
				return result, err
			}
		}
		if damage != nil {
			result.damage, result.failed = cmp.Or(result.damage, damage), result.failed+1
		}
	}
	return result, nil
}
