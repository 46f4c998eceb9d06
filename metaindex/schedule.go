package metaindex

import (
	"context"
	"errors"
	"slices"
	"time"

	"icefs/internal/base/fault"
)

var errClosed = errors.New("the table has been closed")

// A schedule decides which list or manifest to read next. The index's lock guards it.
//
// Manifests are read in the order in which lists name them, and the current snapshot's list
// comes first. So no other snapshot can replace a key that the current one records.
// Among the current snapshot's manifests, one that is wanted alone goes first.
type schedule struct {
	queue []*branch
	// later holds the roots that are not in the queue yet. A search moves
	// them there in batches, each twice as large as the last.
	later     []*branch
	lastBatch int
	// unread counts the branches that are due or being read, and retrying those of them that failed before.
	unread, retrying int
	// currentUnread counts the current snapshot's manifests that have never been read.
	currentUnread int
	// active counts the readings under way, which are all of activeKind.
	active     int
	activeKind Kind

	requests []*request
	wantAll  bool
	running  bool
	// asked tells the reader of a request for one manifest alone.
	asked chan struct{}

	retryBegan, nextRetry time.Time
}

// A request is a caller that waits. The index reads only while there is one.
type request struct {
	// answered runs under the index's lock.
	answered func() bool
	// list, if set, may be read ahead of its turn.
	list *branch
	// alone, if set, is all that has to be read.
	alone *branch
}

// await has the index read until the request is answered, or nothing is left to read.
func (x *Index) await(ctx context.Context, r request) error {
	x.mu.RLock()
	done := x.unread == 0 || r.answered()
	x.mu.RUnlock()
	if done {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	waiting := new(r)
	x.requests = append(x.requests, waiting)
	if r.alone != nil && len(x.asked) == 0 { // only the holder of the lock sends
		x.asked <- struct{}{}
	}
	defer func() {
		x.requests = slices.DeleteFunc(x.requests, func(other *request) bool { return other == waiting })
	}()
	for x.unread > 0 && !r.answered() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if x.alive.Err() != nil {
			return errClosed
		}
		x.start()
		changed := x.changed
		x.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		case <-x.alive.Done():
		}
		x.mu.Lock()
	}
	return nil
}

// hasDemand reports whether anyone waits. With inTurn, those who want one manifest alone do not count.
func (x *Index) hasDemand(inTurn bool) bool {
	waits := func(r *request) bool { return (!inTurn || r.alone == nil) && !r.answered() }
	return x.unread > 0 && x.alive.Err() == nil && (x.wantAll || slices.ContainsFunc(x.requests, waits))
}

// start runs one goroutine, which reads for as long as there is demand.
func (x *Index) start() {
	if x.running || !x.hasDemand(false) {
		return
	}
	x.running = true
	x.reader.Go(func() {
		x.readAndMerge()
		x.mu.Lock()
		defer x.mu.Unlock()
		x.running = false
		x.start()
	})
}

// readAndMerge merges readings in the order in which it began them, and returns once none is under way.
func (x *Index) readAndMerge() {
	var running []*reading
	for inTurn := true; ; {
		var r *reading
		if len(running) < max(x.config.Workers, 1) {
			if r = x.nextAlone(); r == nil && inTurn {
				r = x.next()
				inTurn = r != nil
			}
		}
		switch {
		case r != nil:
			running = append(running, r)
			go x.read(r)
		case len(running) == 0:
			return
		default:
			select {
			case <-running[0].done:
				x.merge(running[0])
				running = slices.Delete(running, 0, 1)
			case <-x.asked:
			}
		}
	}
}

func (x *Index) nextAlone() *reading {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.alive.Err() != nil || x.active > 0 && x.activeKind != Manifest {
		return nil
	}
	for _, r := range x.requests {
		if r.alone != nil && r.alone.due {
			r.alone.early = true
			return x.begin(r.alone)
		}
	}
	return nil
}

// next returns nil if nothing more should be read until the readings under way have been merged.
func (x *Index) next() *reading {
	x.mu.Lock()
	defer x.mu.Unlock()
	// A search starts with one file at a time, since the first may have its answer.
	if !x.hasDemand(true) || !x.wantAll && x.active >= max(x.progress.Read, 1) {
		return nil
	}
	b := x.firstDue()
	if b == nil || x.active > 0 && x.nodes.at(b.id).kind != x.activeKind { // a list under way may have a manifest's key
		return nil
	}
	return x.begin(b)
}

func (x *Index) begin(b *branch) *reading {
	file := x.nodes.file(b.id)
	b.due, b.active, x.active, x.activeKind = false, true, x.active+1, file.Kind
	return &reading{ticket: x.ahead.issue(), branch: b, file: file, account: x.account, previous: x.previous, refusal: x.refusal, done: make(chan struct{})}
}

func (x *Index) firstDue() *branch {
	for _, r := range x.requests {
		if r.list != nil && r.list.due && !x.roots[0].due {
			return r.list
		}
	}
	for {
		for len(x.queue) > 0 {
			if x.queue[0].due {
				return x.queue[0]
			}
			x.queue = x.queue[1:]
		}
		if x.active > 0 || len(x.later) == 0 {
			return nil
		}
		if x.wantAll {
			x.lastBatch = len(x.later)
		}
		x.lastBatch = min(max(2*x.lastBatch, 1), len(x.later))
		x.queue, x.later = slices.Clone(x.later[:x.lastBatch]), x.later[x.lastBatch:]
	}
}

// markDue counts a branch that must be read. The caller must see that it is queued.
func (x *Index) markDue(b *branch) {
	if b.pending() {
		return
	}
	b.due = true
	x.unread++
	if !b.read {
		x.progress.Found++
		return
	}
	if x.retrying == 0 {
		x.retryBegan = time.Now()
	}
	x.retrying++
}

// markRead undoes markDue, and wakes those who wait.
func (x *Index) markRead(b *branch) {
	if b.read {
		// A pause as long as the retry took keeps a failing store from using all of the callers' time.
		x.retrying, x.nextRetry = x.retrying-1, time.Now().Add(min(time.Since(x.retryBegan), 5*time.Second))
	} else {
		x.progress.Read++
		if b.current {
			x.currentUnread--
		}
	}
	b.read, b.readAt, b.active = true, time.Now(), false
	x.active, x.unread = x.active-1, x.unread-1
	close(x.changed)
	x.changed = make(chan struct{})
}

// damagePause is how long a damaged manifest or list is left alone.
const damagePause = time.Second

// Retry reads again the manifests and lists that failed, since outages end and files
// get restored, and waits for the outcome. Tries are spaced, so a caller may ask at every miss.
func (x *Index) Retry(ctx context.Context) error {
	if x.alive.Err() != nil {
		return nil
	}
	x.mu.Lock()
	if now := time.Now(); x.retrying == 0 && !now.Before(x.nextRetry) {
		again := slices.DeleteFunc(slices.Clone(x.failed), func(b *branch) bool {
			return !fault.Transient(b.err) && fault.Of(b.err) != fault.Missing && now.Before(b.readAt.Add(damagePause))
		})
		for _, b := range again {
			x.markDue(b)
		}
		x.queue, x.refusal = slices.Insert(x.queue, 0, again...), nil
		x.start()
	}
	x.mu.Unlock()
	return x.await(ctx, request{answered: func() bool { return x.retrying == 0 && !x.wantAll }})
}
