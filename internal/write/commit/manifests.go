package commit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"icefs/internal/base/bound"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/write/commit/update"
	"icefs/keymeta"
)

var errAncient = errors.New("rewrite the table's manifests with an engine first")

// manifestsOf returns those of a parent: all of them, since one that was left out would lose its rows.
// A plain list that was cut between two blocks is a doubt, which has been refused.
func manifestsOf(ctx context.Context, t *table.Table, parentID *int64) ([]entries.Manifest, error) {
	if parentID == nil {
		return nil, nil
	}
	which := fmt.Sprint("snapshot ", *parentID)
	if *parentID == t.Meta().CurrentSnapshotID {
		which = fmt.Sprint("its current snapshot, ", *parentID)
	}
	parent := t.Meta().ByID(*parentID)
	if parent == nil {
		return nil, fmt.Errorf("%s lacks %s: roll the table back first", t.Source().URI(), which)
	}
	if parent.ManifestList == "" {
		return nil, fmt.Errorf("snapshot %d has no manifest list: %w", parent.ID, errAncient)
	}
	file := t.List(table.Snapshot{Snapshot: *parent})
	list, err := entries.ReadList(ctx, t.Files(), file)
	if i := slices.IndexFunc(list.Manifests, func(m entries.Manifest) bool { return !m.IsComplete() }); err == nil && i >= 0 {
		err = fmt.Errorf("%s: it has no valid counts for %s: %w", file.Path, list.Manifests[i].Location, errAncient)
	}
	if err != nil {
		return nil, fmt.Errorf("no snapshot can be added while its parent's manifest list cannot be read whole: %w", err)
	}
	return list.Manifests, nil
}

// A snapshotBuilder writes the manifests and the list of one snapshot.
type snapshotBuilder struct {
	*Commit
	// base is the table with the transaction's earlier updates.
	base     *table.Table
	wanted   NewSnapshot
	snapshot update.Snapshot
	changes  *Changes
	listed   []manifest.File
}

// write completes b.snapshot but for its key-id, and returns its list's key.
func (b *snapshotBuilder) write(ctx context.Context) (keymeta.Metadata, error) {
	old, err := manifestsOf(ctx, b.base, b.wanted.Parent)
	if err != nil {
		return keymeta.Metadata{}, err
	}
	for _, added := range b.wanted.Add {
		if err := b.add(ctx, added); err != nil {
			return keymeta.Metadata{}, err
		}
	}
	if err := b.carryOver(ctx, old); err != nil {
		return keymeta.Metadata{}, err
	}
	b.snapshot.Summary = b.changes.summary(b.wanted, b.base.Meta())
	return b.writeList(ctx, &b.snapshot, b.listed)
}

func (b *snapshotBuilder) add(ctx context.Context, added Added) error {
	data := new(bytes.Buffer)
	file, err := added.Layout.WriteManifest(data, 3, b.snapshot.ID, added.Files)
	if err != nil {
		return err
	}
	file.SequenceNumber = b.snapshot.SequenceNumber
	file.MinSequenceNumber = b.snapshot.SequenceNumber
	err = manifest.Each(bytes.NewReader(data.Bytes()), bound.MeterOf(ctx), func(e *manifest.Entry) error {
		if e.SequenceNumber != manifest.Absent {
			file.MinSequenceNumber = min(file.MinSequenceNumber, e.SequenceNumber)
		}
		b.changes.Add(file.SpecID, e)
		return nil
	})
	if err != nil {
		return err
	}
	return b.store(ctx, file, data.Bytes())
}

// store writes a manifest and lists it, unless it is empty.
func (b *snapshotBuilder) store(ctx context.Context, file manifest.File, data []byte) error {
	if count, _ := file.Entries(); count == 0 {
		return nil
	}
	file, err := b.StoreManifest(ctx, file, data)
	if err != nil {
		return err
	}
	b.listed = append(b.listed, file)
	b.changes.manifestsCreated++
	return nil
}

// A merger is a manifest that is being filled with the entries of others.
type merger struct {
	manifest.Rewriter
	form string
}

// carryOver lists, rewrites, merges or leaves out each of the parent's manifests.
func (b *snapshotBuilder) carryOver(ctx context.Context, old []entries.Manifest) error {
	removal := b.wanted.Remove
	isMerged := b.chooseMerged(old)
	var unfinished []*merger
	for _, m := range old {
		var err error
		switch {
		case removal.Lost[m.Stored.Path]:
			err = b.checkLoss(ctx, string(m.Location))
			b.changes.countLost(m.File)
		case m.Files[manifest.Added]+m.Files[manifest.Existing] == 0 && m.Files[manifest.Deleted] > 0:
			// it only tells what an earlier snapshot removed
		case isMerged(m):
			unfinished, err = b.rewrite(ctx, m, unfinished, b.wanted.Merge.TargetBytes)
		case removal.Rewritten[m.Stored.Path] || removal.Erase && m.Files[manifest.Deleted] > 0:
			_, err = b.rewrite(ctx, m, nil, 0)
		default:
			b.listed = append(b.listed, m.File)
			b.changes.manifestsKept++
		}
		if err != nil {
			return err
		}
	}
	b.changes.manifestsReplaced = len(old) - b.changes.manifestsKept
	for _, into := range unfinished {
		if err := b.finish(ctx, into); err != nil {
			return err
		}
	}
	return nil
}

// chooseMerged counts the manifests that the snapshot has added, as Java does, but leaves them for a later one to merge.
func (b *snapshotBuilder) chooseMerged(old []entries.Manifest) func(entries.Manifest) bool {
	type group struct {
		specID  int
		deletes bool
	}
	merge := b.wanted.Merge
	small, added := map[group]int{}, map[group]int{}
	for _, m := range b.listed {
		added[group{m.SpecID, m.Deletes}]++
	}
	for _, m := range old {
		if m.Length < merge.TargetBytes {
			small[group{m.SpecID, m.Deletes}]++
		}
	}
	return func(m entries.Manifest) bool {
		g := group{m.SpecID, m.Deletes}
		return m.Length < merge.TargetBytes && small[g] > 1 && small[g]+added[g] >= merge.MinCount
	}
}

// rewrite moves a manifest's entries into a merger of its form, finishes that once it has targetBytes, and returns those that are still unfinished.
func (b *snapshotBuilder) rewrite(ctx context.Context, m entries.Manifest, unfinished []*merger, targetBytes int64) ([]*merger, error) {
	src, err := b.base.Files().OpenAvro(ctx, m.Stored)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.Stored.Path, err)
	}
	defer func() { _ = src.Close() }()
	source, err := manifest.NewSource(src, m.File)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.Stored.Path, err)
	}
	form := source.Form()
	at := slices.IndexFunc(unfinished, func(other *merger) bool { return other.form == form })
	if at < 0 {
		at = len(unfinished)
		rewriter := manifest.Rewriter{SnapshotID: b.snapshot.ID, SequenceNumber: b.snapshot.SequenceNumber, Erase: b.wanted.Remove.Erase}
		unfinished = append(unfinished, &merger{Rewriter: rewriter, form: form})
	}
	into := unfinished[at]
	var misplaced error
	err = into.Add(source, func(e *manifest.Entry) bool {
		if !b.wanted.Remove.Rewritten[m.Stored.Path] || !b.wanted.Remove.Drop(e) {
			return false
		}
		b.changes.Remove(m.SpecID, e)
		if misplaced == nil {
			misplaced = b.checkLoss(ctx, string(e.Location))
		}
		return true
	})
	if err := cmp.Or(err, misplaced); err != nil {
		return nil, fmt.Errorf("%s: %w", m.Stored.Path, err)
	}
	if into.Size() < targetBytes {
		return unfinished, nil
	}
	return slices.Delete(unfinished, at, at+1), b.finish(ctx, into)
}

func (b *snapshotBuilder) finish(ctx context.Context, m *merger) error {
	file, data, err := m.Finish()
	if err != nil {
		return err
	}
	return b.store(ctx, file, data)
}
