package written

import (
	"context"
	"slices"
	"sync"
	"time"

	"icefs/internal/store"
)

// fairWait is how long a waiter may keep later callers waiting behind it. After that it
// steps aside, so that a rename which waits for one upload does not stop a whole folder.
const fairWait = 200 * time.Millisecond

// pathLocks orders the calls that concern one path. A lock on a folder covers all beneath it.
type pathLocks struct {
	mu sync.Mutex
	// claims are the locks that are held or waited for, oldest first.
	claims []*claim
}

type claim struct {
	paths []string
	ended chan struct{}
}

func (c *claim) overlaps(other *claim) bool {
	for _, path := range c.paths {
		if slices.ContainsFunc(other.paths, func(o string) bool { return isWithin(o, path) || isWithin(path, o) }) {
			return true
		}
	}
	return false
}

func isWithin(dir, path string) bool {
	_, inside := store.Within(dir, path)
	return inside
}

// lock takes all the paths at once, so that two callers cannot wait for each other.
func (l *pathLocks) lock(ctx context.Context, paths ...string) (unlock func(), err error) {
	for ctx.Err() == nil {
		mine := &claim{paths, make(chan struct{})}
		slow := firstToOutlast(ctx, l.enqueue(mine))
		if slow == nil {
			return func() { l.end(mine) }, nil
		}
		l.end(mine)
		select {
		case <-slow.ended:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// enqueue adds a claim, and returns the earlier ones that it must wait for.
func (l *pathLocks) enqueue(mine *claim) (earlier []*claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, other := range l.claims {
		if other.overlaps(mine) {
			earlier = append(earlier, other)
		}
	}
	l.claims = append(l.claims, mine)
	return earlier
}

func (l *pathLocks) end(mine *claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.claims = slices.DeleteFunc(l.claims, func(c *claim) bool { return c == mine })
	close(mine.ended)
}

// firstToOutlast returns a claim that has not ended after fairWait, or nil.
func firstToOutlast(ctx context.Context, claims []*claim) *claim {
	ctx, cancel := context.WithTimeout(ctx, fairWait)
	defer cancel()
	for _, c := range claims {
		select {
		case <-c.ended:
		case <-ctx.Done():
			return c
		}
	}
	return nil
}

// lockForChange also keeps other mounts away from the paths, where the store can.
func (d *Folder) lockForChange(ctx context.Context, paths ...string) (unlock func(), err error) {
	unlockHere, err := d.paths.lock(ctx, paths...)
	if err != nil || d.forEngines { // claims settle their races, and the cleaner takes what those leave
		return unlockHere, err
	}
	unlockStore, err := store.Lock(ctx, d.store(), lockName, paths)
	if err != nil {
		unlockHere()
		return nil, err
	}
	return func() {
		unlockStore()
		unlockHere()
	}, nil
}
