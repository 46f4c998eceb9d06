// Package adopt commits to a table what an engine has committed to its plain view. It is the inverse of package rewrite.
package adopt

import (
	"context"
	"errors"

	"icefs/internal/table"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
)

// An Outcome describes a commit that has landed.
type Outcome struct {
	// Expired says that snapshots were removed. Their files stay until Sweep.
	Expired bool
}

// Commit makes an engine's transaction on the latest commit of t.
func Commit(ctx context.Context, t *table.Table, engine Engine, tx *update.Transaction) (Outcome, error) {
	return Outcome{}, errors.ErrUnsupported
}

// Create makes a table that was staged, with the engine's transaction as its first commit.
func Create(ctx context.Context, draft *commit.Draft, engine Engine, tx *update.Transaction) error {
	return errors.ErrUnsupported
}

// Sweep deletes the files that only expired snapshots need, by the latest commit of t.
func Sweep(ctx context.Context, t *table.Table) error {
	return errors.ErrUnsupported
}
