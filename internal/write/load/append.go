// Package load adds plain Parquet files to an encrypted table, or makes one of them.
package load

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/datafile"
	"icefs/internal/write/sweep"
)

// Options say how to append.
type Options struct {
	commit.Options
	// Dialer opens the inputs. It is not the table's, so that credentials vended for that stay with it.
	Dialer *store.Dialer
	// TimeZone, if set, is that of the times without one that meet times with one.
	TimeZone *time.Location
	// DryRun checks every row, and writes nothing.
	DryRun bool
	// Progress may be nil.
	Progress task.Progress
}

// A Result describes an append.
type Result struct {
	commit.Result
	// Files counts those that are written, and Converted the inputs that did not fit as they were.
	Files, Converted int
	Rows             int64
}

type appender struct {
	Options
	log    *slog.Logger
	commit *commit.Commit
	layout *datafile.Layout
	inputs []*input
}

// Append adds plain Parquet files, or folders of them, to main as one snapshot. It writes
// nothing unless all of them fit, and after a failure removes what it wrote,
// unless the table may refer to it. It does not need t's index.
func Append(ctx context.Context, t *table.Table, paths []string, options Options) (result Result, err error) {
	if options.Progress == nil {
		options.Progress = task.NoProgress{}
	}
	if options.Dialer == nil {
		options.Dialer = &store.Dialer{}
		defer func() { _ = options.Dialer.Close() }()
	}
	a := &appender{Options: options, log: t.Log()}
	if a.layout, err = a.checkTable(t); err != nil {
		return result, err
	}
	if a.commit, err = commit.Begin(ctx, t, options.Options); err != nil {
		return result, err
	}
	defer a.commit.Close(ctx)
	if err := a.commit.CheckAppend(ctx); err != nil {
		return result, err
	}
	sources, err := a.findSources(ctx, paths)
	if err != nil {
		return result, err
	}
	files, err := a.writeData(ctx, sources, &result)
	if err != nil || a.DryRun {
		return result, err
	}
	result.Result, err = a.commit.Publish(ctx, func(ctx context.Context) (*update.Transaction, error) {
		now, err := a.checkTable(a.commit.Table)
		if err != nil {
			return nil, err
		}
		if now.Schema.ID != a.layout.Schema.ID || now.Spec.ID != a.layout.Spec.ID {
			return nil, errors.New("the table's schema or partition spec changed in the meantime, so nothing was appended: try again")
		}
		snapshot := commit.OnMain(a.commit.Table.Meta(), "append")
		snapshot.Add = []commit.Added{{Layout: a.layout, Files: files}}
		snapshot.Merge = mergingOf(a.commit.Table.Meta().Properties)
		tx := new(update.Transaction)
		return tx, a.commit.AddSnapshot(ctx, tx, snapshot)
	})
	if err != nil {
		return result, err
	}
	if err := sweep.Unlogged(ctx, a.commit); err != nil {
		a.log.Warn("the commit is done, but old metadata files are left, for `icefs expire` to delete", "error", err)
	}
	return result, nil
}

func (a *appender) checkTable(t *table.Table) (*datafile.Layout, error) {
	if err := commit.CheckTable(t, a.MasterKeyID); err != nil {
		return nil, err
	}
	layout, err := datafile.CurrentLayout(t.Model(), t.Meta().Properties)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Source().URI(), err)
	}
	return layout, nil
}
