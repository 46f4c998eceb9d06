package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"icefs/internal/catalog"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
	"icefs/keymeta"
)

var (
	errKeysDropped = errors.New("the catalog does not keep encryption keys, so nobody could read the new snapshot")
	errRekeyed     = errors.New("another writer changed the table's master key in the meantime: try again")
	withdrawal     = catalog.Change{Withdraws: true}
)

// sendInTwoSteps commits snapshots, which some catalogs store without their keys. The snapshots and keys go first, on
// no branch. All that readers would notice follows in one request, once the catalog's metadata file is seen to have them.
func (r *restCommit) sendInTwoSteps(ctx context.Context) (location string, err error) {
	unseen, visible := splitUpdates(r.tx)
	location, err = r.send(ctx, catalog.Change{}, r.requirements, unseen)
	if err != nil {
		return "", r.afterFirstStepFailed(ctx, err)
	}
	err = r.checkKept(ctx, r.snapshots)
	if err == nil && len(visible) > 0 {
		location, err = r.send(ctx, catalog.Change{}, r.requirements, visible)
	}
	if err != nil {
		if !isUnknown(err) {
			r.withdraw(ctx)
		}
		return "", err
	}
	r.newFiles.keep()
	retained := slices.DeleteFunc(slices.Clone(r.snapshots), func(s update.Snapshot) bool { return r.expected.ByID(s.ID) == nil })
	err = r.checkKept(ctx, retained)
	if errors.Is(err, errKeysDropped) {
		return "", r.rollBack(ctx, err)
	}
	if err != nil {
		r.Table.Log().Warn("the commit is done, but could not be read back: run `icefs verify`", "error", err)
	}
	return location, nil
}

// splitUpdates counts a removal that makes way for a key of the same id among the additions.
func splitUpdates(tx *update.Transaction) (unseen, visible []update.Update) {
	for i, u := range tx.Updates {
		isUnseen := false
		switch u := u.(type) {
		case update.AddSnapshot, update.AddKey, update.UpgradeFormatVersion: // the snapshots may need the version
			isUnseen = true
		case update.RemoveKey:
			if i+1 < len(tx.Updates) {
				next, adds := tx.Updates[i+1].(update.AddKey)
				isUnseen = adds && next.Key.KeyID == u.ID
			}
		}
		if isUnseen {
			unseen = append(unseen, u)
		} else {
			visible = append(visible, u)
		}
	}
	return unseen, visible
}

func (r *restCommit) afterFirstStepFailed(ctx context.Context, failure error) error {
	first := r.snapshots[0]
	if isUnknown(failure) {
		r.newFiles.keep()
		return fmt.Errorf("main has not moved, but snapshot %d may be left on no branch, so its files were kept: %v", first.ID, failure)
	}
	// A commit to another branch takes the sequence number without failing a requirement.
	refreshed := r.refresh(ctx) == nil
	if refreshed && r.Table != r.before {
		failure = fmt.Errorf("%w (%v)", catalog.ErrConflict, failure)
	}
	if !refreshed || hasSnapshot(r.Table.Meta(), first) { // a proxy may have sent it twice
		r.withdraw(ctx)
	}
	return failure
}

// checkKept reads the table again, and looks for some new snapshots, with their keys and those of their parents.
func (r *restCommit) checkKept(ctx context.Context, snapshots []update.Snapshot) error {
	if err := r.refresh(ctx); err != nil {
		return err
	}
	now, before := r.Table.Meta(), r.before.Meta()
	if !slices.Contains([]string{"", before.MasterKeyID(), r.expected.MasterKeyID()}, now.MasterKeyID()) {
		return errRekeyed
	}
	sent := r.before.Keys().Ring().WithEntries(slices.Concat(r.expected.Keys, before.Keys))
	stored := sent.WithEntries(now.Keys)
	lostKeys := func(id int64, key keymeta.Ref) bool {
		found := now.ByID(id)
		return found != nil && !slices.EqualFunc(stored.Chain(found.Key), sent.Chain(key), tablemeta.SameKey)
	}
	for _, s := range snapshots {
		if s.ParentID != nil {
			if parent := before.ByID(*s.ParentID); parent != nil && lostKeys(parent.ID, parent.Key) {
				return fmt.Errorf("%w. It has ALSO DROPPED THE KEYS OF OLDER SNAPSHOTS: keep %s, which has them, and register it in a catalog that supports encryption",
					errKeysDropped, r.before.Source().URI())
			}
		}
		if !hasSnapshot(now, s) {
			return fmt.Errorf("the catalog accepted snapshot %d, but %s does not have it: try again", s.ID, r.Table.Source().URI())
		}
		if lostKeys(s.ID, keymeta.Ref{KeyID: s.KeyID}) {
			return fmt.Errorf("%w, and main has not moved: upgrade the catalog, or %s", errKeysDropped, useDetached)
		}
	}
	return nil
}

// withdraw takes back the snapshots, unless a ref has them. The KEK stays, since another writer may be using it.
func (r *restCommit) withdraw(ctx context.Context) {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	err := r.refresh(ctx)
	if r.showsSnapshotOf(r.tx) { // a proxy sent the commit twice
		r.newFiles.keep()
		return
	}
	now := r.Table.Meta()
	present, older := update.KeysByID(now.Keys), update.KeysByID(r.before.Meta().Keys)
	var snapshots update.RemoveSnapshots
	var keys []update.Update
	for _, s := range r.snapshots {
		if hasSnapshot(now, s) || now.ByID(s.ID) == nil { // or another writer has chosen the same id
			snapshots.IDs = append(snapshots.IDs, s.ID)
		}
		_, isPresent := present[s.KeyID]
		_, isOlder := older[s.KeyID]
		if isPresent && !isOlder {
			keys = append(keys, update.RemoveKey{ID: s.KeyID})
		}
	}
	if err == nil && len(snapshots.IDs) > 0 {
		_, err = r.send(ctx, withdrawal, nil, append([]update.Update{snapshots}, keys...))
	}
	if err != nil {
		r.newFiles.keep()
		r.Table.Log().Warn(fmt.Sprintf("snapshot %d may be left on no branch, with its files, until it expires", r.snapshots[0].ID), "error", err)
	}
}

// rollBack moves the refs off snapshots that have lost their keys.
func (r *restCommit) rollBack(ctx context.Context, cause error) error {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	if err := r.moveRefsBack(ctx); err != nil {
		return fmt.Errorf("%w; the table has snapshot %d and could not be moved back (%v): roll it back to the snapshot before that", errKeysDropped, r.snapshots[0].ID, err)
	}
	r.withdraw(ctx)
	return fmt.Errorf("main was rolled back: %w", cause)
}

func (r *restCommit) moveRefsBack(ctx context.Context) error {
	var back update.Transaction
	for _, moved := range update.All[update.SetRef](r.tx) {
		back.Require(update.RefUnmoved(r.expected, moved.Name))
		old, existed := r.before.Meta().Refs[moved.Name]
		if !existed {
			back.Add(update.RemoveRef{Name: moved.Name})
			continue
		}
		ref, err := update.MoveRef(r.before.Meta(), moved.Name, old.SnapshotID)
		if err != nil {
			return err
		}
		back.Add(ref)
	}
	_, err := r.send(ctx, withdrawal, back.Requirements, back.Updates)
	return err
}
