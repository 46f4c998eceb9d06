package table

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxRecentBytes = 32 << 20
	maxRecentFile  = maxRecentBytes / 4
)

// Recent keeps the plaintext of the manifests and lists that were last fetched from a remote store. The index
// reads each one first, and a copy or .icefs/table reads it again. Many tables may share one.
type Recent struct {
	mu    sync.Mutex
	bytes int
	files *simplelru.LRU[string, []byte]
}

// NewRecent returns an empty Recent.
func NewRecent() *Recent {
	r := new(Recent)
	r.files, _ = simplelru.NewLRU(math.MaxInt, func(id string, data []byte) { r.bytes -= len(id) + len(data) }) // fails only for a size below 1
	return r
}

func (r *Recent) get(id string) (data []byte, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.files.Get(id)
}

func (r *Recent) put(id string, data []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files.Remove(id)
	r.files.Add(id, data)
	for r.bytes += len(id) + len(data); r.bytes > maxRecentBytes; {
		r.files.RemoveOldest()
	}
}
