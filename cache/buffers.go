package cache

import (
	"math/bits"
	"sync"
)

// Large buffers are reused, because fresh memory costs a page fault for every 4 KiB.
const (
	smallestPooled = 32 << 10
	largestPooled  = 16 << 20
)

var pools sync.Map // by capacity, a *sync.Pool of *[]byte

// capacityFor rounds up to one of eight steps between powers of two.
func capacityFor(size int) int {
	if size < smallestPooled || size > largestPooled {
		return size
	}
	step := 1 << (bits.Len(uint(size)) - 4)
	return (size + step - 1) / step * step
}

func poolFor(capacity int) *sync.Pool {
	if capacity < smallestPooled || capacity > largestPooled || capacity != capacityFor(capacity) {
		return nil
	}
	pool, found := pools.Load(capacity)
	if !found {
		pool, _ = pools.LoadOrStore(capacity, new(sync.Pool))
	}
	return pool.(*sync.Pool)
}

func getBuffer(size int) []byte {
	capacity := capacityFor(size)
	if pool := poolFor(capacity); pool != nil {
		if buffer, ok := pool.Get().(*[]byte); ok {
			return (*buffer)[:size]
		}
	}
	return make([]byte, size, capacity)
}

func putBuffer(buffer []byte) {
	if pool := poolFor(cap(buffer)); pool != nil {
		pool.Put(&buffer)
	}
}
