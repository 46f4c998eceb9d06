package metaindex

import (
	"runtime"
	"slices"
	"strings"
	"sync"
)

// sorted returns every node in the order of their paths.
func (s *nodes) sorted() []nodeID {
	ids := make([]nodeID, s.count)
	for i := range ids {
		ids[i] = nodeID(i + 1)
	}
	s.sort(ids, runtime.GOMAXPROCS(0))
	return ids
}

// sort is a merge sort that gives each half its share of the cores.
func (s *nodes) sort(ids []nodeID, cores int) {
	const smallestShared = 4096
	if cores < 2 || len(ids) < smallestShared {
		slices.SortFunc(ids, func(a, b nodeID) int { return strings.Compare(s.path(a), s.path(b)) })
		return
	}
	left, right := slices.Clone(ids[:len(ids)/2]), ids[len(ids)/2:]
	var other sync.WaitGroup
	other.Go(func() { s.sort(left, cores/2) })
	s.sort(right, cores-cores/2)
	other.Wait()
	// Once left is used up, the rest of right is in its place.
	for i := 0; len(left) > 0; i++ {
		if len(right) > 0 && s.path(right[0]) < s.path(left[0]) {
			ids[i], right = right[0], right[1:]
		} else {
			ids[i], left = left[0], left[1:]
		}
	}
}
