package metaindex

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// A Vector is where a manifest places a deletion vector within its file's plaintext.
type Vector struct {
	Offset, Length int64
	// DataFile is the location of the file whose rows it deletes.
	DataFile string
}

// vectorCost is what a Vector takes besides its text.
const vectorCost = 160

type vectorKey struct {
	file nodeID
	Vector
}

// vectors holds each Vector once, however many manifests repeat it.
type vectors struct {
	known  map[vectorKey]*Vector
	byFile map[nodeID][]*Vector
	// live has those that any manifest has in an entry that is not DELETED.
	live map[vectorPlace]*Vector
}

type vectorPlace struct {
	file   nodeID
	offset int64
}

// add returns the index's own copy of a vector, and the memory that it took.
func (s *vectors) add(file nodeID, v Vector) (kept *Vector, cost int) {
	if known := s.known[vectorKey{file, v}]; known != nil {
		return known, 0
	}
	if s.known == nil {
		s.known, s.byFile, s.live = map[vectorKey]*Vector{}, map[nodeID][]*Vector{}, map[vectorPlace]*Vector{}
	}
	v.DataFile = strings.Clone(v.DataFile)
	s.known[vectorKey{file, v}], s.byFile[file] = &v, append(s.byFile[file], &v)
	return &v, vectorCost + len(v.DataFile)
}

// addVectors records a manifest's vectors, once its files are recorded, and returns the memory that they took.
func (x *Index) addVectors(b *branch, entries []entry) (cost int) {
	cost, b.vectors = -linkCost*len(b.vectors), nil
	live, deleted := 0, len(b.live)
	for i := range entries {
		e, next := &entries[i], &live
		if e.deleted {
			next = &deleted
		}
		if e.kind == DeletionVector {
			if b.vectors == nil {
				b.vectors = make([]*Vector, len(entries))
			}
			file := x.nodes.find(e.path)
			kept, added := x.vectors.add(file, e.vector)
			b.vectors[*next], cost = kept, cost+added
			if !e.deleted {
				x.vectors.live[vectorPlace{file, kept.Offset}] = kept
			}
		}
		*next++
	}
	return cost + linkCost*len(b.vectors)
}

// LiveVector waits until a snapshot is known to have the deletion vector at an offset of a file, or none is.
func (x *Index) LiveVector(ctx context.Context, path string, offset int64) (vector Vector, found bool, err error) {
	find := func() *Vector { return x.vectors.live[vectorPlace{x.nodes.find(path), offset}] }
	err = x.await(ctx, request{answered: func() bool { return find() != nil }})
	x.mu.RLock()
	defer x.mu.RUnlock()
	if live := find(); live != nil {
		return *live, true, nil
	}
	return Vector{}, false, err
}

// Vectors waits for the index, and returns the deletion vectors that any manifest places in a file, by offset.
func (x *Index) Vectors(ctx context.Context, path string) ([]Vector, error) {
	if err := x.Wait(ctx); err != nil {
		return nil, err
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	var found []Vector
	for _, v := range x.vectors.byFile[x.nodes.find(path)] {
		found = append(found, *v)
	}
	slices.SortStableFunc(found, func(a, b Vector) int { return cmp.Compare(a.Offset, b.Offset) })
	return found, nil
}
