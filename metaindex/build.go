package metaindex

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/keymeta"
)

// Retry reads again the manifests and lists that failed, since an outage ends and
// damage gets mended, and waits for the outcome. Tries are spaced, so that a
// caller may ask at every miss.
func (x *Index) Retry(ctx context.Context) error {
	x.mu.Lock()
	if now := time.Now(); !x.building && x.alive.Err() == nil && !now.Before(x.retryAt) {
		again := slices.DeleteFunc(slices.Clone(x.failed), func(b *branch) bool {
			return !fault.Transient(b.err) && fault.Of(b.err) != fault.Missing && now.Before(b.readAt.Add(damagePause))
		})
		if len(again) > 0 {
			x.building = true
			x.passes.Go(func() {
				x.drain(again)
				x.finish(time.Since(now))
			})
		}
	}
	x.mu.Unlock()
	return x.Wait(ctx)
}

// damagePause is how long a damaged manifest or list is left alone.
const damagePause = time.Second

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
func (x *Index) drain(candidates []*branch) {
	var queue []*branch
	x.mu.Lock()
	for _, b := range candidates {
		if x.nodes.listing(b.id) != nil && (!b.read || b.err != nil) {
			queue = x.enqueue(queue, b)
		}
	}
	x.mu.Unlock()
	for len(queue) > 0 {
		var next []*branch
		readings := make([]*reading, len(queue))
		for i, b := range queue {
			readings[i] = x.budget.begin(b)
		}
		_ = task.Ordered(slices.Values(readings), max(x.config.Workers, 1), x.read, func(r *reading, entries []entry, err error) error {
			next = x.merge(r, entries, err, next)
			spareEntries.Put(entries)
			return nil
		})
		queue = next
	}
}

func (x *Index) enqueue(queue []*branch, b *branch) []*branch {
	if b.queued {
		return queue
	}
	if b.queued = true; !b.read {
		x.progress.Found++
	}
	return append(queue, b)
}

func (x *Index) read(r *reading) ([]entry, error) {
	if err := cmp.Or(x.alive.Err(), x.budget.fits(0)); err != nil {
		return nil, err
	}
	x.mu.RLock()
	file := x.nodes.file(r.branch.id)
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
	b := x.nodes.listing(x.nodes.find(file.Path))
	if b == nil || !b.read || b.err != nil {
		return nil, false
	}
	if known := x.nodes.file(b.id); known.Kind != file.Kind || known.KeyMetadata != file.KeyMetadata || known.KeyRef != file.KeyRef {
		return nil, false
	}
	for i, id := range slices.Concat(b.live, b.deleted) {
		child := x.nodes.file(id)
		entries = append(entries, entry{
			path: child.Path, location: child.Location, keyMetadata: child.KeyMetadata,
			size: child.Size, kind: child.Kind, deleted: i >= len(b.live),
			format: child.Format, records: child.Records, hasRecords: child.HasRecords,
		})
		if b.vectors != nil && b.vectors[i] != nil {
			entries[i].vector = *b.vectors[i]
		}
	}
	return entries, true
}

// merge records what was read of one list or manifest, and queues the manifests that are new.
func (x *Index) merge(r *reading, entries []entry, err error, queue []*branch) []*branch {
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
	b, parent := r.branch, x.nodes.at(r.branch.id)
	kept := linkCost * (len(entries) - len(b.live) - len(b.deleted))
	if !b.read {
		x.progress.Read++
	}
	if b.err == nil && err != nil {
		x.failed = append(x.failed, b)
	} else if b.err != nil && err == nil {
		x.failed = slices.DeleteFunc(x.failed, func(other *branch) bool { return other == b })
	}
	b.read, b.readAt, b.queued, b.err = true, time.Now(), false, err
	b.live, b.deleted = make([]nodeID, 0, len(entries)), nil
	for i := range entries {
		e, known := &entries[i], x.nodes.count
		b.holdsKeys = b.holdsKeys || e.keyMetadata != ""
		id, gainedKey := x.add(e, keymeta.Ref{}, b.id)
		if x.nodes.count > known {
			kept += e.cost()
		}
		if e.deleted {
			b.deleted = append(b.deleted, id)
			continue
		}
		b.live = append(b.live, id)
		if parent.needed {
			x.nodes.markNeeded(id)
		}
		if child := x.nodes.listing(id); parent.kind == ManifestList && child != nil && (!child.read || child.err != nil && gainedKey) {
			queue = x.enqueue(queue, child)
		}
	}
	kept += x.addVectors(b, entries)
	r.end(int64(kept), errors.Is(err, errFull))
	return queue
}

// add returns the index's node for an entry, or for a root with its keyRef. An entry with a key
// outranks one without: a forged or careless manifest must not hide a key that another holds.
func (x *Index) add(e *entry, keyRef keymeta.Ref, parent nodeID) (id nodeID, gainedKey bool) {
	id, added := x.nodes.findOrAdd(e, parent)
	if added {
		x.progress.Bytes, x.sorted = x.progress.Bytes+e.size, nil
	} else if gainedKey = !x.nodes.hasKey(id) && (e.keyMetadata != "" || !keyRef.IsZero()); gainedKey {
		n := x.nodes.at(id)
		x.progress.Bytes += e.size - n.size
		n.keyMetadata, n.size, n.format, n.parent = x.nodes.text.keep(e.keyMetadata), e.size, e.format, parent
		n.records, n.hasRecords = e.records, e.hasRecords
	}
	if parent == noNode && (added || gainedKey) {
		x.nodes.branchOf(id).keyRef = keyRef
	}
	return id, gainedKey
}
