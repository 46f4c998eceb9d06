package cache

import "github.com/hashicorp/golang-lru/v2/simplelru"

// Most blocks of a large file are read once, and allocating memory for each costs
// more than decrypting it. So such blocks are dropped early and their buffers
// reused, which also keeps one scan from flushing the cache.
const (
	smallestRecycled = 16 << 20
	// A block that a random read has loaded is dropped unless it is read again within this many such loads.
	probationLength = 8
	// failedProbation is how many dropped blocks are remembered. If one is loaded again, it stays.
	failedProbation = 4096
)

// recycles reports whether the file's blocks are dropped early. Remote blocks stay cached, because
// fetching one again is slow, unless the file is being scanned and would not fit in the cache anyway.
func (r *Reader) recycles(sequential bool) bool {
	return r.src.Size() >= smallestRecycled && (!r.src.Remote() || sequential && r.src.Size() > r.cache.maxBytes)
}

type probation struct {
	waiting []*entry
	failed  *simplelru.LRU[blockKey, struct{}]
}

func newProbation() probation {
	failed, _ := simplelru.NewLRU[blockKey, struct{}](failedProbation, nil) // fails only for a size below 1
	return probation{failed: failed}
}

// noteServed records that a read has taken bytes from an entry, which the caller still uses.
func (c *Cache) noteServed(e *entry, bytes int, sequential bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.served, e.reads = e.served+bytes, e.reads+1
	p := &c.probation
	switch {
	case sequential && e.served >= len(e.data): // the kernel has it now
		c.drop(e)
	case !sequential && e.reads == 1 && !p.failed.Remove(blockKey{e.file, e.starts[0]}):
		p.waiting = append(p.waiting, e)
		if len(p.waiting) > probationLength {
			oldest := p.waiting[0]
			p.waiting = p.waiting[1:]
			if oldest.reads == 1 {
				p.failed.Add(blockKey{oldest.file, oldest.starts[0]}, struct{}{})
				c.drop(oldest)
			}
		}
	}
}
