// Package metaindex walks a table's snapshots, and maps each file that they
// name to its kind, length and key.
//
// Manifests are read in parallel and each only once, but their entries are
// merged in a fixed order, so the index never depends on timing. A manifest
// that cannot be read costs only the files beneath it.
package metaindex

import (
	"context"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
)

// A Source gives an index access to a table's files. It must be safe for concurrent use.
type Source interface {
	// Path returns one name for all spellings of a location.
	Path(location string) string
	// OpenAvro returns a manifest or list as a plain Avro container.
	OpenAvro(ctx context.Context, file File) (io.ReadCloser, error)
}

// Config says what to index.
type Config struct {
	Source Source
	// Roots are the files that metadata.json names, the current snapshot's first.
	// Where two entries give a file different keys, the earlier wins.
	Roots []File
	// Encrypted says that a file seen without a key may yet get one from another entry.
	Encrypted bool
	// Workers is how many manifests to read at once.
	Workers int
	// Previous, if set, is the index of an earlier commit. What it has read is not read again.
	Previous *Index
}

// An Index is safe for concurrent use, also while it is being built.
type Index struct {
	config Config
	roots  []*branch
	budget *budget
	alive  context.Context
	stop   context.CancelFunc
	passes sync.WaitGroup

	mu       sync.RWMutex
	nodes    nodes
	vectors  vectors
	sorted   []nodeID      // by path; nil until someone needs it
	changed  chan struct{} // closed and replaced at each step
	building bool
	retryAt  time.Time
	failed   []*branch
	progress Progress
}

// Progress says how far an index has come.
type Progress struct {
	Complete bool `json:"complete"`
	Files    int  `json:"files"`
	// Bytes adds up the files' recorded sizes.
	Bytes int64 `json:"bytes"`
	// Found and Read count manifests and lists. Read includes the Failed.
	Found  int `json:"manifests_found"`
	Read   int `json:"manifests_read"`
	Failed int `json:"manifests_failed"`
}

// New starts to build an index in the background. Once it would outgrow two thirds of
// the memory that the process may use, the remaining manifests fail.
func New(config Config) *Index { return newIndex(config, memory.Process().Limit()) }

func newIndex(config Config, memory int64) *Index {
	x := &Index{config: config, budget: newBudget(memory), nodes: newNodes(), changed: make(chan struct{}), building: true}
	x.alive, x.stop = context.WithCancel(context.Background())
	for _, root := range config.Roots {
		id, _ := x.add(&entry{
			path: config.Source.Path(root.Location), location: root.Location, kind: root.Kind, size: root.Size, format: rootFormat(root),
		}, root.KeyRef, noNode)
		if root.Needed {
			x.nodes.markNeeded(id)
		}
		x.roots = append(x.roots, x.nodes.branchOf(id))
	}
	x.passes.Go(x.build)
	return x
}

// Close stops the building.
func (x *Index) Close() {
	x.mu.Lock()
	x.stop()
	x.mu.Unlock()
	x.passes.Wait()
}

// Progress returns the present counts.
func (x *Index) Progress() Progress {
	x.mu.RLock()
	defer x.mu.RUnlock()
	progress := x.progress
	progress.Complete, progress.Files, progress.Failed = !x.building, x.nodes.count, len(x.failed)
	return progress
}

// await returns once settled, which runs under the lock, is true or the building has ended.
func (x *Index) await(ctx context.Context, settled func() bool) error {
	for {
		x.mu.RLock()
		done, changed := settled() || !x.building, x.changed
		x.mu.RUnlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Wait returns once every manifest has been read, or has failed.
func (x *Index) Wait(ctx context.Context) error {
	return x.await(ctx, func() bool { return false })
}

// Lookup waits until the file's key is known, or is known not to be recorded.
// With a context that has already ended it answers only if it need not wait.
func (x *Index) Lookup(ctx context.Context, path string) (file File, found bool, err error) {
	err = x.await(ctx, func() bool {
		id := x.nodes.find(path)
		if found = id != noNode; found {
			file = x.nodes.file(id)
		}
		return found && (file.HasKey() || !x.config.Encrypted)
	})
	return file, found, err
}

// Entries waits until a manifest or list has been read, and returns the files
// that it names. If it is damaged, they are those before the damage.
func (x *Index) Entries(ctx context.Context, path string) (parent File, live, deleted []File, err error) {
	err = x.await(ctx, func() bool {
		b := x.nodes.listing(x.nodes.find(path))
		if b == nil || !b.read || b.queued {
			return false
		}
		parent, live, deleted = x.nodes.file(b.id), x.nodes.files(b.live), x.nodes.files(b.deleted)
		return true
	})
	if err == nil && parent.Path == "" {
		err = fault.New(fault.Corrupt, "%s is named as a manifest or list, and also as another kind of file", path)
	}
	return parent, live, deleted, err
}

// Files returns the files found so far whose paths have a prefix, sorted by path. Call Wait first.
func (x *Index) Files(prefix string) iter.Seq[File] {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.sorted == nil {
		x.sorted = x.nodes.sorted()
	}
	first, _ := slices.BinarySearchFunc(x.sorted, prefix, func(id nodeID, prefix string) int { return strings.Compare(x.nodes.path(id), prefix) })
	ids := x.sorted[first:]
	return func(yield func(File) bool) {
		for _, id := range ids {
			x.mu.RLock()
			file := x.nodes.file(id)
			x.mu.RUnlock()
			if !strings.HasPrefix(file.Path, prefix) || !yield(file) {
				return
			}
		}
	}
}

// Failures returns the manifests and lists that could not be read so far.
func (x *Index) Failures() iter.Seq[File] {
	return func(yield func(File) bool) {
		for i := 0; ; i++ {
			x.mu.RLock()
			if i >= len(x.failed) {
				x.mu.RUnlock()
				return
			}
			file := x.nodes.file(x.failed[i].id)
			x.mu.RUnlock()
			if !yield(file) {
				return
			}
		}
	}
}
