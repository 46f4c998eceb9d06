package tablemeta

import (
	"context"

	"icefs/internal/store"
)

// ReadRaw returns a metadata file's text, decompressed and not parsed.
func ReadRaw(ctx context.Context, s store.Store, name string) ([]byte, error) {
	data, _, err := store.ReadFile(ctx, s, name, maxSize)
	if err != nil {
		return nil, err
	}
	return decompress(data, maxSize)
}
