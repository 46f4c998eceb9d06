package written

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"icefs/internal/base/task"
	"icefs/internal/write/uncommitted"
)

// startCleaning deletes the files of commits that never came: now, and regularly until the mount ends.
func (e *Engines) startCleaning() {
	ctx, stop := context.WithCancel(context.Background())
	e.stopCleaning = stop
	clean := func() {
		t := e.table.Load()
		err := task.Guard(func() error { return uncommitted.Clean(ctx, t, time.Now()) })
		if err != nil && ctx.Err() == nil && !errors.Is(err, fs.ErrPermission) { // a bucket need not allow listing
			t.Log().Warn("cannot delete the old files that engines wrote and never committed", "error", err)
		}
	}
	e.background.Go(func() {
		clean()
		task.Every(ctx, uncommitted.CleanInterval, clean)
	})
}
