package metaindex

import "strings"

// A million nodes and strings, each an object of its own, cost the collector
// more time than reading the manifests does. These pack them into a few.

type nodeSlab [][]node

func (s *nodeSlab) keep(n node) *node {
	if last := len(*s) - 1; last < 0 || len((*s)[last]) == cap((*s)[last]) {
		*s = append(*s, make([]node, 0, 16<<min(len(*s), 8)))
	}
	chunk := &(*s)[len(*s)-1]
	*chunk = append(*chunk, n)
	return &(*chunk)[len(*chunk)-1]
}

type textSlab struct{ text strings.Builder }

func (s *textSlab) makeRoom(size int) {
	if capacity := s.text.Cap(); capacity-s.text.Len() < size {
		s.text.Reset()
		s.text.Grow(max(min(2*capacity, 256<<10), size))
	}
}

func (s *textSlab) keep(text string) string {
	s.makeRoom(len(text))
	s.text.WriteString(text)
	return s.text.String()[s.text.Len()-len(text):]
}

func (s *textSlab) keepBytes(text []byte) string {
	s.makeRoom(len(text))
	s.text.Write(text)
	return s.text.String()[s.text.Len()-len(text):]
}

// keep copies a node into the index's slabs, so that it holds on to nothing of its manifest's.
func (x *Index) keep(n node) *node {
	n.location, n.keyMetadata = x.text.keep(n.location), x.text.keep(n.keyMetadata)
	if strings.HasSuffix(n.location, n.path) {
		n.path = n.location[len(n.location)-len(n.path):]
	} else {
		n.path = x.text.keep(n.path)
	}
	return x.slab.keep(n)
}
