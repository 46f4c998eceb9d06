package main

import (
	"context"

	"icefs/internal/connect"
	"icefs/internal/inspect/survey"
	"icefs/internal/table"
)

// openWith opens what the user named through one of connect's functions.
func openWith[T any](ctx context.Context, f *tableFlags, name string, open func(context.Context, string, connect.Options) (T, error)) (opened T, err error) {
	name = f.behindMount(ctx, name)
	options, err := f.parse()
	if err != nil {
		return opened, err
	}
	return open(ctx, name, options)
}

// open is for a command that works on one version of the table.
func (f *tableFlags) open(ctx context.Context, name string) (*table.Table, error) {
	return openWith(ctx, f, name, connect.Table)
}

// openTree is for a command that takes paths as a mount shows them.
func (f *tableFlags) openTree(ctx context.Context, name string) (*connect.Tree, error) {
	return openWith(ctx, f, name, connect.OpenTree)
}

// openIndexed is open for a command that needs every manifest.
func (f *tableFlags) openIndexed(ctx context.Context, name string) (*table.Table, error) {
	t, err := f.open(ctx, name)
	if err != nil {
		return nil, err
	}
	return t, awaitIndex(ctx, t)
}

// openToExamine is open for a command that judges the stored files.
func (f *tableFlags) openToExamine(ctx context.Context, name string) (*table.Table, error) {
	t, err := f.open(ctx, name)
	if err != nil {
		return nil, err
	}
	return t, prepareToExamine(ctx, t)
}

func prepareToExamine(ctx context.Context, t *table.Table) error {
	err := awaitIndex(ctx, t)
	if err == nil {
		survey.WarnOfOriginals(ctx, t)
	}
	return err
}

// failOnMismatch ends a command that has shown what a metadata file says, though the catalog says otherwise.
func failOnMismatch(t *table.Table) error {
	if t.Source().Mismatch == nil {
		return nil
	}
	caution("The catalog did not commit this metadata file (metadata-mismatch), so trust none of its snapshots: restore it.")
	return exitStatus(exitFailed)
}
