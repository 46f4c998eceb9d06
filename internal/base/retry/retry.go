// Package retry is the one policy for trying a request again, for stores, the KMS and catalogs.
package retry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/go-retryablehttp"
)

// A Policy says how often and how long to try. Pauses double, with jitter so
// that parallel requests do not come back together.
type Policy struct {
	// Tries counts the first one too.
	Tries int
	// MinWait is the first pause. MaxWait, if set, is the longest.
	MinWait, MaxWait time.Duration
	// Patience, if set, is how long after the first failure a try may still begin.
	Patience time.Duration
}

type temporary struct {
	error
	wait time.Duration
}

func (t *temporary) Unwrap() error { return t.error }

// Temporary marks an error that another try may not meet. wait is the pause that the server asked for, or 0.
func Temporary(err error, wait time.Duration) error { return &temporary{err, wait} }

// Do calls try until it returns anything but a Temporary error, and returns the last result and the
// number of calls. It begins no pause that would outlast ctx's deadline. If ctx is cancelled in a pause, that is the error.
func (p Policy) Do(ctx context.Context, try func() error) (tries int, err error) {
	pauses := backoff.NewExponentialBackOff(backoff.WithInitialInterval(p.MinWait), backoff.WithMultiplier(2), backoff.WithMaxElapsedTime(0))
	if p.MaxWait > 0 {
		pauses.InitialInterval, pauses.MaxInterval = min(p.MinWait, p.MaxWait), p.MaxWait
		pauses.Reset()
	}
	giveUp, limited := ctx.Deadline()
	for tries = 1; ; tries++ {
		err = try()
		failure, isTemporary := errors.AsType[*temporary](err)
		if !isTemporary || tries >= p.Tries {
			return tries, err
		}
		if end := time.Now().Add(p.Patience); p.Patience > 0 && (!limited || end.Before(giveUp)) {
			giveUp, limited = end, true
		}
		wait := max(pauses.NextBackOff(), failure.wait)
		if limited && wait > time.Until(giveUp) {
			if wait == failure.wait {
				err = fmt.Errorf("%w; it asks for a pause of %v", err, wait.Round(time.Second))
			}
			return tries, err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return tries, ctx.Err()
		}
	}
}

// TemporaryStatus reports whether an HTTP status says that the server may recover.
func TemporaryStatus(status int) bool {
	return status >= 500 && status != http.StatusNotImplemented || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// After returns the pause that a 429 or 503 asks for in Retry-After, or 0.
func After(status int, header http.Header) time.Duration {
	// With no pause of its own to add, the library returns only the header's.
	return max(retryablehttp.DefaultBackoff(0, 0, 0, &http.Response{StatusCode: status, Header: header}), 0)
}
