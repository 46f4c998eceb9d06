package table

import (
	"context"
	"slices"
	"strings"

	"icefs/internal/store"
)

// layout learns how the table spells locations from its manifest lists, which lie in metadata/.
func (v *version) layout(ctx context.Context) store.Layout {
	own := store.Recorded(v.meta.Location)
	layout := store.Layout{Location: own, Squeezed: v.lostDoubleSlashes(ctx, own)}
	beforeV4 := v.meta.FormatVersion < 4
	layout.FromWorkingDir = beforeV4 && store.IsRelative(store.Canonical(v.meta.Location))
	for _, snapshot := range v.meta.Snapshots {
		if !store.IsRelative(store.Canonical(snapshot.ManifestList)) {
			continue
		}
		dir, _ := store.Split(store.Recorded(snapshot.ManifestList))
		above, name := store.Split(dir)
		_, _, mapped := store.Apply(v.options.Mappings, dir)
		switch {
		case name != "metadata":
		case above == own:
			layout.FromWorkingDir = true
		case above == ".":
			return store.Layout{Location: own, Squeezed: layout.Squeezed}
		case beforeV4:
			// The writer ran in another directory than the one that made the table.
			layout.FromWorkingDir = true
			if !mapped && v.meta.Properties["write.metadata.path"] == "" && !slices.Contains(layout.Aliases, above) {
				layout.Aliases = append(layout.Aliases, above)
			}
		}
	}
	return layout
}

// lostDoubleSlashes reports whether a table that records a//b has a/b in its
// bucket: Hadoop's S3A writes it so, and so does a copy by way of a disk.
func (v *version) lostDoubleSlashes(ctx context.Context, own string) bool {
	if !v.folder.Capabilities().Flat || strings.HasSuffix(v.folder.URI(""), "/") {
		return false
	}
	for _, snapshot := range slices.Backward(v.meta.Snapshots) {
		list := store.Recorded(snapshot.ManifestList)
		squeezed, inside := store.Within(store.Squeeze(own), store.Squeeze(list))
		exact, _ := store.Within(own, list)
		if !inside || exact == squeezed {
			continue
		}
		isStored := func(name string) bool {
			info, err := v.folder.Stat(ctx, name)
			return err == nil && !info.IsDir
		}
		return !isStored(exact) && isStored(squeezed)
	}
	return false
}
