package parquetrows

import (
	"errors"
	"fmt"
	"sync"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/parquet"
)

// Limits on what a file may claim. Java's pages hold about 1 MB.
const (
	maxPageHeader    = 16 << 20
	maxPage          = 256 << 20
	maxDigits        = 76      // of a decimal
	maxVariantFields = 1 << 20 // of an object that is only partly shredded
	maxMemory        = 1 << 30 // for a row group's pages and the batch in hand
)

var errUnsupported = errors.New("icefs cannot decode Parquet's")

// unsupported is for what another reader may understand, so it does not call the file damaged.
func unsupported(format string, args ...any) error {
	return fault.New(fault.Unsupported, "%w %s: open the decrypted file with another program", errUnsupported, fmt.Sprintf(format, args...))
}

// guard reports a panic as corruption. arrow-go panics at some malformed pages.
// Our own code panics at a limit, and that error keeps its status.
func guard(run func() error) (err error) {
	defer func() {
		cause := recover()
		if limit, isError := cause.(error); isError && fault.Of(limit) == fault.Unsupported {
			err = limit
		} else if cause != nil {
			err = parquet.Corrupt("%.300q", fmt.Sprint(cause))
		}
	}()
	return run()
}

var errMemory = fault.New(fault.Unsupported, "its pages and rows need over 1 GiB of memory at once, which is the limit")

// A budget counts the memory that reading a row group holds. It panics past maxMemory, and so is used under guard.
type budget struct {
	mu   sync.Mutex
	held int
	// meter has heard of peak bytes.
	meter bound.Meter
	peak  int
}

func (b *budget) charge(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if size < 0 || size > maxMemory-b.held {
		panic(errMemory)
	}
	b.held += size
	if b.held > b.peak {
		b.meter.Take(b.held - b.peak)
		b.peak = b.held
	}
}

func (b *budget) refund(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held -= size
}

// raise charges for a use of memory that has had *charged bytes, and now needs size.
func (b *budget) raise(charged *int, size int) {
	if size > *charged {
		b.charge(size - *charged)
		*charged = size
	}
}

// Buffers of ordinary size are reused from one page to the next, which saves clearing and collecting them.
var buffers [24]sync.Pool // by the logarithm of their capacity

const smallestBuffer = 10

// take returns size bytes whose content is undefined.
func (b *budget) take(size int64) []byte {
	for class := smallestBuffer; class < len(buffers); class++ {
		if size <= 1<<class {
			b.charge(1 << class)
			if buffer, found := buffers[class].Get().(*[]byte); found {
				return (*buffer)[:size]
			}
			return make([]byte, size, 1<<class)
		}
	}
	b.charge(int(size))
	return make([]byte, size)
}

// give takes back a buffer that take returned, or nil.
func (b *budget) give(buffer []byte) {
	b.refund(cap(buffer))
	recycle(buffer)
}

func recycle(buffer []byte) {
	for class := smallestBuffer; class < len(buffers); class++ {
		if cap(buffer) == 1<<class {
			buffers[class].Put(&buffer)
		}
	}
}
