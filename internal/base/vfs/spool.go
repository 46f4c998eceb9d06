package vfs

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"os"
)

// A spool holds a stream's content for a reader that jumps about in it. It is a temporary
// file that has no name, encrypted under a key that is only ever in memory.
type spool struct {
	file *os.File
	key  cipher.Block
	size int64
}

func newSpool() (*spool, error) {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // it never fails
	key, err := aes.NewCipher(secret)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp("", "icefs-spool-")
	if err != nil {
		return nil, spoolError(err)
	}
	if err := os.Remove(file.Name()); err != nil {
		_ = file.Close()
		return nil, spoolError(err)
	}
	return &spool{file: file, key: key}, nil
}

// spoolError keeps only the cause's text, since a missing TMPDIR must not pass for a missing file.
func spoolError(err error) error {
	return fmt.Errorf("a reader that seeks needs an encrypted temporary copy: %v: give TMPDIR more room, or read the file in order", err)
}

// crypt encrypts or decrypts, in place, the bytes at an offset.
func (s *spool) crypt(p []byte, off int64) {
	var counter, skipped [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[8:], uint64(off/aes.BlockSize))
	stream := cipher.NewCTR(s.key, counter[:])
	stream.XORKeyStream(skipped[:], skipped[:off%aes.BlockSize])
	stream.XORKeyStream(p, p)
}

// add appends a chunk, and leaves it encrypted.
func (s *spool) add(chunk []byte, release func([]byte)) error {
	defer release(chunk)
	s.crypt(chunk, s.size)
	if _, err := s.file.WriteAt(chunk, s.size); err != nil {
		return spoolError(err)
	}
	s.size += int64(len(chunk))
	return nil
}

// copyTo copies what the spool has from an offset on.
func (s *spool) copyTo(p []byte, off int64) (int, error) {
	p = p[:min(int64(len(p)), max(s.size-off, 0))]
	if _, err := s.file.ReadAt(p, off); err != nil {
		return 0, spoolError(err)
	}
	s.crypt(p, off)
	return len(p), nil
}

func (s *spool) start() int64 { return 0 }
func (s *spool) close()       { _ = s.file.Close() }
