package envelope

import (
	"io"
	"sync"
)

// Stream returns a reader of the whole plaintext that decrypts each block once.
func (f *File) Stream() io.Reader { return &stream{file: f} }

type stream struct {
	file   *File
	next   int64
	buffer *[]byte
	unread []byte
	err    error
}

func (s *stream) Read(p []byte) (int, error) {
	for len(s.unread) == 0 {
		if s.err != nil {
			s.finish()
			return 0, s.err
		}
		s.fill()
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// WriteTo lets io.Copy skip its own buffer.
func (s *stream) WriteTo(w io.Writer) (total int64, err error) {
	for {
		if len(s.unread) > 0 {
			n, err := w.Write(s.unread)
			total, s.unread = total+int64(n), s.unread[n:]
			if err != nil {
				return total, err
			}
		}
		if s.err != nil {
			s.finish()
			if s.err == io.EOF {
				return total, nil
			}
			return total, s.err
		}
		s.fill()
	}
}

func (s *stream) fill() {
	if s.next >= s.file.size {
		s.err = io.EOF
		return
	}
	_, end, err := s.file.Block(s.next)
	if err != nil {
		s.err = err
		return
	}
	size := int(end - s.next)
	if s.buffer == nil {
		s.buffer = streamBuffers.Get().(*[]byte)
	}
	if cap(*s.buffer) < size {
		*s.buffer = make([]byte, size, size+min(size/8, 1<<20)) // the next page may be a little larger
	}
	n, err := s.file.ReadAt((*s.buffer)[:size], s.next)
	s.unread, s.next, s.err = (*s.buffer)[:n], end, err
}

var streamBuffers = sync.Pool{New: func() any { return new([]byte) }}

// finish gives back the buffer of a stream that has been read to its end.
func (s *stream) finish() {
	if s.buffer != nil && cap(*s.buffer) <= 24<<20 {
		streamBuffers.Put(s.buffer)
	}
	s.buffer = nil
}
