package keyrecord

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"icefs/internal/store"
)

// names knows which records exist, from one listing that serves all paths.
type names struct {
	folder  store.Store
	listing *semaphore.Weighted

	mu   sync.Mutex
	tags map[string][]string // by pathHash
	// added holds the names that were added while a listing was under way. Otherwise it is nil.
	added  []string
	listed time.Time
	took   time.Duration
}

func newNames(folder store.Store) *names {
	return &names{folder: folder, listing: semaphore.NewWeighted(1), tags: map[string][]string{}}
}

// of returns the tags of a path's records.
func (n *names) of(path string) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.tags) == 0 {
		return nil
	}
	return n.tags[pathHash(path)]
}

func (n *names) isEmpty() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.tags) == 0
}

func (n *names) hasTag(tag string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, tags := range n.tags {
		if slices.Contains(tags, tag) {
			return true
		}
	}
	return false
}

func (n *names) add(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	addTag(n.tags, name)
	if n.added != nil {
		n.added = append(n.added, name)
	}
}

func (n *names) remove(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	hash, tag, _ := splitName(name)
	n.tags[hash] = slices.DeleteFunc(slices.Clone(n.tags[hash]), func(t string) bool { return t == tag })
	if len(n.tags[hash]) == 0 {
		delete(n.tags, hash)
	}
}

func splitName(name string) (hash, tag string, ok bool) {
	_, name = store.Split(name)
	name, isJSON := strings.CutSuffix(name, ".json")
	hash, tag, ok = strings.Cut(name, "-")
	return hash, tag, ok && isJSON
}

func addTag(tags map[string][]string, name string) {
	if hash, tag, ok := splitName(name); ok && !slices.Contains(tags[hash], tag) {
		tags[hash] = append(slices.Clip(tags[hash]), tag)
	}
}

func (n *names) isFresh(maxAge time.Duration) bool {
	const shareOfTime = 20 // listing takes at most a twentieth of it
	n.mu.Lock()
	defer n.mu.Unlock()
	return time.Since(n.listed) < max(maxAge, shareOfTime*n.took)
}

// refresh lists the records again, if the last listing is older than maxAge.
func (n *names) refresh(ctx context.Context, maxAge time.Duration) error {
	if n.isFresh(maxAge) {
		return nil
	}
	if err := n.listing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer n.listing.Release(1)
	if n.isFresh(maxAge) {
		return nil
	}
	n.mu.Lock()
	n.added = []string{}
	n.mu.Unlock()

	began := time.Now()
	entries, err := n.folder.List(ctx, Dir)

	n.mu.Lock()
	defer n.mu.Unlock()
	added := n.added
	n.added = nil
	if ignoreAbsent(err) != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if !errors.Is(err, fs.ErrPermission) { // then what Open has found is all there is to know
		n.tags = map[string][]string{}
	}
	for _, entry := range entries {
		addTag(n.tags, entry.Name)
	}
	for _, name := range added {
		addTag(n.tags, name)
	}
	n.listed, n.took = time.Now(), min(time.Since(began), 3*time.Second)
	return nil
}

// ignoreAbsent also passes over a refusal, which is how a bucket that cannot be listed says absent.
func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}
