package verify

import (
	"context"

	"icefs/internal/table"
	"icefs/internal/table/envelope"
)

func (r *verifier) isForgeable(s table.Snapshot) bool {
	return r.table.Meta.Encrypted() && s.Key.IsZero()
}

// checkSnapshots reports the snapshots that anyone could have forged.
func (r *verifier) checkSnapshots(ctx context.Context) error {
	t := r.table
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

// checkRefs reports faults in the metadata file itself. Otherwise a table that has lost all its files would pass.
func (r *verifier) checkRefs(context.Context) error {
	t := r.table
	if t.Snapshot != "" {
		return nil
	}
	v := r.aboutMetadata(t.Source.Name)
	for _, inconsistency := range t.Meta.Inconsistencies() {
		v.add(Corrupt, "%s: open an older metadata file", inconsistency)
		r.blind = true
	}
	return r.record(v)
}
