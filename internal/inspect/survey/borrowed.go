package survey

import (
	"context"
	"fmt"

	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
	"icefs/metaindex"
)

// BorrowedKeys returns the needed files whose keys only History has found: by path, where each
// key came from. The index must be complete.
func BorrowedKeys(ctx context.Context, t *table.Table) (map[string]string, error) {
	if !t.Options().History {
		return nil, nil
	}
	own, recorded := map[string]bool{}, map[string]keymeta.Ref{}
	for _, key := range t.Meta().Keys {
		own[key.KeyID] = true
	}
	for _, s := range t.History().Snapshots() {
		if path := t.Files().Path(s.ManifestList); recorded[path].IsZero() {
			recorded[path] = s.Key
		}
	}
	origins, borrowers := map[string]string{}, map[string][]string{}
	for file := range t.Files().Index().Files("") {
		if !file.Needed || !file.HasKey() {
			continue
		}
		if file.Parent != "" {
			parent, _, err := t.Files().Index().Lookup(ctx, file.Parent)
			if err != nil {
				return nil, err
			}
			if !parent.Needed {
				origins[file.Path] = parent.Path + ", which no retained snapshot needs"
			}
		}
		if file.Kind == metaindex.ManifestList && file.KeyRef != recorded[file.Path] {
			origins[file.Path] = fmt.Sprintf("the unused %v", file.KeyRef)
		}
		for _, entry := range t.Keys().Ring().Chain(file.KeyRef) {
			if !own[entry.KeyID] && (file.KeyRef.Inline == nil || entry.KeyID != file.KeyRef.Inline.KeyID) {
				borrowers[entry.KeyID] = append(borrowers[entry.KeyID], file.Path)
				origins[file.Path] = "another metadata file"
			}
		}
	}
	if len(borrowers) > 0 { // rare, so the files are read again
		_ = t.History().OtherMetadata(ctx, func(name string, other *tablemeta.Metadata) (more bool) {
			for _, key := range other.Keys {
				for _, path := range borrowers[key.KeyID] {
					origins[path] = name
				}
				delete(borrowers, key.KeyID)
			}
			return len(borrowers) > 0
		})
	}
	return origins, ctx.Err()
}
