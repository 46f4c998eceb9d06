package parquetrows

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/parquet"
)

// Limits on what a file may claim. Java's pages hold about 1 MB.
const (
	maxPageHeader    = 16 << 20
	maxPage          = 256 << 20
	maxVariantFields = 1 << 20 // of an object that is only partly shredded
	maxMemory        = 1 << 30 // for the pages and the batch in hand
)

var errUnsupported = errors.New("icefs cannot decode Parquet's")

// unsupported is for what another reader may understand, so it does not call the file damaged.
func unsupported(format string, args ...any) error {
	return fault.New(fault.Unreadable, "%w %s: open the decrypted file with another program", errUnsupported, fmt.Sprintf(format, args...))
}

// guard runs code that calls arrow-go, and reports its errors and panics as
// corruption. It keeps only their text, so that none can pass for io.EOF.
func guard(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = parquet.Corrupt("%.300q", fmt.Sprint(cause))
		}
	}()
	if err = run(); err != nil && fault.Of(err) != fault.Corrupt {
		return parquet.Corrupt("%.300q", err.Error())
	}
	return err
}

var errMemory = errors.New("its pages and rows need over 1 GiB of memory at once, which is the limit")

// A budget is an allocator that panics past maxMemory, since the interface has no other way to refuse.
type budget struct {
	held  atomic.Int64 // arrow-go frees some buffers from finalizers
	taken int64        // ever
	// meter has heard of peak bytes.
	meter bound.Meter
	peak  int64
}

func (b *budget) charge(size int) {
	if size < 0 || size > maxMemory || b.held.Add(int64(size)) > maxMemory {
		panic(errMemory)
	}
	b.taken += int64(size)
	if held := b.held.Load(); held > b.peak {
		b.meter.Take(int(held - b.peak))
		b.peak = held
	}
}

func (b *budget) Allocate(size int) []byte {
	b.charge(size)
	return memory.NewGoAllocator().Allocate(size)
}

func (b *budget) Reallocate(size int, old []byte) []byte {
	grown := b.Allocate(size)
	copy(grown, old)
	b.Free(old)
	return grown
}

func (b *budget) Free(old []byte) { b.held.Add(-int64(len(old))) }
