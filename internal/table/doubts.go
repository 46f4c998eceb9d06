package table

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/table/discover"
)

// Doubts returns why an answer about these snapshots may be wrong, as joined fault.Doubts, or nil.
// It leaves out those that the user accepts. It reads only the lists that no key protects.
func (t *Table) Doubts(ctx context.Context, snapshots ...Snapshot) error {
	doubts := []error{t.doubtOfChoice(), t.doubtOfForgery(ctx, snapshots)}
	for _, s := range snapshots {
		doubts = append(doubts, t.CheckListWhole(ctx, s))
	}
	return errors.Join(append(doubts, ctx.Err())...)
}

func (v *version) accepts(kind fault.DoubtKind) bool { return slices.Contains(v.options.Accept, kind) }

func (v *version) doubtOfChoice() error {
	const mostNamed = 5
	names := v.source.PassedOver
	if len(names) == 0 || v.accepts(fault.NewerMetadata) {
		return nil
	}
	list := strings.Join(names[:min(len(names), mostNamed)], ", ")
	if len(names) > mostNamed {
		list += fmt.Sprintf(" and %d more", len(names)-mostNamed)
	}
	return fault.Doubtf(fault.NewerMetadata, "%s may be newer than %s, which is in use: name the current file as TABLE, use --catalog, or add --accept %s",
		list, v.source.Name, fault.NewerMetadata)
}

func (t *Table) doubtOfForgery(ctx context.Context, snapshots []Snapshot) error {
	if t.accepts(fault.PlaintextSnapshot) || !t.meta.Encrypted() {
		return nil
	}
	var forgeable []int64
	for _, s := range snapshots {
		if t.isForgeable(ctx, s) {
			forgeable = append(forgeable, s.ID)
		}
	}
	if len(forgeable) == 0 {
		return nil
	}
	subject := fmt.Sprintf("snapshot %d of this encrypted table has", forgeable[0])
	if len(forgeable) > 1 {
		subject = fmt.Sprintf("%d snapshots of this encrypted table, among them %d, have", len(forgeable), forgeable[0])
	}
	return fault.Doubtf(fault.PlaintextSnapshot, "%s no key under its master key, so anyone who can write to the folder could have forged it: "+
		"open the table with --catalog, choose another snapshot, or find out who committed it and add --accept %s", subject, fault.PlaintextSnapshot)
}

// isForgeable reports whether a snapshot of an encrypted table could have been made without the master key.
func (t *Table) isForgeable(ctx context.Context, s Snapshot) bool {
	if t.vouchedWhole && !s.Expired || s.Key.KeyID != "" || s.Key.Inline != nil {
		return false
	}
	if s.ManifestList == "" || s.Key.Raw != "" { // a key in the clear proves nothing
		return true
	}
	// An encrypted list whose key was lost is damage, which reading it reports.
	if t.List(s).HasKey() {
		return false
	}
	return fault.Of(t.plainList(ctx, s).err) != fault.NoKey
}

// findNewerTables adds to PassedOver the files that have a lower version than the chosen one, but came after it.
func (v *version) findNewerTables(ctx context.Context) error {
	if v.source.edited != nil || v.source.Damaged != "" {
		return nil
	}
	newer, err := discover.NewerBelow(ctx, v.source.Store, v.source.Name, v.meta, v.source.beside)
	v.source.PassedOver = append(slices.Clip(v.source.PassedOver), newer...)
	return err
}
