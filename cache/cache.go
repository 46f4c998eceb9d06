// Package cache keeps blocks of plaintext in one LRU that is bounded in bytes.
//
// Concurrent readers of a block share a single load, no lock is held across
// I/O, a failed load is never remembered, and sequential readers get prefetch.
package cache

import (
	"context"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"
)

const (
	// loadBudget bounds the bytes being loaded at once. Each load also holds a
	// buffer of ciphertext, which the cache's own size does not count.
	loadBudget = 32 << 20
	// entryOverhead is charged for each block, so that tiny files cannot outgrow the bound.
	entryOverhead = 512
)

// A Cache is safe for concurrent use.
type Cache struct {
	maxBytes int64
	loading  *semaphore.Weighted

	mu      sync.Mutex
	blocks  map[blockKey]*entry
	loaded  *simplelru.LRU[*entry, struct{}]
	streams int64 // sequential readers, which share the room for prefetch
	stats   Stats
}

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
	users   int
	dropped bool
}

func (e *entry) cost() int64 { return int64(cap(e.data) + len(e.starts)*entryOverhead) }

// New returns a cache of at most maxBytes. Only blocks that are being loaded
// or copied out can exceed it, and a single block that is larger than it.
func New(maxBytes int64) *Cache {
	loaded, _ := simplelru.NewLRU[*entry, struct{}](math.MaxInt, nil) // fails only for a size below 1
	return &Cache{
		maxBytes: maxBytes,
		loading:  semaphore.NewWeighted(loadBudget),
		blocks:   map[blockKey]*entry{},
		loaded:   loaded,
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

// claim registers a load of the blocks at starts, which the caller must
// finish and release. It returns nil if one of them is already there.
func (c *Cache) claim(file string, starts []int64, size int64) *entry {
	e := &entry{file: file, starts: starts, done: make(chan struct{}), users: 2}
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
	c.makeRoom(size) // first, so that the load can reuse an evicted buffer
	return e
}

// finish publishes the outcome of a load to those who wait for it.
func (c *Cache) finish(e *entry, data []byte, err error) {
	c.mu.Lock()
	e.data, e.err = data, err
	if err == nil {
		c.makeRoom(e.cost())
	}
	c.stats.Bytes += e.cost()
	c.loaded.Add(e, struct{}{})
	if err != nil {
		c.drop(e)
	}
	c.mu.Unlock()
	close(e.done)
	c.release(e)
}

func (c *Cache) makeRoom(size int64) {
	for c.stats.Bytes+size > c.maxBytes {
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
		putBuffer(e.data)
		e.data = nil
	}
}
