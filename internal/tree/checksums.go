package tree

import (
	"context"
	"strings"

	"icefs/internal/store"
)

// isStaleChecksum recognises the .NAME.crc that Hadoop stores beside NAME. It covers the
// encrypted bytes, so Hadoop would reject the plaintext if a mount showed the two together.
func (v *view) isStaleChecksum(ctx context.Context, path string) bool {
	dir, name := store.Split(path)
	covered, isChecksum := strings.CutSuffix(name, ".crc")
	if !isChecksum || !strings.HasPrefix(covered, ".") || !v.table.Meta().Encrypted() || v.table.Files().IsMetadata(join(dir, covered[1:])) {
		return false
	}
	record, err := v.table.Keys().Records().Find(ctx, path) // one that was written through a mount covers the plaintext
	return record == nil && err == nil
}
