package s3store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"icefs/internal/base/retry"
)

// The IAM actions that a refusal names.
const (
	mayGet    = "s3:GetObject"
	mayList   = "s3:ListBucket"
	mayPut    = "s3:PutObject"
	mayDelete = "s3:DeleteObject"
)

const (
	// patienceInTimeouts ends the retries this many socket time-outs after the first failure.
	patienceInTimeouts = 3
	// minPatience keeps a short time-out from cutting the retries short.
	minPatience = 45 * time.Second
	// briefRetries is for failures that seldom pass: a refused connection, refused credentials.
	briefRetries = 3
)

// An attempt is one try of a request.
type attempt struct {
	*session
	// inRegion is to be passed to the SDK's call.
	inRegion func(*s3.Options)
	// repeated is set if an earlier try may have taken effect.
	repeated bool
}

// do makes a request about key until it succeeds or is not worth another try. Its error names the key.
func (b *bucket) do(ctx context.Context, key, permission string, count *atomic.Int64, request func(attempt) error) error {
	var repeated bool
	var failures int
	tries, err := b.client.policy.Do(ctx, func() error {
		s, err := b.client.connect(ctx)
		if err != nil {
			return errors.New(err.Error()) // a catalog's refusal says nothing about the object
		}
		if failures > 0 {
			b.client.retries.Add(1)
		}
		f := b.try(ctx, attempt{session: s, repeated: repeated}, permission, count, request)
		if f == nil {
			return nil
		}
		failures++
		if f.kind == badCredentials {
			s.refused.Store(true)
		}
		if f.kind == final || f.kind != passing && failures > briefRetries || ctx.Err() != nil {
			return f
		}
		repeated = repeated || f.kind == passing && (f.status < 400 || f.status >= 500)
		return retry.Temporary(f, f.retryAfter)
	})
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

// try makes a request once, or twice if the bucket turns out to be in another region.
func (b *bucket) try(ctx context.Context, a attempt, permission string, count *atomic.Int64, request func(attempt) error) (f *failure) {
	for range 2 {
		region := *cmp.Or(b.region.Load(), &a.region)
		a.inRegion = func(o *s3.Options) { o.Region = region }
		err := a.checkCredentials(ctx)
		if err == nil {
			count.Add(1)
			err = request(a)
		}
		if err == nil {
			return nil
		}
		f = a.classify(err, permission)
		if f.region == "" || f.region == region {
			break
		}
		b.region.Store(&f.region)
	}
	return f
}
