package mend

import (
	"context"
	"errors"
	"slices"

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
	d := &damage{Health: health, table: t, noCurrent: noCurrent, current: selected.Snapshot, lost: map[string]bool{}}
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

// eachExaminedFile may miss files, and a snapshot's tally then shows that.
func (d *damage) eachExaminedFile(ctx context.Context, visit func(metaindex.File)) error {
	_, err := survey.Needs(ctx, d.table, d.examined, visit)
	return err
}

// verify adds what `icefs verify` finds in limited, which has only the examined snapshots.
func (d *damage) verify(ctx context.Context, limited *table.Table, quick bool, progress task.Progress) error {
	if err := d.eachExaminedFile(ctx, func(file metaindex.File) { progress.Expect(file.Size) }); err != nil {
		return err
	}
	known := len(d.Problems)
	_, err := verify.Run(ctx, limited, verify.Options{Quick: quick, Advance: progress.Advance}, func(finding verify.Finding) error {
		switch {
		case !finding.IsFailure():
			d.flaws = append(d.flaws, finding)
		case d.Problems[*finding.Path] == nil:
			d.Problems[*finding.Path] = fault.New(fault.Status(finding.Code), "%s", finding.Message)
		}
		return nil
	})
	if err != nil || len(d.Problems) == known {
		return err
	}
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

// prove sorts the problems of the examined files: a file is lost, or its problem then says why it may be sound.
func (d *damage) prove(ctx context.Context) error {
	type suspect struct {
		file    metaindex.File
		problem error
	}
	var suspects []suspect
	err := d.eachExaminedFile(ctx, func(file metaindex.File) {
		if problem := d.Problems[file.Path]; problem != nil {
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
			d.Problems[s.file.Path] = objection
		}
		return err
	})
}
