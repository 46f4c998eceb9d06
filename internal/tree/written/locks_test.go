package written

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPathLocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks pathLocks
		canLock := func(path string) bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			unlock, err := locks.lock(ctx, path)
			if err == nil {
				unlock()
			}
			return err == nil
		}
		unlock, err := locks.lock(t.Context(), "a/b")
		require.NoError(t, err)
		for path, free := range map[string]bool{"a": false, "a/b": false, "a/b/c": false, "a/bc": true, "b": true} {
			assert.Equal(t, free, canLock(path), path)
		}

		renamed := make(chan bool)
		go func() { renamed <- canLock("a") }()
		synctest.Wait()
		assert.True(t, canLock("a/other"), "a folder's waiter must not hold up the rest of the folder")
		unlock()
		assert.True(t, <-renamed)
		assert.Empty(t, locks.claims)
	})
}
