package mend

import (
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
	// lost has the files that are proven to be beyond reading. No other may be dropped.
	lost map[string]bool
	// flaws are verify's findings about the metadata file, and about the current snapshot's files that icefs can read.
	flaws []verify.Finding
}

// damageOf finds what shows without reading data files.
func damageOf(ctx context.Context, t *table.Table) (d *damage, err error) {
	d = &damage{table: t, lost: map[string]bool{}}
	if d.problems, err = t.Problems(ctx); err != nil {
		return nil, err
	}
	return d, d.tally(ctx)
}

func (d *damage) tally(ctx context.Context) (err error) {
	d.tallies, err = d.table.Tally(ctx, func(path string) bool { return d.problems[path] != nil })
	return err
}

// verify adds what `icefs verify --snapshot` finds.
func (d *damage) verify(ctx context.Context, s table.Snapshot, quick bool, progress task.Progress) error {
	if err := d.eachFile(ctx, s, func(file metaindex.File) { progress.Expect(file.Size) }); err != nil {
		return err
	}
	limited, err := d.table.LimitedTo(ctx, s)
	if err != nil {
		return err
	}
	defer limited.Close()
	known := len(d.problems)
	_, err = verify.Run(ctx, limited, verify.Options{Quick: quick, Advance: progress.Advance}, func(finding verify.Finding) error {
		switch status := fault.Status(finding.Code); {
		case finding.Location == nil || !slices.Contains(failures, status):
			d.flaws = append(d.flaws, finding)
		case d.problems[*finding.Path] == nil:
			d.problems[*finding.Path] = fault.New(status, "%s", finding.Message)
		}
		return nil
	})
	if err != nil || len(d.problems) == known {
		return err
	}
	return d.tally(ctx)
}

// failures are the statuses of a file that cannot be read.
var failures = []fault.Status{fault.Missing, fault.Corrupt, fault.Truncated, fault.NoKey, fault.Unmapped, fault.Unreadable, fault.Unsupported}

// verifyMetadata adds what verify finds in the metadata file of a table that has no current snapshot.
func (d *damage) verifyMetadata(ctx context.Context) error {
	_, err := verify.Run(ctx, d.table, verify.Options{Quick: true}, func(finding verify.Finding) error {
		if finding.Location == nil && (finding.Path == nil || *finding.Path == d.table.Source().Name) {
			d.flaws = append(d.flaws, finding)
		}
		return nil
	})
	return err
}

// prove sorts the problems of a snapshot's files: a file is lost, or its problem then says why it may be sound.
func (d *damage) prove(ctx context.Context, s table.Snapshot) error {
	type suspect struct {
		file    metaindex.File
		problem error
	}
	var suspects []suspect
	err := d.eachFile(ctx, s, func(file metaindex.File) {
		if problem := d.problems[file.Path]; problem != nil {
			suspects = append(suspects, suspect{file, problem})
		}
	})
	if err != nil {
		return err
	}
	p := &prover{table: d.table}
	judge := func(s suspect) (objection, _ error) { return p.objection(ctx, s.file, s.problem), ctx.Err() }
	return task.Ordered(slices.Values(suspects), d.table.Workers(), judge, func(s suspect, objection, err error) error {
		switch {
		case err != nil:
		case objection == nil:
			d.lost[s.file.Path] = true
		default:
			d.problems[s.file.Path] = objection
		}
		return err
	})
}

// eachFile visits a snapshot's list, manifests and live files, each once.
func (d *damage) eachFile(ctx context.Context, s table.Snapshot, visit func(metaindex.File)) error {
	seen := map[string]bool{}
	once := func(file metaindex.File) {
		if !seen[file.Path] {
			seen[file.Path] = true
			visit(file)
		}
	}
	_ = d.table.Walk(ctx, s, nil, func(l table.Listing) { // it fails for a snapshot without a list, which its tally shows
		once(l.File)
		for _, file := range l.Live {
			once(file)
		}
	})
	return ctx.Err()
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
