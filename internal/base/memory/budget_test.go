package memory

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
)

func TestAccountsShareABudget(t *testing.T) {
	budget := NewBudget(100)
	index, diff := budget.Open("the index", "wait"), budget.Open("the diff", "choose fewer columns")
	require.NoError(t, index.Charge(70))
	err := diff.Charge(31)
	assert.ErrorIs(t, err, ErrFull)
	assert.Regexp(t, "^the diff is too large: .* or choose fewer columns$", err)
	assert.Equal(t, fault.Unreadable, fault.Of(err))
	assert.NoError(t, diff.Check(30))
	assert.EqualValues(t, 70, budget.Used(), "neither a refusal nor a check takes anything")

	index.Release(10)
	require.NoError(t, diff.Charge(40))
	index.Close()
	require.NoError(t, index.Charge(5))
	index.Close()
	assert.EqualValues(t, 40, budget.Used())
}

func TestAShortageReclaimsOnlyWhatIsNeeded(t *testing.T) {
	budget := NewBudget(100)
	var idle []*Account
	for i := range 4 {
		idle = append(idle, budget.Open("a table", ""))
		require.NoError(t, idle[i].Charge(25))
	}
	budget.OnShortage(func() bool {
		if len(idle) == 0 {
			return false
		}
		idle[0].Close()
		idle = idle[1:]
		return true
	})
	busy := budget.Open("a table", "")
	assert.ErrorIs(t, busy.Charge(101), ErrFull)
	require.NoError(t, busy.Charge(30))
	assert.Len(t, idle, 2)
	assert.ErrorIs(t, busy.Charge(71), ErrFull)
}

func TestConcurrentChargesStopAtTheLimit(t *testing.T) {
	budget := NewBudget(5000)
	var granted atomic.Int64
	var users sync.WaitGroup
	for range 8 {
		users.Go(func() {
			for account := budget.Open("it", ""); account.Charge(1) == nil; {
				granted.Add(1)
			}
		})
	}
	users.Wait()
	assert.EqualValues(t, 5000, granted.Load())
}
