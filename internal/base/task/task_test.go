package task

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAwait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		value, err := Await(t.Context(), func() (int, error) { return 7, nil })
		assert.NoError(t, err)
		assert.Equal(t, 7, value)

		_, err = Await(t.Context(), func() (int, error) { panic("bad library") })
		assert.ErrorContains(t, err, "bad library")

		ctx, cancel := context.WithCancel(t.Context())
		gate := make(chan struct{})
		defer close(gate)
		_, err = Await(ctx, func() (int, error) { cancel(); <-gate; return 7, nil })
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestOrdered(t *testing.T) {
	stop := errors.New("stop")
	for _, c := range []struct {
		workers, stopAt, started int
		used                     []int
		err                      error
	}{
		{0, -1, 6, []int{0, 1, 2, 3, 4, 5}, nil},
		{3, -1, 6, []int{0, 1, 2, 3, 4, 5}, nil},
		{3, 1, 4, []int{0, 1}, stop},
	} {
		synctest.Test(t, func(t *testing.T) {
			var started, ended atomic.Int64
			var used []int
			err := Ordered(slices.Values([]int{0, 1, 2, 3, 4, 5}), c.workers, func(i int) (int, error) {
				defer ended.Add(1)
				assert.LessOrEqual(t, started.Add(1)-ended.Load(), int64(max(c.workers, 1)))
				time.Sleep(time.Duration(10 - i)) // on the fake clock: later items end first
				if i == 4 {
					panic("bad library")
				}
				return -i, nil
			}, func(i, result int, err error) error {
				assert.True(t, i == 4 && err != nil || err == nil && result == -i, i)
				if used = append(used, i); i == c.stopAt {
					return stop
				}
				return nil
			})
			assert.Equal(t, c.err, err)
			assert.Equal(t, c.used, used)
			assert.EqualValues(t, c.started, ended.Load())
		})
	}
}
