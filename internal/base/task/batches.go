package task

import (
	"iter"
	"sync"
)

// A Pool reuses slices, so that millions of items can pass through them without making garbage.
type Pool[T any] struct{ pool sync.Pool }

// Get returns an empty slice.
func (s *Pool[T]) Get() []T {
	if free, ok := s.pool.Get().(*[]T); ok {
		return *free
	}
	return nil
}

// Put takes a slice that nobody uses any more.
func (s *Pool[T]) Put(items []T) {
	const largest = 1 << 16
	clear(items)
	if cap(items) <= largest {
		s.pool.Put(new(items[:0]))
	}
}

// Batches groups items that are too cheap to be worth a goroutine each, in slices from a pool.
func Batches[T any](items iter.Seq[T], size int, pool *Pool[T]) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		batch := pool.Get()
		for item := range items {
			batch = append(batch, item)
			if len(batch) == size {
				if !yield(batch) {
					return
				}
				batch = pool.Get()
			}
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}
