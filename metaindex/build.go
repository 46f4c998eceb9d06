package metaindex

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"icefs/internal/bound"
	"icefs/internal/fault"
	"icefs/internal/task"
)

// Retry reads again the manifests and lists that the store or the KMS failed to
// deliver, and waits for the outcome. Tries are spaced, so that a caller may
// ask at every miss.
func (x *Index) Retry(ctx context.Context) error {
	x.mu.Lock()
	if !x.building && x.alive.Err() == nil && !time.Now().Before(x.retryAt) {
		var again []*node
		for _, n := range x.failed {
			if fault.Transient(n.branch.err) || fault.Of(n.branch.err) == fault.Missing {
				again = append(again, n)
			}
		}
		if len(again) > 0 {
			x.building = true
			x.passes.Go(func() {
				started := time.Now()
				x.drain(again)
				x.finish(time.Since(started))
			})
		}
	}
	x.mu.Unlock()
	return x.Wait(ctx)
}

func (x *Index) build() {
	first := min(len(x.roots), 1)
	x.drain(x.roots[:first])
	x.drain(x.roots[first:])
	x.config.Previous = nil // or a mount would keep every index that it ever had
	x.finish(0)
}

func (x *Index) finish(pause time.Duration) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.building, x.retryAt = false, time.Now().Add(min(pause, 5*time.Second))
	x.announce()
}

func (x *Index) announce() {
	close(x.changed)
	x.changed = make(chan struct{})
}

// drain reads the given lists and manifests, and then those that they name.
func (x *Index) drain(candidates []*node) {
	var queue []*node
	x.mu.Lock()
	for _, n := range candidates {
		if n.listsFiles() && (!n.branch.read || n.branch.err != nil) {
			queue = x.enqueue(queue, n)
		}
	}
	x.mu.Unlock()
	for len(queue) > 0 {
		var next []*node
		readings := make([]*reading, len(queue))
		for i, n := range queue {
			readings[i] = x.budget.begin(n)
		}
		_ = task.Ordered(slices.Values(readings), max(x.config.Workers, 1), x.read, func(r *reading, entries []entry, err error) error {
			next = x.merge(r, entries, err, next)
			spareEntries.Put(entries)
			return nil
		})
		queue = next
	}
}

func (x *Index) enqueue(queue []*node, n *node) []*node {
	if n.branch.queued {
		return queue
	}
	if n.branch.queued = true; !n.branch.read {
		x.progress.Found++
	}
	return append(queue, n)
}

func (x *Index) read(r *reading) ([]entry, error) {
	if err := cmp.Or(x.alive.Err(), x.budget.fits(0)); err != nil {
		return nil, err
	}
	x.mu.RLock()
	file := r.node.file()
	x.mu.RUnlock()
	if entries, found := x.config.Previous.entriesOf(file); found {
		return entries, nil
	}
	defer r.collect()
	container, err := x.config.Source.OpenAvro(bound.WithMeter(x.alive, r.take), file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = container.Close() }()
	return r.readEntries(container, file.Kind, x.config.Source.Path)
}

// entriesOf returns copies of what a manifest or list holds, if it was read whole under the same key.
func (x *Index) entriesOf(file File) (entries []entry, found bool) {
	if x == nil || !file.HasKey() && x.config.Encrypted {
		return nil, false
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	n := x.nodes[file.Path]
	if n == nil || n.kind != file.Kind || !n.branch.read || n.branch.err != nil ||
		n.keyMetadata != file.KeyMetadata || n.branch.keyRef != file.KeyRef {
		return nil, false
	}
	for i, child := range slices.Concat(n.branch.live, n.branch.deleted) {
		entries = append(entries, entry{
			node: node{
				path: child.path, location: child.location, keyMetadata: child.keyMetadata,
				size: child.size, kind: child.kind, isParquet: child.isParquet,
			},
			deleted: i >= len(n.branch.live),
		})
	}
	return entries, true
}

// merge records what was read of one list or manifest, and queues the manifests that are new.
func (x *Index) merge(r *reading, entries []entry, err error, queue []*node) []*node {
	var needed int64
	for _, e := range entries {
		needed += int64(e.cost())
	}
	refusal := x.budget.fits(needed)
	if refusal != nil || errors.Is(err, errFull) {
		entries, err = nil, cmp.Or(refusal, err)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	defer x.announce()
	parent, b := r.node, r.node.branch
	kept := linkCost * (len(entries) - len(b.live) - len(b.deleted))
	if !b.read {
		x.progress.Read++
	}
	if b.err == nil && err != nil {
		x.failed = append(x.failed, parent)
	} else if b.err != nil && err == nil {
		x.failed = slices.DeleteFunc(x.failed, func(n *node) bool { return n == parent })
	}
	b.read, b.queued, b.err = true, false, err
	b.live, b.deleted = make([]*node, 0, len(entries)), nil
	for _, e := range entries {
		b.holdsKeys = b.holdsKeys || e.hasKey()
		known := len(x.nodes)
		n, gainedKey := x.add(e.node, parent)
		if len(x.nodes) > known {
			kept += n.cost()
		}
		if e.deleted {
			b.deleted = append(b.deleted, n)
			continue
		}
		b.live = append(b.live, n)
		if parent.needed {
			n.markNeeded()
		}
		if parent.kind == ManifestList && n.listsFiles() && (!n.branch.read || n.branch.err != nil && gainedKey) {
			queue = x.enqueue(queue, n)
		}
	}
	r.end(int64(kept), errors.Is(err, errFull))
	return queue
}

// add returns the index's node for a path. An entry with a key outranks one
// without: a forged or careless manifest must not hide a key that another holds.
func (x *Index) add(found node, parent *node) (n *node, gainedKey bool) {
	n = x.nodes[found.path]
	if n == nil {
		if found.parent = parent; found.listsFiles() && found.branch == nil {
			found.branch = &branch{}
		}
		n = x.keep(found)
		x.nodes[n.path], x.sorted = n, nil
		x.progress.Bytes += found.size
		return n, false
	}
	if gainedKey = !n.hasKey() && found.hasKey(); gainedKey {
		x.progress.Bytes += found.size - n.size
		n.keyMetadata, n.size, n.isParquet, n.parent = x.text.keep(found.keyMetadata), found.size, found.isParquet, parent
		if found.branch != nil && n.branch != nil {
			n.branch.keyRef = found.branch.keyRef
		}
	}
	return n, gainedKey
}
