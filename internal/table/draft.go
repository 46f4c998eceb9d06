package table

import (
	"context"

	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

// Draft returns a table whose first metadata file is not stored yet, so that files can be written for it.
func Draft(ctx context.Context, options Options, folder store.Store, meta *tablemeta.Metadata) (*Table, error) {
	source := Source{Store: folder, Name: "metadata/v1.metadata.json", edited: meta}
	if options.Catalog != nil { // it has nothing to check yet, but its table's write paths count
		source.InCatalog = source.URI()
		options.Catalog = nil
	}
	return load(ctx, options, source, nil)
}
