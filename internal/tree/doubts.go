package tree

import (
	"context"
	"errors"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/table"
	"icefs/internal/write/rewrite"
)

// DoubtsTimeout bounds the wait of status.json for the lists that tell whether there is a doubt.
const DoubtsTimeout = 2 * time.Second

// A Doubt is a fault.Doubt as status.json has it.
type Doubt struct {
	Doubt  fault.DoubtKind `json:"doubt"`
	Reason string          `json:"reason"`
}

// Doubts returns why what the tree shows may be wrong or incomplete.
func (t *Tree) Doubts(ctx context.Context) []Doubt { return t.view.Load().doubts(ctx) }

func (v *view) doubts(ctx context.Context) []Doubt {
	snapshots := v.table.History().Snapshots()
	if !v.table.Meta().Encrypted() { // each of its lists would have to be read
		snapshots = v.selected()
	}
	doubts := []Doubt{}
	for _, doubt := range fault.DoubtsIn(v.table.Doubts(ctx, snapshots...)) {
		doubts = append(doubts, Doubt{doubt.Kind, doubt.Err.Error()})
	}
	return doubts
}

// selected returns the snapshot that is read by default, if there is one.
func (v *view) selected() []table.Snapshot {
	if selected, err := v.table.History().Selected(); err == nil {
		return []table.Snapshot{selected.Snapshot}
	}
	return nil
}

// checkSnapshots fails for snapshots that could be forged, or whose lists were cut short.
func (v *view) checkSnapshots(ctx context.Context, snapshots ...table.Snapshot) error {
	failures := []error{ctx.Err()}
	for _, doubt := range fault.DoubtsIn(v.table.Doubts(ctx, snapshots...)) {
		if doubt.Kind != fault.NewerMetadata {
			failures = append(failures, doubt)
		}
	}
	return fault.Mark(fault.Unreadable, errors.Join(failures...))
}

// checkForgery fails if the snapshot that an engine reads by default could be forged. So it does
// for any such snapshot that names its manifests itself, since it has no list that could fail.
func (d plainDir) checkForgery(ctx context.Context) error {
	if !d.table.Meta().Encrypted() {
		return nil
	}
	snapshots := d.selected()
	for _, s := range d.table.History().Snapshots() {
		if s.ManifestList == "" {
			snapshots = append(snapshots, s)
		}
	}
	for _, doubt := range fault.DoubtsIn(d.table.Doubts(ctx, snapshots...)) {
		if doubt.Kind == fault.PlaintextSnapshot {
			return doubt
		}
	}
	return ctx.Err()
}

// check fails for a file of .icefs/table that would lead an engine to a snapshot that is in doubt.
func (d plainDir) check(ctx context.Context, path string) error {
	if err := d.checkForgery(ctx); err != nil {
		return err
	}
	return d.checkSnapshots(ctx, d.keylessLists()[path]...)
}

// findKeylessLists returns the snapshots that no key protects, by their lists' names in .icefs/table.
func (v *view) findKeylessLists() map[string][]table.Snapshot {
	lists := map[string][]table.Snapshot{}
	for _, s := range v.table.History().Snapshots() {
		if s.ManifestList != "" && s.Key.KeyID == "" {
			name := rewrite.Name(v.table.List(s))
			lists[name] = append(lists[name], s)
		}
	}
	return lists
}
