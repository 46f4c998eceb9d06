package fusefs

import (
	"context"
	"sync"
	"time"

	"icefs/internal/host/caller"
)

const signalPollInterval = 100 * time.Millisecond

// A call is the context of one request. It ends when the caller is told to stop.
//
// The kernel's own interrupts do not serve: they come with any signal, such as
// a profiler's, and failing a page fault for one would kill the program with
// SIGBUS. And they never come for read-ahead, on which a reader may be blocked.
type call struct {
	context.Context
	cancel context.CancelFunc

	mu    sync.Mutex
	timer *time.Timer
}

func interruptible(request context.Context) *call {
	c := &call{}
	c.Context, c.cancel = context.WithCancel(context.Background())
	pid := callerOf(request)
	kernelInterrupt := request.Done()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer = time.AfterFunc(signalPollInterval, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.Err() != nil {
			return
		}
		interrupted := false
		select {
		case <-kernelInterrupt:
			interrupted = true
		default:
		}
		if caller.WantsToStop(pid, interrupted) {
			c.cancel()
		} else {
			c.timer.Reset(signalPollInterval)
		}
	})
	return c
}

func (c *call) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer.Stop()
	c.cancel()
}
