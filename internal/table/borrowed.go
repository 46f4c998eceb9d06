package table

import (
	"context"
	"fmt"

	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
	"icefs/metaindex"
)

// BorrowedKeys returns the needed files whose keys only History has found: by path, where each
// key came from. The index must be complete.
func (t *Table) BorrowedKeys(ctx context.Context) (map[string]string, error) {
	if !t.options.History {
		return nil, nil
	}
	own, recorded := map[string]bool{}, map[string]keymeta.Ref{}
	for _, key := range t.meta.Keys {
		own[key.KeyID] = true
	}
	for _, s := range t.history.snapshots {
		if path := t.files.Path(s.ManifestList); recorded[path].IsZero() {
			recorded[path] = s.Key
		}
	}
	origins, borrowers := map[string]string{}, map[string][]string{}
	for file := range t.files.index.Files("") {
		if !file.Needed || !file.HasKey() {
			continue
		}
		if file.Parent != "" {
			parent, _, err := t.files.index.Lookup(ctx, file.Parent)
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
		for _, entry := range t.keys.ring.Chain(file.KeyRef) {
			if !own[entry.KeyID] && (file.KeyRef.Inline == nil || entry.KeyID != file.KeyRef.Inline.KeyID) {
				borrowers[entry.KeyID], origins[file.Path] = append(borrowers[entry.KeyID], file.Path), "another metadata file"
			}
		}
	}
	if len(borrowers) > 0 { // rare, so the files are read again
		_ = t.history.OtherMetadata(ctx, func(name string, other *tablemeta.Metadata) (more bool) {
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
