package retry

import (
	"context"
	"io/fs"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestDo(t *testing.T) {
	usual := Policy{Tries: 4, MinWait: time.Second}
	for name, c := range map[string]struct {
		policy      Policy
		deadline    time.Duration
		failure     error
		tries       int
		least, most time.Duration
		says        string
	}{
		"a final error":    {usual, 0, fs.ErrClosed, 1, 0, 0, ""},
		"pauses double":    {usual, 0, Temporary(fs.ErrClosed, 0), 4, 3500 * time.Millisecond, 11 * time.Second, ""},
		"up to a limit":    {Policy{Tries: 4, MinWait: time.Hour, MaxWait: time.Second}, 0, Temporary(fs.ErrClosed, 0), 4, time.Second, 5 * time.Second, ""},
		"Retry-After":      {usual, 0, Temporary(fs.ErrClosed, time.Minute), 4, 3 * time.Minute, 3 * time.Minute, ""},
		"out of patience":  {Policy{Tries: 9, Patience: 90 * time.Second}, 0, Temporary(fs.ErrClosed, time.Minute), 2, time.Minute, time.Minute, "pause of 1m0s"},
		"after a deadline": {usual, time.Minute, Temporary(fs.ErrClosed, time.Hour), 1, 0, 0, "pause of 1h0m0s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			if c.deadline > 0 {
				ctx, cancel = context.WithTimeout(ctx, c.deadline)
			}
			defer cancel()
			began := time.Now()
			tries, err := c.policy.Do(ctx, func() error { return c.failure })
			assert.Equal(t, c.tries, tries, name)
			assert.ErrorIs(t, err, fs.ErrClosed, name)
			assert.ErrorContains(t, err, c.says, name)
			assert.WithinRange(t, time.Now(), began.Add(c.least), began.Add(c.most), name)
		})
	}
}

func TestCancellingEndsAPause(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Policy{Tries: 2, MinWait: time.Hour}.Do(ctx, func() error { cancel(); return Temporary(fs.ErrClosed, 0) })
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAfter(t *testing.T) {
	for value, want := range map[string]time.Duration{"7": 7 * time.Second, "": 0, "soon": 0, "Mon, 01 Jan 2001 00:00:00 GMT": 0} {
		assert.Equal(t, want, After(http.StatusTooManyRequests, http.Header{"Retry-After": {value}}), value)
	}
}
