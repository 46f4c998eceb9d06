package tree

import (
	"context"
	"errors"
	"io/fs"
	"syscall"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/table/inventory"
	"icefs/internal/write/adopt"
	"icefs/internal/write/rewrite"
)

// lastSweepTimeout bounds the sweep as a tree closes. The next expiry finds what it leaves.
const lastSweepTimeout = time.Minute

// sweepLater has the files of expired snapshots deleted after expiryGrace
// or as the tree closes, unless an engine unlinks one of them first.
func (l *lake) sweepLater() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sweepTimer == nil { // a later expiry does not put it off, or frequent ones would delete nothing
		l.sweepTimer = time.AfterFunc(expiryGrace, func() { l.sweepUnasked(l.tree.lifetime) })
	}
}

// cancelSweep reports whether one was due.
func (l *lake) cancelSweep() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	timer := l.sweepTimer
	l.sweepTimer = nil
	return timer != nil && timer.Stop()
}

func (l *lake) sweepIfDue() {
	if l.cancelSweep() {
		ctx, cancel := context.WithTimeout(context.Background(), lastSweepTimeout)
		defer cancel()
		l.sweepUnasked(ctx)
	}
}

func (l *lake) sweepUnasked(ctx context.Context) {
	l.cancelSweep()
	if err := task.Guard(func() error { return l.sweep(ctx) }); err != nil {
		l.tree.Table().Log().Warn("cannot delete the files of the snapshots that an engine has expired: run `icefs expire`", "error", err)
	}
}

// sweep deletes all that only expired snapshots need, once for each version.
func (l *lake) sweep(ctx context.Context) error {
	if err := l.sweeping.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.sweeping.Release(1)
	latest, err := l.follow(ctx, time.Now())
	if err != nil || latest.swept {
		return err
	}
	defer latest.files.Forget() // also after a failure, some files are gone
	if err := adopt.Sweep(ctx, latest.table); err != nil {
		return err
	}
	latest.swept = true
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keepExpiries(0)
	return nil
}

// unlink succeeds only if a file of the table is gone by then. An engine reads all that it needs of
// expired snapshots before it deletes anything, so its first unlink deletes the files of them all.
func (l *lake) unlink(ctx context.Context, name string) error {
	if lakeMetadataName.MatchString(name) {
		return syscall.EPERM
	}
	file, err := l.find(ctx, name)
	if errors.Is(err, fs.ErrNotExist) { // the kernel has seen it, so an earlier unlink took it along
		return nil
	} else if err != nil {
		return err
	}
	if file.isGone(ctx) {
		file.files.ForgetOne(name) // another process may have deleted it
		return nil
	}
	latest, err := l.follow(ctx, time.Now())
	if err != nil {
		return fault.Mark(fault.Unreadable, err)
	}
	if latest.mayNeed(ctx, file.ViewFile) {
		return syscall.EPERM
	}
	wasDue := l.cancelSweep() // it could come while the next expiry reads its files
	if err := l.sweep(ctx); err != nil {
		if wasDue {
			l.sweepLater()
		}
		return fault.Mark(fault.Unreadable, err)
	}
	// A deletion vector's bytes stay for as long as another in its Puffin file is needed.
	if file.isGone(ctx) || file.Vector != (rewrite.Vector{}) && latest.mayNeed(ctx, rewrite.ViewFile{File: file.File}) {
		return nil
	}
	return syscall.EPERM
}

func (f lakeFile) isGone(ctx context.Context) bool {
	_, err := inventory.Stat(ctx, f.table, f.File)
	return fault.Of(err) == fault.Missing
}

// mayNeed is false only if all of the version's manifests can be read, and none has the file or the vector.
func (v *lakeVersion) mayNeed(ctx context.Context, known rewrite.ViewFile) bool {
	index := v.table.Files().Index()
	if index.Wait(ctx) != nil || index.Progress().Failed > 0 {
		return true
	}
	file, found, _ := v.plain.Indexed(task.NoWait, known.Original())
	return found && file.Needed
}
