// Package memory keeps the process within the memory that it may use: one
// budget for all that grows with a table, and a collector that runs early.
package memory

import (
	"errors"
	"math"
	"sync"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"icefs/internal/base/fault"
)

// ErrFull is wrapped by every refusal. A lack of memory is not damage, so its status is fault.Unreadable.
var ErrFull = errors.New("too large")

// Process is the budget that all tables and commands share: two thirds of what the
// process may use. The rest is for the block cache, buffers and garbage.
var Process = sync.OnceValue(func() *Budget { return NewBudget(available() / 3 * 2) })

// available returns the least of the resource limits, the cgroup's limit and the machine's memory.
func available() int64 {
	const stacksAndSlack = 256 << 20 // a resource limit also counts what is mapped but not in use
	least := uint64(math.MaxInt64)
	for _, resource := range []int{syscall.RLIMIT_DATA, syscall.RLIMIT_AS} {
		var limit syscall.Rlimit
		if syscall.Getrlimit(resource, &limit) == nil {
			least = min(least, limit.Cur-min(stacksAndSlack, limit.Cur/2))
		}
	}
	for _, provider := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if limit, err := provider(); err == nil {
			least = min(least, limit)
		}
	}
	return int64(least)
}

// A Budget bounds what its accounts hold together. It and they are safe for concurrent use.
type Budget struct {
	limit int64

	mu      sync.Mutex
	used    int64
	reclaim func() bool
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Limit returns the budget's size.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns what all accounts hold.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// OnShortage sets a function that is called before a charge is refused, again and again while it
// reports that it has freed something. It runs in the charging goroutine, and so must not wait for work under way.
func (b *Budget) OnShortage(reclaim func() (freed bool)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reclaim = reclaim
}

// An Account is one user's share of a budget.
type Account struct {
	budget        *Budget
	what, instead string
	held          int64
	closed        bool
}

// Open returns an empty account. A refusal reads "WHAT is too large: ... give it more, or INSTEAD".
func (b *Budget) Open(what, instead string) *Account {
	return &Account{budget: b, what: what, instead: instead}
}

// Charge takes bytes from the budget, or takes nothing and returns an error that wraps ErrFull.
func (a *Account) Charge(bytes int64) error { return a.require(bytes, bytes) }

// Check is Charge without the taking.
func (a *Account) Check(bytes int64) error { return a.require(bytes, 0) }

func (a *Account) require(room, take int64) error {
	for b := a.budget; ; {
		b.mu.Lock()
		fits, reclaim := room <= b.limit-b.used, b.reclaim
		if fits {
			a.add(take)
		}
		b.mu.Unlock()
		if fits {
			return nil
		}
		if room > b.limit || reclaim == nil || !reclaim() {
			return fault.New(fault.Unreadable, "%s is %w: icefs would need over %d MiB, and the limit is two thirds of the memory that it may use: "+
				"give it more, or %s", a.what, ErrFull, b.limit>>20, a.instead)
		}
	}
}

// Release gives bytes back.
func (a *Account) Release(bytes int64) { a.Force(-bytes) }

// Force charges for memory that is already in use, even past the limit.
func (a *Account) Force(bytes int64) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.add(bytes)
}

// Close gives back all that the account holds. Later charges are checked but not recorded.
func (a *Account) Close() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.add(-a.held)
	a.closed = true
}

func (a *Account) add(bytes int64) {
	if !a.closed {
		a.held += bytes
		a.budget.used += bytes
	}
}
