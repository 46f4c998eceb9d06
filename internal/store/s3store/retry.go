package s3store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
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
	var giveUp time.Time
	var repeated, redirected bool
	for tries := 1; ; tries++ {
		s, err := b.client.connect(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil { // not wrapped: a catalog's refusal says nothing about the object
			return fmt.Errorf("%s: %v", b.uri(key), err)
		}
		region := s.region
		if learnt := b.region.Load(); learnt != nil {
			region = *learnt
		}
		if err = s.checkCredentials(ctx); err == nil {
			count.Add(1)
			err = request(attempt{s, func(o *s3.Options) { o.Region = region }, repeated})
		}
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		f := s.classify(err, permission)
		if f.region != "" && f.region != region && !redirected {
			b.region.Store(&f.region)
			redirected = true
			tries--
			continue
		}
		if f.kind == badCredentials {
			s.refused.Store(true)
		}
		if tries == 1 {
			giveUp = time.Now().Add(max(minPatience, patienceInTimeouts*s.socketTimeout))
		}
		if f.kind == passing && f.retryAfter > time.Until(giveUp) {
			return fmt.Errorf("%s: the server asks for a pause of %v: %w", b.uri(key), f.retryAfter.Round(time.Second), f)
		}
		wait := max(s.backoff(tries), f.retryAfter)
		if tries > s.retriesFor(f) || time.Now().Add(wait).After(giveUp) {
			if tries > 1 && f.kind != final {
				return fmt.Errorf("%s: after %d tries: %w", b.uri(key), tries, f)
			}
			return fmt.Errorf("%s: %w", b.uri(key), f)
		}
		repeated = repeated || f.kind == passing && (f.status < 400 || f.status >= 500)
		b.client.retries.Add(1)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *settings) retriesFor(f *failure) int {
	switch f.kind {
	case final:
		return 0
	case passing:
		return s.retries
	}
	return min(s.retries, briefRetries)
}

// backoff doubles, with jitter so that parallel reads do not come back together.
func (s *settings) backoff(tries int) time.Duration {
	wait := min(s.minWait<<min(tries-1, 10), s.maxWait)
	return wait/2 + rand.N(wait/2)
}
