package bound

import (
	"context"
	"fmt"
	"math"
	"os"
	"sync"
	"syscall"
)

// unusedMappings is what a resource limit counts besides memory in use: stacks and the heap's spare room.
const unusedMappings = 256 << 20

// Memory returns how many bytes the process may use: the least of its resource
// limits, its container's and the machine's memory.
var Memory = sync.OnceValue(func() int64 {
	least := uint64(math.MaxInt64)
	for _, resource := range []int{syscall.RLIMIT_DATA, syscall.RLIMIT_AS} {
		var limit syscall.Rlimit
		if syscall.Getrlimit(resource, &limit) == nil {
			least = min(least, limit.Cur-min(unusedMappings, limit.Cur/2))
		}
	}
	scan := func(path, format string, unit uint64) {
		text, _ := os.ReadFile(path)
		var amount uint64
		if _, err := fmt.Sscanf(string(text), format, &amount); err == nil && amount > 0 {
			least = min(least, amount*unit)
		}
	}
	scan("/sys/fs/cgroup/memory.max", "%d", 1)
	scan("/proc/meminfo", "MemTotal: %d", 1<<10)
	return int64(least)
})

// A Meter hears of memory before a reader takes it, and may make the reader
// wait, so that files read at once do not all reach their limits at once.
type Meter func(bytes int)

// Take announces bytes. A nil Meter ignores them.
func (m Meter) Take(bytes int) {
	if m != nil {
		m(bytes)
	}
}

type meterKey struct{}

// WithMeter returns a context that carries a meter to whoever opens a file.
func WithMeter(ctx context.Context, m Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, m)
}

// MeterOf returns the context's meter, or nil.
func MeterOf(ctx context.Context) Meter {
	m, _ := ctx.Value(meterKey{}).(Meter)
	return m
}
