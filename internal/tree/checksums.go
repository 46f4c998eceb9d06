package tree

import (
	"context"

	"icefs/internal/store"
)

// isStaleChecksum recognises the .NAME.crc that Hadoop stores beside NAME. It covers the
// encrypted bytes, so Hadoop would reject the plaintext if a mount showed the two together.
func (v *view) isStaleChecksum(ctx context.Context, path string) bool {
	covered, isChecksum := store.CoveredBy(path)
	if !isChecksum || !v.table.Meta().Encrypted() || v.table.Files().IsMetadata(covered) {
		return false
	}
	record, err := v.table.Keys().Records().Find(ctx, path) // one that was written through a mount covers the plaintext
	return record == nil && err == nil
}
