package tree

import (
	"context"
	"strings"

	"icefs/metaindex"
)

// holdsKeys reports whether the plaintext of a stored file may show the keys of others. In a table that is
// not encrypted, that is known only once the file has been read, for which it waits as long as ctx lasts.
func (v *view) holdsKeys(ctx context.Context, path string) bool {
	file, found, _ := v.table.Files().Index().Lookup(ctx, path)
	if !found { // a manifest that no snapshot names
		return v.table.Meta().Encrypted() && strings.HasPrefix(path, "metadata/") && strings.HasSuffix(path, ".avro")
	}
	if file.Kind != metaindex.Manifest && file.Kind != metaindex.ManifestList {
		return false
	}
	if v.table.Meta().Encrypted() || file.HasKey() || file.HoldsKeys {
		return true
	}
	if ctx.Err() != nil {
		return false
	}
	read, _, _, err := v.table.Files().Index().Entries(ctx, path)
	return err != nil || read.HoldsKeys
}

// isPrivate reports whether a path of the mount may show keys.
func (v *view) isPrivate(ctx context.Context, path string) bool {
	if IsStored(path) {
		return v.holdsKeys(ctx, path)
	}
	shown, isJSON := strings.CutPrefix(path, SpecialDir+"/json/")
	return isJSON && v.options.ShowKeys && v.holdsKeys(ctx, strings.TrimSuffix(shownPath(shown), jsonSuffix))
}

// mayBePrivate leaves out folders and links, and what a mount made, which has a mode of its own.
func mayBePrivate(node Node) bool { return node.ID == "" && (node.Type == File || node.Type == Stream) }
