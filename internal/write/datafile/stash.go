package datafile

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/snappy"
)

// A stash holds rows until their files are written. What exceeds its memory goes to
// a nameless temporary file, under a key that only this process has. It is safe for concurrent use.
type stash struct {
	memory    int64
	held, end atomic.Int64

	create sync.Once
	file   *os.File
	aead   cipher.AEAD
	err    error
}

// A piece is some rows in a stash.
type piece struct {
	size int
	// data is nil if the piece is in the file.
	data           []byte
	offset, length int64
}

func (s *stash) open() (err error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	block, err := aes.NewCipher(key)
	if err != nil {
		return err
	}
	if s.aead, err = cipher.NewGCMWithRandomNonce(block); err != nil {
		return err
	}
	if s.file, err = os.CreateTemp("", "icefs-rows-"); err != nil {
		return err
	}
	return os.Remove(s.file.Name())
}

func (s *stash) put(data []byte) (piece, error) {
	if s.held.Add(int64(len(data))) <= s.memory {
		return piece{size: len(data), data: data}, nil
	}
	s.held.Add(-int64(len(data)))
	s.create.Do(func() { s.err = s.open() })
	if s.err != nil {
		return piece{}, stashError(s.err)
	}
	packed := snappy.Encode(nil, data)
	sealed := s.aead.Seal(packed[:0], nil, packed, nil)
	p := piece{size: len(data), length: int64(len(sealed))}
	p.offset = s.end.Add(p.length) - p.length
	_, err := s.file.WriteAt(sealed, p.offset)
	return p, stashError(err)
}

func (s *stash) get(p piece) ([]byte, error) {
	if p.data != nil {
		return p.data, nil
	}
	sealed := make([]byte, p.length)
	if _, err := s.file.ReadAt(sealed, p.offset); err != nil {
		return nil, stashError(err)
	}
	packed, err := s.aead.Open(sealed[:0], nil, sealed, nil)
	if err != nil {
		return nil, stashError(err)
	}
	return snappy.Decode(nil, packed)
}

func stashError(err error) error {
	if err != nil {
		err = fmt.Errorf("cannot set rows aside in %s: %w: point TMPDIR at a disk with room, or write fewer rows at once", os.TempDir(), err)
	}
	return err
}

func (s *stash) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
