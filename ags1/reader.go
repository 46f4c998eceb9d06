package ags1

import (
	"bytes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
)

// maxFetch bounds one read of the source, unless a single block is larger.
const maxFetch = 8 * (BlockSize + overhead)

// A Reader decrypts any range of a stream. It is safe for concurrent use if
// its source is.
type Reader struct {
	src    io.ReaderAt
	aead   cipher.AEAD
	prefix []byte
	layout layout
	// kept is the last block that was read in part, so that a run of small reads decrypts it once.
	kept atomic.Pointer[plainBlock]
}

// A plainBlock never changes once it is shared.
type plainBlock struct {
	index int64
	bytes []byte
}

// NewReader reads the header of the stream in src. trustedLength is the stored
// length from the file's key metadata: bytes after it are ignored, and blocks
// that src lacks before it give ErrTruncated when they are read.
func NewReader(src io.ReaderAt, trustedLength int64, key, aadPrefix []byte) (*Reader, error) {
	aead, err := newAEAD(key)
	if err != nil {
		return nil, err
	}
	blockLength, err := readHeader(src)
	if err != nil {
		return nil, err
	}
	l, err := newLayout(trustedLength, blockLength)
	if err != nil {
		return nil, err
	}
	r := &Reader{src: src, aead: aead, prefix: bytes.Clone(aadPrefix), layout: l}
	if l.blocks == 0 {
		return r, nil
	}
	// No tag covers the header, but the first block verifies only at its true length.
	if blockLength != BlockSize && l.size > 0 {
		if err := r.authenticate(0); err != nil {
			return nil, fmt.Errorf("%w (the header gives the unusual block length %d)", err, blockLength)
		}
	}
	// No read ever reaches an empty block.
	if start, end := l.extent(l.blocks - 1); end-start == overhead {
		if err := r.authenticate(l.blocks - 1); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func readHeader(src io.ReaderAt) (blockLength int64, err error) {
	header := make([]byte, headerSize)
	n, err := fetch(src, header, 0)
	switch {
	case err != nil:
		return 0, err
	case n >= len(magic) && string(header[:len(magic)]) != magic:
		return 0, fmt.Errorf("%w: it does not begin with %q", ErrCorrupt, magic)
	case n < headerSize:
		return 0, fmt.Errorf("%w: it ends inside the header, after %d bytes", ErrTruncated, n)
	}
	blockLength = int64(binary.LittleEndian.Uint32(header[len(magic):]))
	if blockLength < 1 || blockLength > maxBlockLength {
		return 0, fmt.Errorf("%w: the header's block length, %d, is not between 1 and %d", ErrCorrupt, blockLength, maxBlockLength)
	}
	return blockLength, nil
}

// authenticate checks one block and keeps nothing.
func (r *Reader) authenticate(block int64) error {
	start, end := r.layout.extent(block)
	// Check that a large block exists before allocating what the header claims.
	if end-start > BlockSize {
		if n, err := fetch(r.src, make([]byte, 1), end-1); err != nil {
			return err
		} else if n == 0 {
			return r.truncated(block)
		}
	}
	_, err := r.readBlocks(make([]byte, end-start-overhead), block*r.layout.blockLength, block, block)
	return err
}

// Size returns the length of the plaintext.
func (r *Reader) Size() int64 { return r.layout.size }

// BlockLength returns the plaintext length of every block but the last. Reads
// of whole blocks are the quickest.
func (r *Reader) BlockLength() int64 { return r.layout.blockLength }

// ReadAt implements io.ReaderAt. The n bytes that it reports are
// authenticated, also when a later block fails.
func (r *Reader) ReadAt(p []byte, off int64) (n int, err error) {
	switch {
	case off < 0:
		return 0, fmt.Errorf("read an AGS1 stream at the negative offset %d", off)
	case len(p) == 0:
		return 0, nil
	case off >= r.layout.size:
		return 0, io.EOF
	}
	want := int(min(int64(len(p)), r.layout.size-off))
	length := r.layout.blockLength
	if kept := r.kept.Load(); kept != nil && kept.index == off/length {
		n = copy(p, kept.bytes[off%length:])
	}
	last, batch := (off+int64(want)-1)/length, max(1, maxFetch/(length+overhead))
	for n < want {
		at := off + int64(n)
		first := at / length
		read, err := r.readBlocks(p[n:want], at, first, min(last, first+batch-1))
		n += read
		if err != nil {
			return n, err
		}
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// readBlocks fetches the blocks from first to last in one read, and fills p
// with their plaintext from the offset off, which lies in the first.
func (r *Reader) readBlocks(p []byte, off, first, last int64) (n int, err error) {
	from, _ := r.layout.extent(first)
	_, to := r.layout.extent(last)
	buffer := getScratch(int(to-from) + len(r.prefix) + indexSize)
	defer buffer.release()
	stored, aad := buffer.bytes[:to-from], buffer.bytes[to-from:to-from]
	fetched, fetchErr := fetch(r.src, stored, from)

	skip := int(off - first*r.layout.blockLength)
	for block := first; block <= last; block++ {
		start, end := r.layout.extent(block)
		if end-from > int64(fetched) {
			if fetchErr != nil {
				return n, fetchErr
			}
			return n, r.truncated(block)
		}
		whole := skip == 0 && int64(len(p)-n) >= end-start-overhead
		var dst []byte
		if whole {
			dst = p[n:n]
		}
		plain, err := r.aead.Open(dst, nil, stored[start-from:end-from], appendAAD(aad, r.prefix, block))
		if err != nil {
			return n, fmt.Errorf("%w: block %d, at stored offset %d, fails authentication", ErrCorrupt, block, start)
		}
		if whole {
			n += len(plain)
			continue
		}
		r.kept.Store(&plainBlock{block, plain})
		n += copy(p[n:], plain[skip:])
		skip = 0
	}
	return n, nil
}

func (r *Reader) truncated(block int64) error {
	start, _ := r.layout.extent(block)
	return fmt.Errorf("%w: block %d, at stored offset %d, is cut short; the file should have %d bytes",
		ErrTruncated, block, start, r.layout.stored)
}

// fetch fills p from src. A short count without an error means that src ends there.
func fetch(src io.ReaderAt, p []byte, off int64) (int, error) {
	n, err := src.ReadAt(p, off)
	switch {
	case n == len(p), err == io.EOF:
		return n, nil
	case err == nil:
		err = io.ErrNoProgress
	case errors.Is(err, io.EOF):
		// A dropped connection wraps io.EOF, which no caller may take for the end of the file.
		err = errors.New(err.Error())
	}
	return n, fmt.Errorf("read at stored offset %d: %w", off+int64(n), err)
}
