package objstore

import (
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"icefs/internal/store"
)

// maxRemembered bounds the entries of all listings, at about 250 bytes each.
const maxRemembered = 200_000

// listings remembers folders by URI, so that a Stat of what was just listed
// costs no request. It knows only what exists: a name that it lacks must be asked for.
type listings struct {
	ttl   time.Duration
	limit int

	mu      sync.Mutex
	folders *simplelru.LRU[string, *listing]
	size    int
}

type listing struct {
	infos   []store.Info // sorted by name
	cost    int
	expires time.Time
}

func newListings(ttl time.Duration, limit int) *listings {
	l := &listings{ttl: ttl, limit: limit}
	l.folders, _ = simplelru.NewLRU(math.MaxInt, func(_ string, gone *listing) { l.size -= gone.cost }) // fails only for a size below 1
	return l
}

func (l *listings) remember(dir string, infos []store.Info) {
	infos = slices.Clone(infos[:min(len(infos), l.limit)])
	l.mu.Lock()
	defer l.mu.Unlock()
	l.folders.Remove(dir)
	if len(infos) == 0 {
		return
	}
	for l.size+len(infos) > l.limit {
		l.folders.RemoveOldest()
	}
	l.folders.Add(dir, &listing{infos, len(infos), time.Now().Add(l.ttl)})
	l.size += len(infos)
}

// find returns the listing that has uri, and its place there. The caller holds the lock.
func (l *listings) find(uri string) (*listing, int) {
	dir, name := store.Split(uri)
	folder, found := l.folders.Get(dir)
	if !found {
		return nil, 0
	}
	if time.Now().After(folder.expires) {
		l.folders.Remove(dir)
		return nil, 0
	}
	i, found := slices.BinarySearchFunc(folder.infos, name, func(info store.Info, name string) int { return strings.Compare(info.Name, name) })
	if !found {
		return nil, 0
	}
	return folder, i
}

func (l *listings) lookup(uri string) (store.Info, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if folder, i := l.find(uri); folder != nil {
		return folder.infos[i], true
	}
	return store.Info{}, false
}

// correct records what the server has just said of a file.
func (l *listings) correct(uri string, info store.Info) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if folder, i := l.find(uri); folder != nil && !folder.infos[i].IsDir {
		folder.infos[i] = info
	}
}

// forget drops a name that has changed or gone, and the folders above it, which may have gone with it.
func (l *listings) forget(uri string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; strings.Contains(uri, "/"); uri, _ = store.Split(uri) {
		if folder, i := l.find(uri); folder != nil {
			folder.infos = slices.Delete(folder.infos, i, i+1)
		}
	}
}

func (l *listings) clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.folders.Purge()
}
