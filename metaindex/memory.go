package metaindex

import (
	"errors"
	"runtime"
	"sync"

	"icefs/internal/base/fault"
)

// maxAhead bounds what the manifests that wait for their turn hold together.
const maxAhead = 512 << 20

var errFull = errors.New("the table's index is too large")

// A budget bounds an index's memory. No fixed number would do: it would refuse
// a large table on a large machine, or not save a small one.
//
// The manifest that is next to be merged never waits, and the others share a
// part of the budget, so timing decides who waits but never who is refused.
type budget struct {
	limit int64

	mu     sync.Mutex
	merged sync.Cond
	held   int64 // by the index
	ahead  int64 // by readings
	full   bool
	// issued and turn number the readings: the next to begin, and the next to be merged.
	issued, turn int
}

func newBudget(limit int64) *budget {
	b := &budget{limit: limit}
	b.merged.L = &b.mu
	return b
}

func (b *budget) allowance() int64 { return min(b.limit/6, maxAhead) }

// A reading is one list or manifest on its way into the index.
type reading struct {
	branch *branch
	budget *budget
	number int
	taken  int64
}

// begin must be called in the order of merging.
func (b *budget) begin(of *branch) *reading {
	b.issued++
	return &reading{branch: of, budget: b, number: b.issued - 1}
}

// take waits until there is room for bytes, or it is the reading's turn.
func (r *reading) take(bytes int) {
	b := r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	for r.number > b.turn && b.ahead+int64(bytes) > b.allowance() {
		b.merged.Wait()
	}
	if r.number >= b.turn {
		b.ahead, r.taken = b.ahead+int64(bytes), r.taken+int64(bytes)
	}
}

// collect frees an outsize reading's buffers before the next takes its own: the collector would lag behind.
func (r *reading) collect() {
	r.budget.mu.Lock()
	outsize := r.taken > r.budget.allowance()
	r.budget.mu.Unlock()
	if outsize {
		runtime.GC()
	}
}

// end passes the turn on. The index has grown by kept bytes, or has refused the entries.
func (r *reading) end(kept int64, refused bool) {
	b := r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held, b.ahead, b.full = b.held+kept, b.ahead-r.taken, b.full || refused
	b.turn++
	b.merged.Broadcast()
}

// fits refuses entries that the index has no room for, and all that come after such.
func (b *budget) fits(bytes int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.full || b.held+bytes > b.limit {
		return fault.New(fault.Unreadable, "%w: it needs over %d MiB, and the limit is two thirds of the memory that icefs may use: "+
			"give it more, or choose one --snapshot", errFull, b.limit>>20)
	}
	return nil
}
