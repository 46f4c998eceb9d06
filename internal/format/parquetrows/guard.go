package parquetrows

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
)

// Limits on what a file may claim. Java's pages hold about 1 MB.
const (
	maxFooter        = 256 << 20
	maxProperties    = 1 << 16
	maxSchemaNodes   = 1 << 16
	maxSchemaDepth   = 64
	maxPathBytes     = 32 << 20 // of all the columns' dotted names together
	maxFixedSize     = 16 << 20
	maxPageHeader    = 16 << 20
	maxPage          = 256 << 20
	maxVariantFields = 1 << 20 // of an object that is only partly shredded
	maxMemory        = 1 << 30 // for the pages and the batch in hand
)

func corrupt(format string, args ...any) error {
	return fault.New(fault.Corrupt, "malformed Parquet: "+format, args...)
}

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
			err = corrupt("%.300q", fmt.Sprint(cause))
		}
	}()
	if err = run(); err != nil && fault.Of(err) != fault.Corrupt {
		return corrupt("%.300q", err.Error())
	}
	return err
}

// readAt fills p from a range that lies within the size that the caller gave.
func readAt(src io.ReaderAt, p []byte, offset int64) error {
	n, err := src.ReadAt(p, offset)
	if (err == nil || err == io.EOF) && n < len(p) {
		return fault.New(fault.Truncated, "the Parquet file ends at byte %d, before its stated size", offset+int64(n))
	}
	if err == io.EOF {
		return nil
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
