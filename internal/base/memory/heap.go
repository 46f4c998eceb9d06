package memory

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// The first collection comes later than the others, so that a short command needs none.
const minHeadroom, firstHeadroom = 16 << 20, 32 << 20

// looseHeadroom holds several of the largest pages that writers usually make.
const looseHeadroom = 96 << 20

var isLoose atomic.Bool

// Loosen has the collector run less often from now on. It is for a command that passes a table's pages through memory and then ends.
func Loosen() { isLoose.Store(true) }

var exempt atomic.Pointer[func() int64]

// Exempt names the bytes that a cache holds, for which Tighten leaves no headroom.
func Exempt(cached func() int64) { exempt.Store(&cached) }

// Tighten makes the collector run before garbage outgrows a quarter of the live
// heap, not counting the cached bytes. Go's default would let a full cache
// double the process, and a fixed limit would choke the index of a large
// table. Cached blocks hold no pointers, so collecting around them is cheap.
func Tighten() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	sample := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	value := func(i int) int64 { return int64(sample[i].Value.Uint64()) }
	var afterCollection func(struct{})
	afterCollection = func(struct{}) {
		metrics.Read(sample)
		live := max(value(0), 4<<20)
		other := live
		if cached := exempt.Load(); cached != nil {
			other -= (*cached)()
		}
		headroom := max(minHeadroom, other/4)
		if value(0) == 0 {
			headroom = firstHeadroom
		}
		if isLoose.Load() {
			headroom = max(headroom, looseHeadroom)
		}
		debug.SetGCPercent(int(max(100*headroom/live, 1)))
		// Without a limit, the runtime also keeps a tenth of the heap's size as free pages.
		// It aims 3% below one.
		overhead := value(1) - value(2) - value(3) - value(4)
		debug.SetMemoryLimit((live + headroom + overhead) / 100 * 104)
		runtime.AddCleanup(new(*byte), afterCollection, struct{}{})
	}
	afterCollection(struct{}{})
}
