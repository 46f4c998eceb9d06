package task

import (
	"context"
	"time"
)

// Every pauses and then calls do, again and again, until ctx ends.
func Every(ctx context.Context, pause time.Duration, do func()) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(pause):
			do()
		}
	}
}
