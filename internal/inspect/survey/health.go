// Package survey says how a table stands: which files each snapshot needs, which of them cannot be
// read, and which keys are lost, borrowed or unused. It stores nothing, and drops nothing.
package survey

import (
	"context"
	"fmt"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
)

// Health says which of a table's files cannot be read, and which snapshots suffer from that.
type Health struct {
	// Problems has the reasons by path. After adding to it, call Recount.
	Problems map[string]error
	// Tallies counts them by snapshot id.
	Tallies map[int64]Tally

	table *table.Table
}

// Take finds what shows without reading data files.
func Take(ctx context.Context, t *table.Table) (*Health, error) {
	problems, err := Problems(ctx, t)
	if err != nil {
		return nil, err
	}
	return HealthOf(ctx, t, problems)
}

// HealthOf is Take for a caller who has looked at the files itself.
func HealthOf(ctx context.Context, t *table.Table, problems map[string]error) (*Health, error) {
	h := &Health{Problems: problems, table: t}
	return h, h.Recount(ctx)
}

// Problems returns, by path, why files that the table names cannot be read, as
// far as is known without reading their data.
func Problems(ctx context.Context, t *table.Table) (map[string]error, error) {
	problems := map[string]error{}
	err := inventory.EachEver(ctx, t, func(r inventory.Record) error {
		switch {
		case r.Location == nil || r.Status == fault.OK:
		case r.Status == fault.Missing && !table.IsExternal(r.Path):
			problems[r.Path] = inventory.ErrMissing // shared, since a whole table's data can be missing
		default:
			problems[r.Path] = r.Err()
		}
		return nil
	})
	return problems, err
}

// Recount brings Tallies up to date with Problems.
func (h *Health) Recount(ctx context.Context) (err error) {
	h.Tallies, err = Count(ctx, h.table, func(path string) bool { return h.Problems[path] != nil })
	return err
}

// IsWhole reports whether a snapshot's files are all known, and none has a problem.
func (h *Health) IsWhole(snapshotID int64) bool { return h.Tallies[snapshotID].IsClear() }

// Why says what is wrong with a file.
func (h *Health) Why(path string) string {
	return fmt.Sprintf("%s is %s (%v)", path, fault.Of(h.Problems[path]), h.Problems[path])
}

// Describe says why a snapshot is not whole.
func (h *Health) Describe(snapshotID int64) string {
	tally := h.Tallies[snapshotID]
	switch tally.Count {
	case 0:
		return "it names no manifests that can be read"
	case 1:
		return h.Why(tally.First)
	}
	return fmt.Sprintf("%s, and %s cannot be read", h.Why(tally.First), text.Count(tally.Count-1, "other file"))
}
