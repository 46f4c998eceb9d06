package survey

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/table"
	"icefs/metaindex"
)

// Needs visits the lists, manifests and live files of some snapshots, each once. If unsure is set, the snapshots
// may need files that were not visited, so that no file may be deleted for being absent from them. err is ctx's.
func Needs(ctx context.Context, t *table.Table, snapshots []table.Snapshot, visit func(metaindex.File)) (unsure, err error) {
	seen := make(map[string]bool, t.Files().Index().Progress().Files) // growing to millions costs more than filling it
	walked := map[string]bool{}
	once := func(file metaindex.File) {
		if !seen[file.Path] {
			seen[file.Path] = true
			visit(file)
		}
	}
	isWalked := func(manifest metaindex.File) bool { return walked[manifest.Path] }
	for _, s := range snapshots {
		err := t.Walk(ctx, s, isWalked, func(l table.Listing) {
			if l.Err != nil && unsure == nil {
				unsure = fmt.Errorf("%s: %w", l.Path, l.Err)
			}
			walked[l.Path] = l.Kind == metaindex.Manifest
			once(l.File)
			for _, file := range l.Live {
				once(file)
			}
		})
		unsure = cmp.Or(unsure, err, t.CheckListWhole(ctx, s))
	}
	return unsure, ctx.Err()
}

// DoubtsOf returns the doubts about some snapshots themselves. It leaves out those about the
// choice of the metadata file, and a list that is out of reach, which has a status of its own.
func DoubtsOf(ctx context.Context, t *table.Table, snapshots ...table.Snapshot) []fault.Doubt {
	return slices.DeleteFunc(fault.DoubtsIn(t.Doubts(ctx, snapshots...)), func(doubt fault.Doubt) bool {
		return doubt.Kind == fault.NewerMetadata || doubt.Kind == fault.Incomplete && fault.Transient(doubt.Err)
	})
}
