package objstore

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// renewAhead is how long before their expiry vended credentials are renewed.
	renewAhead = 5 * time.Minute
	// renewPause keeps a failing catalog from being asked at every request.
	renewPause = 5 * time.Second
	// RenewTimeout bounds the wait for a catalog, or for an SDK's credential chain.
	RenewTimeout = 30 * time.Second
)

// A session is a service's client with one set of credentials. Renewing makes a
// new one, which also reads the user's credentials file again.
type session struct {
	api     API
	expires time.Time
	renewAt atomic.Int64 // in Unix nanoseconds; 0 for never
	refused atomic.Bool
}

func (s *session) usable() bool {
	return s != nil && !s.refused.Load() && (s.expires.IsZero() || time.Now().Before(s.expires))
}

func (s *session) due() bool {
	if s == nil || s.refused.Load() {
		return true
	}
	at := s.renewAt.Load()
	return at != 0 && time.Now().UnixNano() >= at
}

// connect returns the present session. One caller renews it, and the others wait only if they must.
func (c *client) connect(ctx context.Context) (*session, error) {
	old := c.session.Load()
	switch {
	case !old.due():
		return old, nil
	case !old.usable():
		if err := c.renewing.Acquire(ctx, 1); err != nil {
			return nil, err
		}
	case !c.renewing.TryAcquire(1):
		return old, nil
	}
	defer c.renewing.Release(1)
	old = c.session.Load()
	if !old.due() {
		return old, nil
	}
	s, err := c.newSession(ctx)
	if err != nil && old.usable() {
		old.renewAt.Store(time.Now().Add(renewPause).UnixNano())
		return old, nil
	}
	if err == nil {
		c.session.Store(s)
	}
	return s, err
}

func (c *client) newSession(ctx context.Context) (s *session, err error) {
	ctx, cancel := context.WithTimeout(ctx, RenewTimeout)
	defer cancel()
	s = &session{}
	var vended map[string]string
	if c.vended != nil {
		if vended, s.expires, err = c.vended(ctx); err != nil {
			return nil, fmt.Errorf("the catalog gave no credentials for the table's files: %w", err)
		}
		if len(vended) == 0 { // many tables need not each search for the user's credentials
			return c.parent.connect(ctx)
		}
	}
	if left := time.Until(s.expires); !s.expires.IsZero() {
		wait := left - min(left/2, renewAhead)
		if left <= 0 { // one of the clocks is wrong, and the server will say which
			wait = renewPause
		}
		s.renewAt.Store(time.Now().Add(wait).UnixNano())
	}
	s.api, err = c.Connect(ctx, Connection{Own: c.properties, Vended: vended, Client: c.httpClient})
	return s, err
}
