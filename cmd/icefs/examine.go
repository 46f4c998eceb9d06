package main

import (
	"context"

	"icefs/internal/table"
	"icefs/internal/tree"
)

// openToExamine opens a table for a command that judges its stored files.
func (f *tableFlags) openToExamine(ctx context.Context, name string) (*table.Table, error) {
	files, err := f.openTreeToExamine(ctx, name)
	if err != nil {
		return nil, err
	}
	return files.Table(), nil
}

func (f *tableFlags) openTreeToExamine(ctx context.Context, name string) (*tree.Tree, error) {
	files, err := f.openTree(ctx, name)
	if err != nil {
		return nil, err
	}
	return files, prepareToExamine(ctx, files.Table())
}

func prepareToExamine(ctx context.Context, t *table.Table) error {
	err := awaitIndex(ctx, t)
	if err == nil {
		t.WarnOfOriginals(ctx)
	}
	return err
}

// failOnMismatch ends a command that has shown what a metadata file says, though the catalog says otherwise.
func failOnMismatch(t *table.Table) error {
	if t.Source().Mismatch == nil {
		return nil
	}
	summarize("The catalog did not commit this metadata file (metadata-mismatch), so trust none of its snapshots: restore it.")
	return exitStatus(exitFailed)
}
