package tree

import (
	"context"
	"slices"
	"strings"
	"sync"

	"icefs/internal/base/vfs"
	"icefs/internal/host/caller"
)

const (
	rememberedEngines = 32
	smallestScanned   = 8 << 20
)

// engines are the latest processes to have opened .icefs/table's metadata.
//
// Direct I/O is faster for large reads and much slower for small ones, and it
// must be chosen at open, before any read shows its size. A process that loads
// the table is a query engine, and reads large ranges.
type engines struct {
	mu   sync.Mutex
	pids []uint32
}

func (e *engines) noteCaller(ctx context.Context) {
	pid := caller.Process(vfs.Caller(ctx))
	e.mu.Lock()
	defer e.mu.Unlock()
	if pid != 0 && !slices.Contains(e.pids, pid) {
		e.pids = append(e.pids[max(len(e.pids)+1-rememberedEngines, 0):], pid)
	}
}

func (e *engines) includeCaller(ctx context.Context) bool {
	pid := caller.Process(vfs.Caller(ctx))
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Contains(e.pids, pid)
}

// reading guesses how a stored file will be read. Over a network, the page cache always pays.
func (v *view) reading(ctx context.Context, path string, size int64) vfs.Reading {
	switch {
	case v.table.Folder.Capabilities().Slow:
		return vfs.Unknown
	case size >= smallestScanned && strings.HasSuffix(path, ".parquet") && v.engines.includeCaller(ctx):
		return vfs.Scanned
	}
	return vfs.Nearby
}
