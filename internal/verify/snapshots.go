package verify

import (
	"context"
	"maps"
	"slices"

	"icefs/internal/envelope"
	"icefs/internal/table"
)

func (r *verifier) isForgeable(s table.Snapshot) bool {
	return r.table.Meta.Encrypted() && s.Key.IsZero()
}

// checkSnapshots reports what is wrong in the metadata file itself.
func (r *verifier) checkSnapshots(ctx context.Context) error {
	t := r.table
	if err := r.checkRefs(); err != nil {
		return err
	}
	for _, s := range t.Snapshots {
		if !r.isForgeable(s) || s.Expired && t.Snapshot == "" {
			continue
		}
		var v verdict
		if s.ManifestList != "" {
			list, err := t.Describe(ctx, t.Path(s.ManifestList))
			if err != nil {
				return err
			}
			if list.Envelope != envelope.None {
				continue // the key was lost, which the list's own finding says
			}
			v.Record = list
		}
		v.add(PlaintextSnapshot, "snapshot %d has no key, so anyone who can write to the table's folder could have forged it: find out who committed it before trusting its rows", s.ID)
		if err := r.record(&v); err != nil {
			return err
		}
	}
	return nil
}

// checkRefs finds branches and tags whose snapshot is gone, and snapshots that lead to nothing.
// Otherwise a table that has lost all its files would pass.
func (r *verifier) checkRefs() error {
	t := r.table
	if t.Snapshot != "" {
		return nil
	}
	retained := map[int64]bool{}
	for _, s := range t.Meta.Snapshots {
		retained[s.ID] = true
	}
	var v verdict
	if t.Source.Store == t.Folder {
		v.Path = t.Source.Name
	}
	for _, name := range slices.Sorted(maps.Keys(t.Meta.Refs)) {
		if id := t.Meta.Refs[name].SnapshotID; !retained[id] {
			v.add(Corrupt, "the ref %q points at snapshot %d, which the metadata file does not have: open an older metadata file", name, id)
		}
	}
	for _, s := range t.Meta.Snapshots {
		if s.ManifestList == "" && s.Manifests == nil {
			v.add(Corrupt, "snapshot %d has neither a manifest-list nor manifests: open an older metadata file", s.ID)
		}
	}
	return r.record(&v)
}
