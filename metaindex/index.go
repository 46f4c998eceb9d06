// Package metaindex walks a table's snapshots, and maps each file that they
// name to its kind, length and key.
//
// It reads the current snapshot first, and can stop as soon as its callers have their answers.
// Manifests are read in parallel and each only once, but their entries are merged in a fixed
// order, unless ReadAlone is asked for one. A manifest that cannot be read affects only the files that it names.
package metaindex

import (
	"context"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"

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
	// Lazy says to read only as far as Lookup, Entries and Wait need. After the current
	// snapshot, the others then count as earlier in the order in which they are asked for.
	Lazy bool
}

// An Index is safe for concurrent use, also while it is being built.
type Index struct {
	config Config
	// roots are the lists and manifests among config.Roots.
	roots   []*branch
	account *memory.Account
	ahead   *readAhead
	alive   context.Context
	stop    context.CancelFunc
	reader  sync.WaitGroup

	mu sync.RWMutex
	schedule
	nodes    nodes
	vectors  vectors
	previous *Index
	sorted   []nodeID      // by path; nil until someone needs it
	changed  chan struct{} // closed and replaced at each step
	failed   []*branch
	// refusal is set once the memory budget has refused a manifest. Those after it then fail unread.
	refusal  error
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

// New returns an index, and unless it is Lazy starts to build it in the background. All indexes share
// two thirds of the memory that the process may use. Once that is full, the remaining manifests fail.
func New(config Config) *Index { return newIndex(config, memory.Process()) }

func newIndex(config Config, budget *memory.Budget) *Index {
	x := &Index{
		account: budget.Open("the table's index", "choose one --snapshot"), ahead: newReadAhead(min(budget.Limit()/6, maxAhead)),
		config: config, nodes: newNodes(), previous: config.Previous, changed: make(chan struct{}),
	}
	x.config.Previous, x.config.Roots, x.asked = nil, nil, make(chan struct{}, 1)
	x.alive, x.stop = context.WithCancel(context.Background())
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, root := range config.Roots {
		id, _ := x.add(&entry{
			path: config.Source.Path(root.Location), location: root.Location, kind: root.Kind, size: root.Size, format: rootFormat(root),
		}, root.KeyRef, noNode, nil)
		if root.Needed {
			x.nodes.markNeeded(id)
		}
		if b := x.nodes.listing(id); b != nil {
			x.markDue(b)
			x.roots = append(x.roots, b)
		}
	}
	first := min(len(x.roots), 1)
	x.queue, x.later, x.wantAll = slices.Clone(x.roots[:first]), x.roots[first:], !config.Lazy
	x.start()
	return x
}

// Close stops the reading, and returns the index's share of the memory budget.
func (x *Index) Close() {
	x.mu.Lock()
	x.stop()
	x.mu.Unlock()
	x.reader.Wait()
	x.account.Close()
}

// Progress returns the present counts. It reads nothing.
func (x *Index) Progress() Progress {
	x.mu.RLock()
	defer x.mu.RUnlock()
	progress := x.progress
	progress.Complete, progress.Files, progress.Failed = x.unread == 0, x.nodes.count, len(x.failed)
	return progress
}

// Wait returns once every manifest has been read, or has failed. If ctx ends first, the reading goes on.
func (x *Index) Wait(ctx context.Context) error {
	x.mu.Lock()
	x.wantAll = true
	x.start()
	x.mu.Unlock()
	return x.await(ctx, request{answered: func() bool { return false }})
}

// Lookup waits until the file's key is known, or is known not to be recorded. With a context that has
// already ended it reads nothing, and returns what is known. Needed can still become true until the index is complete.
func (x *Index) Lookup(ctx context.Context, path string) (file File, found bool, err error) {
	err = x.await(ctx, request{answered: func() bool { return x.keyIsFinal(x.nodes.find(path)) }})
	x.mu.RLock()
	defer x.mu.RUnlock()
	if id := x.nodes.find(path); id != noNode {
		return x.nodes.file(id), true, err
	}
	return File{}, false, err
}

func (x *Index) keyIsFinal(id nodeID) bool {
	return id != noNode && (!x.config.Encrypted || x.nodes.hasKey(id)) && (x.currentUnread == 0 || !x.nodes.at(id).tentative)
}

// ReadAlone reads a manifest of the current snapshot without those that its list names before it. It is for
// a caller that needs few of them. It leaves any other file to Entries, which reads in turn, and ahead.
func (x *Index) ReadAlone(ctx context.Context, path string) error {
	x.mu.RLock()
	b := x.nodes.listing(x.nodes.find(path))
	isCurrent := b != nil && b.current
	x.mu.RUnlock()
	if !isCurrent {
		return nil
	}
	return x.await(ctx, request{alone: b, answered: func() bool { return b.read }})
}

// Entries waits until a manifest or list has been read, and returns the files
// that it names. If it is damaged, they are those before the damage.
func (x *Index) Entries(ctx context.Context, path string) (parent File, live, deleted []File, err error) {
	r := request{answered: func() bool {
		b := x.nodes.listing(x.nodes.find(path))
		return b != nil && b.read && !b.pending() && (b.err == nil || x.keyIsFinal(b.id))
	}}
	x.mu.RLock()
	if id := x.nodes.find(path); id != noNode && x.nodes.at(id).kind == ManifestList {
		r.list = x.nodes.branchOf(id)
	}
	x.mu.RUnlock()
	if err := x.await(ctx, r); err != nil {
		return File{}, nil, nil, err
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	b := x.nodes.listing(x.nodes.find(path))
	if b == nil || !b.read {
		return File{}, nil, nil, fault.New(fault.Corrupt, "%s is named as a manifest or list, and also as another kind of file", path)
	}
	return x.nodes.file(b.id), x.nodes.files(b.live), x.nodes.files(b.deleted), nil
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
