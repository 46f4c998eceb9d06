package tree

import (
	"context"
	"fmt"
	"sync"

	"icefs/cache"
	"icefs/internal/table/envelope"
)

// openFiles remembers what opening files has shown.
type openFiles struct {
	// corrected holds the sizes that could not be inferred, by fileVersion.
	corrected sync.Map
}

type fileVersion struct{ path, version string }

func (o *openFiles) correctedSize(path, version string) (int64, bool) {
	size, found := o.corrected.Load(fileVersion{path, version})
	if !found {
		return 0, false
	}
	return size.(int64), true
}

type storedHandle struct {
	*cache.Reader
	file *envelope.File
	node Node
}

func (v *view) openStored(ctx context.Context, path string) (Handle, error) {
	file, err := v.table.Files().OpenPath(ctx, path)
	if err != nil {
		return nil, err
	}
	node, err := v.storedNode(ctx, path, file.Stored.Info())
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	node.Private = v.holdsKeys(ctx, path)
	return v.handleOf(path, file, node), nil
}

// handleOf takes over the open plaintext of a path.
func (v *view) handleOf(path string, file *envelope.File, node Node) Handle {
	info := file.Stored.Info()
	if node.Size != file.Size() {
		node.Size = file.Size()
		v.opened.corrected.Store(fileVersion{path, info.Version}, node.Size)
	}
	file.Stored.Detach()
	node.Nearby = !v.table.Files().Folder().Capabilities().Slow
	id := v.table.Files().CacheID(fmt.Sprint(file.Kind, " ", file.Size(), " ", info.Version, " ", path))
	return &storedHandle{v.options.Cache.NewReader(id, file), file, node}
}

func (h *storedHandle) Node() Node { return h.node }

func (h *storedHandle) Close() {
	h.Reader.Close()
	_ = h.file.Close()
}
