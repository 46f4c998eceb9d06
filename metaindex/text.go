package metaindex

import "strings"

const largestChunk = 256 << 10

// A textSlab packs many strings into a few allocations.
type textSlab struct {
	chunks []string
	// last is the chunk that still has room, and lastAt its position.
	last   strings.Builder
	lastAt int
	// shared maps the position of a chunk in another slab to its position here.
	shared map[uint32]uint32
	// ownBytes counts the text that is not shared.
	ownBytes int
}

// A span is where a string lies in a textSlab.
type span struct{ chunk, start, end uint32 }

func (s span) empty() bool { return s.start == s.end }

func (s span) suffix(length int) span { return span{s.chunk, s.end - uint32(length), s.end} }

func (s *textSlab) get(at span) string { return s.chunks[at.chunk][at.start:at.end] }

func (s *textSlab) keep(text string) span {
	s.makeRoom(len(text))
	s.last.WriteString(text)
	return s.written(len(text))
}

func (s *textSlab) keepBytes(text []byte) span {
	s.makeRoom(len(text))
	s.last.Write(text)
	return s.written(len(text))
}

func (s *textSlab) makeRoom(size int) {
	if capacity := s.last.Cap(); capacity-s.last.Len() < size || capacity == 0 {
		s.last.Reset()
		s.last.Grow(max(min(2*capacity, largestChunk), size, 1))
		s.lastAt, s.chunks = len(s.chunks), append(s.chunks, "")
	}
}

func (s *textSlab) written(size int) span {
	s.chunks[s.lastAt], s.ownBytes = s.last.String(), s.ownBytes+size
	return span{uint32(s.lastAt), uint32(s.last.Len() - size), uint32(s.last.Len())}
}

// share refers to a string of another slab without copying it. The other slab must always be the same one.
func (s *textSlab) share(other *textSlab, at span) span {
	position, found := s.shared[at.chunk]
	if !found {
		if s.shared == nil {
			s.shared = map[uint32]uint32{}
		}
		position, s.chunks = uint32(len(s.chunks)), append(s.chunks, "")
		s.shared[at.chunk] = position
	}
	s.chunks[position] = other.chunks[at.chunk] // it may have grown
	return span{position, at.start, at.end}
}

func (s *textSlab) sharedBytes() (total int64) {
	for _, position := range s.shared {
		total += int64(len(s.chunks[position]))
	}
	return total
}
