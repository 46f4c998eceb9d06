package metaindex

import "strings"

const largestChunk = 256 << 10

// A textSlab packs many strings into a few allocations.
type textSlab struct {
	chunks []string
	last   strings.Builder // the chunk that still has room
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
	if capacity := s.last.Cap(); capacity-s.last.Len() < size || s.chunks == nil {
		s.last.Reset()
		s.last.Grow(max(min(2*capacity, largestChunk), size))
		s.chunks = append(s.chunks, "")
	}
}

func (s *textSlab) written(size int) span {
	chunk, end := len(s.chunks)-1, s.last.Len()
	s.chunks[chunk] = s.last.String()
	return span{uint32(chunk), uint32(end - size), uint32(end)}
}
