package fusefs

import (
	"context"
	"slices"
	"strings"
	"sync"

	"icefs/internal/host/caller"
	"icefs/internal/tree/plaintable"
)

const (
	rememberedEngines = 32
	smallestDirect    = 8 << 20
)

// engines are the latest processes to have opened .icefs/table's metadata.
//
// Filling the page cache costs more than decrypting, and direct I/O avoids it,
// but ruins small reads. The choice is made at open, before any read shows its
// size. A process that loads the table is a query engine, and reads large ranges.
type engines struct {
	mu   sync.Mutex
	pids []uint32
}

func (e *engines) add(pid uint32) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if pid != 0 && !slices.Contains(e.pids, pid) {
		e.pids = append(e.pids[max(len(e.pids)+1-rememberedEngines, 0):], pid)
	}
}

func (e *engines) has(pid uint32) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Contains(e.pids, pid)
}

// scansDirectly reports whether an open should pass the page cache by. Only a
// file's first scans do: one that is read again and again is worth keeping.
func (n *node) scansDirectly(ctx context.Context, path string, size int64) bool {
	e := &n.fs.engines
	if !n.fs.mapsDirect.Load() || n.fs.tree.Table().Folder.Capabilities().Slow { // there, the page cache saves requests
		return false
	}
	if strings.HasPrefix(path, plaintable.Dir+"/") && strings.HasSuffix(path, ".metadata.json") {
		e.add(caller.Process(callerOf(ctx)))
	}
	return size >= smallestDirect && strings.HasSuffix(path, ".parquet") && n.directBytes.Load() < 2*size && e.has(caller.Process(callerOf(ctx)))
}
