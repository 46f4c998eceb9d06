package mend

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/inspect/survey"
	"icefs/internal/inspect/verify"
	"icefs/internal/table"
	"icefs/metaindex"
)

// damage is all that a repair needs to know of a table, so that planning reads nothing.
type damage struct {
	*survey.Health
	table *table.Table
	// noCurrent is why no snapshot is current: table.ErrEmpty, or the snapshot's loss. Otherwise losses sorts its files.
	noCurrent error
	current   table.Snapshot
	losses    *losses
	// examined are the snapshots whose files are read, and proven lost.
	examined []table.Snapshot
	// lost has the files that are proven to be beyond reading. No other may be dropped.
	lost map[string]bool
	// flaws are verify's findings about the metadata file, and about the current snapshot's files that icefs can read.
	flaws []verify.Finding
}

// examine surveys a table.
func examine(ctx context.Context, t *table.Table, options RepairOptions) (*damage, error) {
	selected, noCurrent := t.History().Selected()
	health, err := survey.Take(ctx, t)
	if err != nil {
		return nil, err
	}
	d := &damage{Health: health, table: t, noCurrent: noCurrent, current: selected.Snapshot}
	if errors.Is(noCurrent, table.ErrEmpty) {
		return d, d.verifyMetadata(ctx)
	} else if noCurrent != nil {
		return d, nil
	}
	d.examined = []table.Snapshot{d.current}
	limited, err := t.LimitedTo(ctx, d.current)
	if err != nil {
		return nil, err
	}
	defer limited.Close()
	if err := d.verify(ctx, limited, options.Quick, options.Progress); err != nil {
		return nil, err
	}
	if err := d.prove(ctx); err != nil {
		return nil, err
	}
	d.losses, err = d.lossesOf(ctx, d.current)
	return d, err
}

// doubtsOf returns why a survey of the table and its current snapshot could mislead, or nil.
func doubtsOf(ctx context.Context, t *table.Table) error {
	if current, err := t.History().Selected(); err == nil {
		return t.Doubts(ctx, current.Snapshot)
	}
	return t.Doubts(ctx)
}

// verify adds what `icefs verify` finds in limited, which has only the examined snapshots.
// It passes over the files that the survey found missing: the prover looks at those again.
func (d *damage) verify(ctx context.Context, limited *table.Table, quick bool, progress task.Progress) error {
	isMissing := func(path string) bool { return fault.Of(d.Problems[path]) == fault.Missing }
	if err := limited.Files().Index().Wait(ctx); err != nil {
		return err
	}
	for file := range limited.Files().Index().Files("") {
		if file.Needed && file.Kind != metaindex.Statistics && !isMissing(file.Path) {
			progress.Expect(file.Size)
		}
	}
	found := map[string]error{} // apart from Problems, which isMissing reads meanwhile
	_, err := verify.Run(ctx, limited, verify.Options{Quick: quick, Advance: progress.Advance, IsMissing: isMissing}, func(finding verify.Finding) error {
		switch {
		case !finding.IsFailure():
			d.flaws = append(d.flaws, finding)
		case d.Problems[*finding.Path] == nil && found[*finding.Path] == nil:
			found[*finding.Path] = fault.New(fault.Status(finding.Code), "%s", finding.Message)
		}
		return nil
	})
	if err != nil || len(found) == 0 {
		return err
	}
	maps.Copy(d.Problems, found)
	return d.Recount(ctx)
}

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

// A suspect is a file with a problem.
type suspect struct {
	file    metaindex.File
	problem error
}

// prove sorts the problems of the examined files: a file is lost, or its problem then says why it may be sound.
func (d *damage) prove(ctx context.Context) error {
	if len(d.Problems) == 0 {
		return nil
	}
	d.lost = make(map[string]bool, len(d.Problems))
	p := &prover{table: d.table}
	judge := func(batch []suspect) ([]error, error) {
		objections := make([]error, len(batch))
		for i, s := range batch {
			objections[i] = p.objection(ctx, s.file, s.problem)
		}
		return objections, ctx.Err()
	}
	err := task.Ordered(d.suspects(ctx), d.table.Workers(), judge, func(batch []suspect, objections []error, err error) error {
		if err != nil {
			return err
		}
		for i, s := range batch {
			if objections[i] == nil {
				d.lost[s.file.Path] = true
			} else {
				d.Problems[s.file.Path] = objections[i]
			}
		}
		return nil
	})
	return cmp.Or(err, ctx.Err())
}

// suspects yields the examined files that have a problem. It groups those that are missing from a disk, which are
// too cheap to be worth a goroutine each. It may overlook files, and a snapshot's tally then shows that.
func (d *damage) suspects(ctx context.Context) iter.Seq[[]suspect] {
	const maxFiles = 256
	isSlow := d.table.Files().Folder().Capabilities().Slow
	return func(yield func([]suspect) bool) {
		var batch []suspect
		isWanted := true
		_, _ = survey.Needs(ctx, d.table, d.examined, func(file metaindex.File) { // it fails only when ctx ends
			problem := d.Problems[file.Path]
			if problem == nil || !isWanted {
				return
			}
			batch = append(batch, suspect{file, problem})
			if len(batch) == maxFiles || isSlow || table.IsExternal(file.Path) || fault.Of(problem) != fault.Missing {
				isWanted = yield(batch)
				batch = make([]suspect, 0, len(batch))
			}
		})
		if isWanted && len(batch) > 0 {
			yield(batch)
		}
	}
}
