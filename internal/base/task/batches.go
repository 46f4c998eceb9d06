package task

import (
	"iter"
	"sync"
)

// Spares recycles slices, which spares the collector when millions of items pass through them.
type Spares[T any] struct{ pool sync.Pool }

// Get returns an empty slice.
func (s *Spares[T]) Get() []T {
	if spare, ok := s.pool.Get().(*[]T); ok {
		return *spare
	}
	return nil
}

// Put takes a slice that nobody uses any more.
func (s *Spares[T]) Put(items []T) {
	const largest = 1 << 16
	if clear(items); cap(items) <= largest {
		s.pool.Put(new(items[:0]))
	}
}

// Batches groups items that are too cheap to be worth a goroutine each, in slices from spares.
func Batches[T any](items iter.Seq[T], size int, spares *Spares[T]) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		batch := spares.Get()
		for item := range items {
			if batch = append(batch, item); len(batch) == size {
				if !yield(batch) {
					return
				}
				batch = spares.Get()
			}
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}
