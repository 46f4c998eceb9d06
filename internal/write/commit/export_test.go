package commit

import (
	"context"

	"icefs/internal/table"
	"icefs/internal/write/commit/update"
)

// Create makes a table without a Draft, which takes only encrypted ones.
func Create(ctx context.Context, where table.Options, tx *update.Transaction) (Result, error) {
	to := destination{Catalog: where.Catalog, Folder: where.Name, Dialer: where.Dialer}
	tx, err := to.place(ctx, tx)
	if err != nil {
		return Result{}, err
	}
	return to.create(ctx, tx)
}
