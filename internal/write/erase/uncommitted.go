package erase

import (
	"context"

	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/internal/write/sweep"
	"icefs/internal/write/uncommitted"
)

// The files that engines have yet to commit are not the sweep's to delete: a commit may be taking them at this moment.

func (e *Erasure) describeUncommitted() {
	files := e.found.where(func(p *place) bool { return p.Uncommitted && p.beyond == "" && !p.isFolder() })
	if len(files) > 0 {
		e.Plan.Say("Delete %s that engines have written and not committed. A commit of them will be refused:", text.Count(len(files), "file"))
		e.Plan.List(len(files), func(i int) string { return files[i].Path })
	}
}

func (e *Erasure) deleteUncommitted(ctx context.Context, t *table.Table, deleted *sweep.Report) error {
	paths := map[string]bool{}
	for _, p := range e.found.where(func(p *place) bool { return p.Uncommitted && p.beyond == "" }) {
		paths[p.Path] = true
	}
	if len(paths) == 0 {
		return nil
	}
	picked, err := uncommitted.Pick(ctx, t, paths)
	if err != nil {
		return err
	}
	picked.Hash = e.options.Record != nil
	files, err := picked.Delete(ctx)
	deleted.Files = append(deleted.Files, files...)
	return err
}
