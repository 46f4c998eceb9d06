package memory

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func gcPercent() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// One test, because Tighten cannot be undone.
func TestTighten(t *testing.T) {
	before := gcPercent()
	for _, setting := range [][2]string{{"50", ""}, {"", "1GiB"}} {
		t.Setenv("GOGC", setting[0])
		t.Setenv("GOMEMLIMIT", setting[1])
		Tighten()
		assert.Equal(t, before, gcPercent(), "the user's setting stands")
	}

	t.Setenv("GOMEMLIMIT", "")
	Exempt(func() int64 { return 0 })
	Tighten()
	const size = 10 * minHeadroom
	held := make([]byte, size)
	settlesAt := func(low, high uint64) {
		t.Helper()
		assert.Eventually(t, func() bool {
			runtime.GC()
			return low <= gcPercent() && gcPercent() <= high
		}, time.Minute, time.Millisecond)
	}
	settlesAt(24, 25)
	Exempt(func() int64 { return size })
	settlesAt(9, 10)
	runtime.KeepAlive(held)
}
