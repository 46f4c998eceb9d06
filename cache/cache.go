// Package cache keeps blocks of plaintext in one LRU that is bounded in bytes.
//
// Concurrent readers of a block share a single load, no lock is held across
// I/O, a failed load is never remembered, and sequential readers get prefetch.
package cache

import (
	"context"
	"math"
	"runtime"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"
)

const (
	// remoteBudget bounds the bytes that are being fetched over a network at once.
	remoteBudget = 32 << 20
	// entryOverhead is charged for each block, so that tiny files cannot outgrow the bound.
	entryOverhead = 512
)

// A Cache is safe for concurrent use.
type Cache struct {
	maxBytes      int64
	local, remote budget

	mu        sync.Mutex
	blocks    map[blockKey]*entry
	loaded    *simplelru.LRU[*entry, struct{}]
	probation probation
	streams   int64 // sequential readers, which share the room for prefetch
	stats     Stats
	reserved  int64 // for the loads that are under way
	closed    bool
}

// A budget bounds the bytes of the loads that are under way.
type budget struct {
	*semaphore.Weighted
	size int64
}

func newBudget(size int64) budget { return budget{semaphore.NewWeighted(size), size} }

// weigh returns what a load takes of the budget. The floor bounds the number of loads.
func (b budget) weigh(size int64) int64 { return min(max(size, 256<<10), b.size) }

// Stats counts what a cache holds and has done.
type Stats struct {
	MaxBytes int64 `json:"max_bytes"`
	Bytes    int64 `json:"bytes"`
	Hits     int64 `json:"hits"`
	Loads    int64 `json:"loads"`
}

type blockKey struct {
	file  string
	start int64
}

// An entry is one load: a block, or several neighbours that were prefetched together.
type entry struct {
	file   string
	starts []int64
	data   []byte
	err    error
	done   chan struct{}
	loader context.Context // ends when the reader that loads it is closed

	// users counts the loader and the readers. The buffer is reused only when none is left.
	users    int
	reserved int64
	dropped  bool
	// forgotten has the block dropped as soon as it is loaded, and overwritten once nobody uses it.
	forgotten bool
	// served counts the bytes that reads have taken, and reads those reads.
	served, reads int
}

func (e *entry) cost() int64 { return int64(cap(e.data) + len(e.starts)*entryOverhead) }

// New returns a cache of at most maxBytes. Only blocks that are being loaded
// or copied out can exceed it, and a single block that is larger than it.
func New(maxBytes int64) *Cache {
	loaded, _ := simplelru.NewLRU[*entry, struct{}](math.MaxInt, nil) // fails only for a size below 1
	return &Cache{
		maxBytes:  maxBytes,
		local:     newBudget(int64(2*runtime.GOMAXPROCS(0)) << 20), // more would only wait for a core
		remote:    newBudget(remoteBudget),
		blocks:    map[blockKey]*entry{},
		loaded:    loaded,
		probation: newProbation(),
	}
}

// Stats returns the present counts.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.MaxBytes = c.maxBytes
	return stats
}

// Forget drops and overwrites the blocks of the files whose ids have a prefix.
func (c *Cache) Forget(prefix string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, e := range c.blocks {
		if strings.HasPrefix(key.file, prefix) {
			e.forgotten = true
			c.drop(e)
		}
	}
	pools.Clear() // spare buffers still hold what was last loaded into them
}

// Close forgets every block. Readers go on working, but nothing is kept for them any more.
func (c *Cache) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.Forget("")
}

// use returns the entry that holds or is loading a block, or nil. The caller must release it.
func (c *Cache) use(key blockKey) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.blocks[key]
	if e != nil {
		e.users++
		c.stats.Hits++
		c.loaded.Get(e)
	}
	return e
}

func (c *Cache) has(key blockKey) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.blocks[key] != nil
}

// claim registers a load of the blocks at starts that needs size bytes, which
// the caller must finish and release. It returns nil if one of them is already there.
func (c *Cache) claim(file string, starts []int64, size int64) *entry {
	e := &entry{file: file, starts: starts, done: make(chan struct{}), users: 2, reserved: size}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, start := range starts {
		if c.blocks[blockKey{file, start}] != nil {
			return nil
		}
	}
	for _, start := range starts {
		c.blocks[blockKey{file, start}] = e
	}
	c.stats.Loads++
	c.reserved += size
	c.makeRoom(0) // first, so that the load can reuse an evicted buffer
	return e
}

// finish publishes the outcome of a load to those who wait for it.
func (c *Cache) finish(e *entry, data []byte, err error) {
	c.mu.Lock()
	e.data, e.err = data, err
	c.reserved -= e.reserved
	if err == nil {
		c.makeRoom(e.cost())
	}
	c.stats.Bytes += e.cost()
	c.loaded.Add(e, struct{}{})
	e.forgotten = e.forgotten || c.closed
	if err != nil || e.forgotten {
		c.drop(e)
	}
	c.mu.Unlock()
	close(e.done)
	c.release(e)
}

func (c *Cache) makeRoom(size int64) {
	for c.stats.Bytes+c.reserved+size > c.maxBytes {
		oldest, _, found := c.loaded.GetOldest()
		if !found {
			return
		}
		c.drop(oldest)
	}
}

// drop removes a loaded entry. The caller holds the lock.
func (c *Cache) drop(e *entry) {
	if !c.loaded.Remove(e) {
		return
	}
	for _, start := range e.starts {
		delete(c.blocks, blockKey{e.file, start})
	}
	c.stats.Bytes -= e.cost()
	e.dropped = true
	e.recycle()
}

func (c *Cache) release(e *entry) {
	if e == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	e.users--
	e.recycle()
}

func (e *entry) recycle() {
	if e.dropped && e.users == 0 {
		if e.forgotten {
			clear(e.data)
		}
		putBuffer(e.data)
		e.data = nil
	}
}
