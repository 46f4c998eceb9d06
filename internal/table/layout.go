package table

import (
	"context"
	"slices"
	"strings"

	"icefs/internal/store"
)

// layout learns how the table spells locations from its manifest lists, which lie in metadata/.
func (t *Table) layout(ctx context.Context) store.Layout {
	own := store.Recorded(t.Meta.Location)
	layout := store.Layout{Location: own, Squeezed: t.lostDoubleSlashes(ctx, own)}
	beforeV4 := t.Meta.FormatVersion < 4
	layout.FromWorkingDir = beforeV4 && store.IsRelative(store.Canonical(t.Meta.Location))
	for _, snapshot := range t.Meta.Snapshots {
		if !store.IsRelative(store.Canonical(snapshot.ManifestList)) {
			continue
		}
		dir, _ := store.Split(store.Recorded(snapshot.ManifestList))
		above, name := store.Split(dir)
		_, _, mapped := store.Apply(t.Mappings, dir)
		switch {
		case name != "metadata":
		case above == own:
			layout.FromWorkingDir = true
		case above == ".":
			return store.Layout{Location: own, Squeezed: layout.Squeezed}
		case beforeV4:
			// The writer ran in another directory than the one that made the table.
			layout.FromWorkingDir = true
			if !mapped && t.Meta.Properties["write.metadata.path"] == "" && !slices.Contains(layout.Aliases, above) {
				layout.Aliases = append(layout.Aliases, above)
			}
		}
	}
	return layout
}

// lostDoubleSlashes reports whether a table that records a//b has a/b in its
// bucket: Hadoop's S3A writes it so, and so does a copy by way of a disk.
func (t *Table) lostDoubleSlashes(ctx context.Context, own string) bool {
	if !t.Folder.Capabilities().Flat || strings.HasSuffix(t.Folder.URI(""), "/") {
		return false
	}
	for _, snapshot := range slices.Backward(t.Meta.Snapshots) {
		list := store.Recorded(snapshot.ManifestList)
		squeezed, inside := store.Within(store.Squeeze(own), store.Squeeze(list))
		exact, _ := store.Within(own, list)
		if !inside || exact == squeezed {
			continue
		}
		isStored := func(name string) bool {
			info, err := t.Folder.Stat(ctx, name)
			return err == nil && !info.IsDir
		}
		return !isStored(exact) && isStored(squeezed)
	}
	return false
}
