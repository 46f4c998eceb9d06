package metaindex

import (
	"runtime"
	"sync"
)

// maxAhead is the most memory that manifests may hold while they wait to be merged.
const maxAhead = 512 << 20

// readAhead bounds the memory of manifests that are read in parallel. The one that is next to be
// merged never waits, and the others share an allowance. So timing decides who waits, but never who fails.
type readAhead struct {
	allowance int64

	mu     sync.Mutex
	merged sync.Cond
	held   int64
	// issued and turn number the tickets: the next to be issued, and the next to be merged.
	issued, turn int
}

func newReadAhead(allowance int64) *readAhead {
	a := &readAhead{allowance: allowance}
	a.merged.L = &a.mu
	return a
}

// A ticket is one manifest's place in the order of merging.
type ticket struct {
	ahead  *readAhead
	number int
	taken  int64
}

func (a *readAhead) issue() *ticket {
	a.issued++
	return &ticket{ahead: a, number: a.issued - 1}
}

// take waits until there is room for bytes, or it is the ticket's turn.
func (t *ticket) take(bytes int) {
	a := t.ahead
	a.mu.Lock()
	defer a.mu.Unlock()
	for t.number > a.turn && a.held+int64(bytes) > a.allowance {
		a.merged.Wait()
	}
	if t.number >= a.turn {
		a.held, t.taken = a.held+int64(bytes), t.taken+int64(bytes)
	}
}

// collect frees a huge manifest's buffers before the next one allocates, since the collector would run too late.
func (t *ticket) collect() {
	t.ahead.mu.Lock()
	huge := t.taken > t.ahead.allowance
	t.ahead.mu.Unlock()
	if huge {
		runtime.GC()
	}
}

// end passes the turn on.
func (t *ticket) end() {
	a := t.ahead
	a.mu.Lock()
	defer a.mu.Unlock()
	a.held -= t.taken
	a.turn++
	a.merged.Broadcast()
}
