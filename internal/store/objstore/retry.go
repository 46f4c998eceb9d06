package objstore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"icefs/internal/base/retry"
)

// briefRetries is for failures that seldom pass: a refused connection, refused credentials.
const briefRetries = 3

// An attempt is one try of a request.
type attempt struct {
	API
	// repeated is set if an earlier try may have taken effect.
	repeated bool
}

// do makes a request about key until it succeeds or is not worth another try. Its error names the key.
func (b bucket) do(ctx context.Context, key string, count *atomic.Int64, request func(attempt) error) error {
	var repeated bool
	var failures int
	tries, err := b.client.patience.Retry.Do(ctx, func() error {
		s, err := b.client.connect(ctx)
		if err != nil {
			return errors.New(err.Error()) // a catalog's refusal says nothing about the object
		}
		count.Add(1)
		err = request(attempt{s.api, repeated})
		f, failed := errors.AsType[*Failure](err)
		if !failed || ctx.Err() != nil {
			return err
		}
		failures++
		if f.Kind == BadCredentials {
			s.refused.Store(true)
		}
		if f.Kind == Final || f.Kind != Temporary && failures > briefRetries {
			return f
		}
		repeated = repeated || f.Kind == Temporary && (f.Status < 400 || f.Status >= 500)
		return retry.Temporary(f, f.retryAfter)
	})
	b.client.retries.Add(int64(tries - 1))
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case tries > 1:
		return fmt.Errorf("%s: after %d tries: %w", b.uri(key), tries, err)
	}
	return fmt.Errorf("%s: %w", b.uri(key), err)
}
