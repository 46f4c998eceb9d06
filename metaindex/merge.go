package metaindex

import (
	"cmp"
	"errors"
	"slices"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/base/task"
	"icefs/keymeta"
)

// A reading is one list or manifest on its way into the index.
type reading struct {
	*ticket
	branch   *branch
	file     File
	account  *memory.Account
	previous *Index
	refusal  error
	// entries and err are set once done is closed.
	done    chan struct{}
	entries []entry
	err     error
}

func (x *Index) read(r *reading) {
	defer close(r.done)
	r.err = task.Guard(func() (err error) {
		r.entries, err = x.entriesFor(r)
		return err
	})
}

func (x *Index) entriesFor(r *reading) ([]entry, error) {
	if r.refusal != nil {
		return nil, r.refusal
	}
	if entries, found := r.previous.entriesOf(r.file); found {
		return entries, nil
	}
	defer r.collect()
	entries, err := x.parse(r)
	if r.file.HasKey() {
		err = fault.OfKeyed(err)
	}
	return entries, err
}

func (x *Index) parse(r *reading) ([]entry, error) {
	container, err := x.config.Source.OpenAvro(bound.WithMeter(x.alive, r.take), r.file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = container.Close() }()
	return r.readEntries(container, r.file.Kind, x.config.Source.Path)
}

// merge charges a reading's entries to the memory budget, and records them or its failure.
func (x *Index) merge(r *reading) {
	entries, err := r.entries, r.err
	defer r.end()
	defer entryPool.Put(entries)
	var charged int64
	for i := range entries {
		charged += int64(entries[i].cost())
	}
	refusal := err
	if !errors.Is(err, memory.ErrFull) {
		refusal = x.account.Charge(charged) // not under the lock, since it may close other tables
	}
	if refusal != nil {
		charged = 0
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.refusal = cmp.Or(x.refusal, refusal)
	if x.refusal != nil {
		entries, err = nil, x.refusal
	}
	b := r.branch
	if b.err == nil && err != nil {
		x.failed = append(x.failed, b)
	} else if b.err != nil && err == nil {
		x.failed = slices.DeleteFunc(x.failed, func(other *branch) bool { return other == b })
	}
	b.err = err
	x.markRead(b)
	x.account.Release(charged - int64(x.record(b, entries)))
	if x.unread == 0 {
		x.forgetPrevious()
	}
}

// record adds a list's or manifest's entries, queues the manifests that are new, and returns the memory that it took.
func (x *Index) record(b *branch, entries []entry) (cost int) {
	var earlier *nodes
	if x.previous != nil {
		x.previous.mu.RLock()
		defer x.previous.mu.RUnlock()
		earlier = &x.previous.nodes
	}
	parent, knownFiles, knownText := x.nodes.at(b.id), x.nodes.count, x.nodes.text.ownBytes
	cost = linkCost * (len(entries) - len(b.live) - len(b.deleted))
	b.live, b.deleted = make([]nodeID, 0, len(entries)), nil
	for i := range entries {
		e := &entries[i]
		b.holdsKeys = b.holdsKeys || e.keyMetadata != ""
		newest := nodeID(x.nodes.count)
		id, gainedKey := x.add(e, keymeta.Ref{}, b.id, earlier)
		if e.deleted {
			if b.early && id > newest {
				x.nodes.at(id).tentative = true
			}
			b.deleted = append(b.deleted, id)
			continue
		}
		if b.current && x.nodes.at(id).tentative {
			x.confirm(id, e, b.id)
		}
		b.live = append(b.live, id)
		if parent.needed {
			x.nodes.markNeeded(id)
		}
		if child := x.nodes.listing(id); parent.kind == ManifestList && child != nil && (!child.read || child.err != nil && gainedKey) {
			x.markDue(child)
			if b == x.roots[0] && !child.current && !child.read {
				child.current, x.currentUnread = true, x.currentUnread+1
			}
			if !child.queued || child.read {
				child.queued, x.queue = true, append(x.queue, child)
			}
		}
	}
	return cost + entryCost*(x.nodes.count-knownFiles) + x.nodes.text.ownBytes - knownText + x.addVectors(b, entries)
}

// add returns the index's node for an entry, or for a root with its keyRef. An entry with a key
// outranks one without: a forged or careless manifest must not hide a key that another holds.
func (x *Index) add(e *entry, keyRef keymeta.Ref, parent nodeID, earlier *nodes) (id nodeID, gainedKey bool) {
	id, added := x.nodes.findOrAdd(e, parent, earlier)
	if added {
		x.progress.Bytes, x.sorted = x.progress.Bytes+e.size, nil
	} else if !x.nodes.hasKey(id) && (e.keyMetadata != "" || !keyRef.IsZero()) {
		gainedKey = true
		x.nodes.at(id).keyMetadata = x.nodes.text.keep(e.keyMetadata)
		x.describe(id, e, parent)
	}
	if parent == noNode && (added || gainedKey) {
		x.nodes.branchOf(id).keyRef = keyRef
	}
	return id, gainedKey
}

// confirm lets a live entry of the current snapshot replace what a DELETED one said out of turn.
func (x *Index) confirm(id nodeID, e *entry, parent nodeID) {
	n := x.nodes.at(id)
	n.tentative = false
	if e.keyMetadata != "" || !x.nodes.hasKey(id) {
		x.nodes.keepText(n, e, nil)
		x.describe(id, e, parent)
	}
}

func (x *Index) describe(id nodeID, e *entry, parent nodeID) {
	n := x.nodes.at(id)
	x.progress.Bytes += e.size - n.size
	n.size, n.format, n.parent, n.records, n.hasRecords = e.size, e.format, parent, e.records, e.hasRecords
}
