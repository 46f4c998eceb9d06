// Package load adds plain Parquet files to an encrypted table.
package load

import (
	"context"
	"errors"
	"fmt"

	"icefs/internal/base/task"
	"icefs/internal/table"
	"icefs/internal/write/commit"
	"icefs/internal/write/datafile"
)

// Options say how to append.
type Options struct {
	commit.Options
	// Progress may be nil.
	Progress task.Progress
}

// A Result describes an append.
type Result struct {
	commit.Result
	Files int
	Rows  int64
}

type appender struct {
	Options
	commit *commit.Commit
	layout *datafile.Layout
	inputs []*input
}

// Append adds plain Parquet files to the main branch as one snapshot. It writes
// nothing unless all of them fit, and after a failure removes what it wrote,
// unless the table may refer to it. It does not need t's index.
func Append(ctx context.Context, t *table.Table, paths []string, options Options) (result Result, err error) {
	if options.Progress == nil {
		options.Progress = task.NoProgress{}
	}
	a := &appender{Options: options}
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
	if err := a.checkInputs(ctx, paths); err != nil {
		return result, err
	}
	if err := a.encryptInputs(ctx); err != nil {
		return result, err
	}
	var files []commit.DataFile
	for _, in := range a.inputs {
		files, result.Files, result.Rows = append(files, in.stored), result.Files+1, result.Rows+in.Rows
	}
	result.Result, err = a.commit.Publish(ctx, func(ctx context.Context) (*commit.Edit, error) {
		now, err := a.checkTable(a.commit.Table)
		if err != nil {
			return nil, err
		}
		if now.SchemaID != a.layout.SchemaID || now.SpecID != a.layout.SpecID {
			return nil, errors.New("the table's schema or partition spec changed in the meantime, so nothing was appended: try again")
		}
		return a.commit.Append(ctx, a.layout, files)
	})
	return result, err
}

func (a *appender) checkTable(t *table.Table) (*datafile.Layout, error) {
	var err error
	switch recorded := t.Meta.MasterKeyID(); {
	case recorded == "":
		err = errors.New("the table is not encrypted (it has no encryption.key-id): `icefs encrypt` makes an encrypted copy")
	case t.Meta.FormatVersion != 3:
		err = fmt.Errorf("the table has format version %d, and icefs appends only to version 3", t.Meta.FormatVersion)
	case recorded != a.MasterKeyID:
		err = fmt.Errorf("the table's master key is %q, not %q: check that its metadata is genuine", recorded, a.MasterKeyID)
	case t.Meta.Location == "":
		err = errors.New("the table has no location: name an older metadata file, or repair this one")
	default:
		var layout *datafile.Layout
		if layout, err = datafile.NewLayout(t.Meta); err == nil {
			return layout, nil
		}
	}
	return nil, fmt.Errorf("%s: %w", t.Source.URI(), err)
}
