package metrics

import (
	"sync"
	"time"
)

// Refreshes remembers how refreshing has gone. It is safe for concurrent use.
type Refreshes struct {
	mu    sync.Mutex
	state RefreshState
}

// A RefreshState is the member "refresh" of status.json.
type RefreshState struct {
	// LastSuccess begins as the time of opening.
	LastSuccess time.Time  `json:"last_success"`
	LastFailure *time.Time `json:"last_failure"`
	Failures    int64      `json:"failures"`
	// Error is nil unless the latest refresh failed.
	Error *string `json:"error"`
}

// Record notes a refresh's outcome, and reports whether it ends a run of failures.
func (r *Refreshes) Record(err error) (recovered bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := time.Now().UTC(); err != nil {
		r.state.LastFailure, r.state.Error = &now, new(err.Error())
		r.state.Failures++
	} else {
		recovered = r.state.Error != nil
		r.state.LastSuccess, r.state.Error = now, nil
	}
	return recovered
}

// State returns what has been recorded.
func (r *Refreshes) State() RefreshState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}
