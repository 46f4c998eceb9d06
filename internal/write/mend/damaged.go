package mend

import (
	"context"
	"errors"
	"fmt"

	"icefs/internal/base/task"
	"icefs/internal/inspect/survey"
	"icefs/internal/table"
)

// DamagedSnapshots reads every file of a table, and returns the snapshots that need one that is proven lost.
// It names them in a plan. It fails if a file cannot be read and may be sound, or if a repair would bring a key back.
func DamagedSnapshots(ctx context.Context, t *table.Table, plan *Plan, progress task.Progress) (map[int64]bool, error) {
	if progress == nil {
		progress = task.NoProgress{}
	}
	keys, err := survey.FindLostKeys(ctx, t)
	err = errors.Join(err, keys.Incomplete)
	if err != nil {
		return nil, fmt.Errorf("the search for lost keys could not be finished: %w", err)
	}
	if len(keys.Found) > 0 {
		return nil, fmt.Errorf("a lost key can be restored (%s): run `icefs repair` first", keys.Found[0])
	}
	health, err := survey.Take(ctx, t)
	if err != nil {
		return nil, err
	}
	d := &damage{Health: health, table: t, examined: t.History().Snapshots()}
	if err := d.verify(ctx, t, false, progress); err != nil {
		return nil, err
	}
	if err := d.prove(ctx); err != nil {
		return nil, err
	}
	tallies, err := survey.Count(ctx, t, func(path string) bool { return d.lost[path] })
	if err != nil {
		return nil, err
	}
	damaged := map[int64]bool{}
	var lines []string
	for _, s := range d.examined {
		switch {
		case tallies[s.ID].Count > 0:
			damaged[s.ID] = true
			lines = append(lines, fmt.Sprintf("snapshot %d: %s", s.ID, d.Why(tallies[s.ID].First)))
		case !d.IsWhole(s.ID):
			return nil, fmt.Errorf("snapshot %d may well be sound, though %s: remove the cause and try again, or name it with --snapshot", s.ID, d.Describe(s.ID))
		}
	}
	if len(lines) > 0 {
		plan.Say("These snapshots are damaged:")
		plan.List(len(lines), func(i int) string { return lines[i] })
	}
	return damaged, nil
}
