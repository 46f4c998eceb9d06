package mend

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/inspect/verify"
	"icefs/internal/table"
	"icefs/metaindex"
)

// damage is what cannot be read of a table.
type damage struct {
	table *table.Table
	// problems has the reasons by path, and tallies counts them by snapshot.
	problems map[string]error
	tallies  map[int64]table.Tally
	// flaws are the findings about the current snapshot's files that icefs can read.
	flaws []verify.Finding
}

// damageOf finds what shows without reading data files.
func damageOf(ctx context.Context, t *table.Table) (d *damage, err error) {
	d = &damage{table: t}
	if d.problems, err = t.Problems(ctx); err != nil {
		return nil, err
	}
	return d, d.tally(ctx)
}

func (d *damage) tally(ctx context.Context) (err error) {
	d.tallies, err = d.table.Tally(ctx, func(path string) bool { return d.problems[path] != nil })
	return err
}

// readWhole authenticates the files of a snapshot that are not yet known to be damaged.
func (d *damage) readWhole(ctx context.Context, s table.Snapshot, progress task.Progress) error {
	t := d.table
	var paths []string
	seen := map[string]bool{}
	add := func(file metaindex.File) {
		if d.problems[file.Path] == nil && !seen[file.Path] {
			seen[file.Path], paths = true, append(paths, file.Path)
			progress.Expect(file.Size)
		}
	}
	err := t.Walk(ctx, s, nil, func(l table.Listing) {
		add(l.File)
		for _, file := range l.Live {
			add(file)
		}
	})
	if err != nil {
		return ctx.Err() // the snapshot has no list, which its tally shows
	}
	type verdict struct {
		problem error
		flaws   []verify.Finding
	}
	check := func(path string) (v verdict, _ error) {
		record, err := t.Describe(ctx, path)
		if err == nil {
			record, v.flaws, err = verify.File(ctx, t, record, progress.Advance)
		}
		v.problem = record.Err()
		return v, cmp.Or(ctx.Err(), err) // once ctx has ended, failures say nothing about the files
	}
	known := len(d.problems)
	err = task.Ordered(slices.Values(paths), t.Workers(), check, func(path string, v verdict, err error) error {
		if v.problem != nil {
			d.problems[path] = v.problem
		}
		d.flaws = append(d.flaws, v.flaws...)
		return err
	})
	if err != nil || len(d.problems) == known {
		return err
	}
	return d.tally(ctx)
}

// isLasting reports whether a problem lies in the file, and not in the way to it. Only then may the file be dropped.
func isLasting(problem error) bool {
	return slices.Contains([]fault.Status{fault.Missing, fault.Corrupt, fault.Truncated, fault.NoKey}, fault.Of(problem))
}

func (d *damage) why(path string) string {
	return fmt.Sprintf("%s is %s (%v)", path, fault.Of(d.problems[path]), d.problems[path])
}

func (d *damage) describe(tally table.Tally) string {
	switch tally.Count {
	case 0:
		return "it names no manifests that can be read"
	case 1:
		return d.why(tally.First)
	}
	return fmt.Sprintf("%s, and %s cannot be read", d.why(tally.First), text.Count(tally.Count-1, "other file"))
}
