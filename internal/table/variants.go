package table

import (
	"sync"

	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
)

// VariantColumns is Model().IsVariant, for callers that have only the metadata.
func VariantColumns(meta *tablemeta.Metadata) func(id int, path []string) bool {
	load := sync.OnceValue(func() *model.Model { return model.New(meta) })
	return func(id int, path []string) bool { return load().IsVariant(id, path) }
}
