package rewrite

import (
	"context"

	"icefs/internal/table"
	"icefs/metaindex"
)

// Unread describes the plain copy of a file from what its parent records, without reading it.
func Unread(ctx context.Context, t *table.Table, file metaindex.File) (Stored, error) {
	stored := Stored{Size: file.Size, Moved: Changes(file)}
	spec, err := t.Spec(ctx, file)
	if err == nil && spec.Key != nil {
		_, stored.Size = spec.Infer(0)
	}
	return stored, err
}
