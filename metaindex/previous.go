package metaindex

import (
	"context"
	"slices"
)

// CatchUp reads the current snapshot, those that Config.Previous lacks, and those that it had
// read. Then it lets go of Previous, or a mount would keep every index that it ever had.
func (x *Index) CatchUp(ctx context.Context) error {
	x.mu.Lock()
	for _, root := range x.later {
		if !x.previous.leftUnread(x.nodes.path(root.id)) {
			x.queue = append(x.queue, root)
		}
	}
	x.mu.Unlock()
	err := x.await(ctx, request{answered: func() bool {
		return x.active == 0 && !slices.ContainsFunc(x.queue, (*branch).pending)
	}})
	x.mu.Lock()
	defer x.mu.Unlock()
	x.forgetPrevious()
	return err
}

// Skip is for an index that goes without CatchUp, and reads only what it is asked for. Of
// the indexes before it, it keeps the latest that has read anything, and lets go of the others.
func (x *Index) Skip() {
	x.mu.Lock()
	defer x.mu.Unlock()
	previous := x.previous
	if previous == nil {
		return
	}
	previous.mu.Lock()
	defer previous.mu.Unlock()
	if previous.progress.Read == 0 {
		x.previous = previous.previous
	}
	previous.forgetPrevious()
}

// Retire is Close for an index that a newer one has replaced. It returns the index's share of the memory
// budget, but lets calls that are under way finish. The collector frees the index after them.
func (x *Index) Retire() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.wantAll = x.wantAll && len(x.requests) > 0
	x.account.Close()
}

// forgetPrevious takes over the cost of the text that the two indexes share.
func (x *Index) forgetPrevious() {
	if x.previous != nil {
		x.previous = nil
		x.account.Force(x.nodes.text.sharedBytes())
	}
}

func (x *Index) leftUnread(path string) bool {
	if x == nil {
		return false
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	b := x.nodes.listing(x.nodes.find(path))
	return b != nil && !b.read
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
			format: child.Format, records: child.Records, hasRecords: child.HasRecords, holdsDeletes: child.HoldsDeletes,
		})
		if b.vectors != nil && b.vectors[i] != nil {
			entries[i].vector = *b.vectors[i]
		}
	}
	return entries, true
}
