// Package ags1 reads and writes Apache Iceberg's AES GCM Stream format, in
// which encrypted tables keep their manifest lists, manifests, and Avro and
// Puffin files.
//
// A stream is the magic "AGS1", the block length as a little-endian uint32,
// and blocks of nonce, ciphertext and tag. Each block is bound to its file by
// an AAD prefix and to its position by its index. Nothing in the stream marks
// its end, so a reader needs the stored length from a source that it trusts.
package ags1

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"fmt"
)

// BlockSize is the plaintext length of the blocks that Writer writes, and the
// only length that Iceberg for Java reads.
const BlockSize = 1 << 20

const (
	magic          = "AGS1"
	headerSize     = 8
	overhead       = 12 + 16 // a block's nonce and tag
	indexSize      = 4
	maxBlockLength = 64 << 20
	maxBlocks      = 1 << (8 * indexSize)
)

// A failure of the source itself is neither of these errors.
var (
	// ErrCorrupt reports a bad header or a block that fails authentication:
	// the stream was altered, or the key or AAD prefix is another file's.
	ErrCorrupt = errors.New("corrupt AGS1 stream")
	// ErrTruncated reports a stream that is cut short.
	ErrTruncated = errors.New("truncated AGS1 stream")
)

// PlaintextSize returns the plaintext size of a stream of storedLength bytes
// whose blocks have the length BlockSize.
func PlaintextSize(storedLength int64) (int64, error) {
	l, err := newLayout(storedLength, BlockSize)
	return l.size, err
}

// layout says where a stream's blocks are.
type layout struct {
	stored, size, blockLength, blocks int64
}

func newLayout(stored, blockLength int64) (layout, error) {
	if stored < headerSize {
		return layout{}, fmt.Errorf("%w: a length of %d bytes leaves no room for the header", ErrTruncated, stored)
	}
	body, stride := stored-headerSize, blockLength+overhead
	blocks, rest := body/stride, body%stride
	if rest > 0 && rest < overhead {
		cause := ErrTruncated
		if blockLength != BlockSize { // an altered header is the likelier cause
			cause = ErrCorrupt
		}
		return layout{}, fmt.Errorf("%w: a length of %d bytes, in blocks of %d, leaves block %d no room for its nonce and tag",
			cause, stored, blockLength, blocks)
	}
	if rest > 0 {
		blocks++
	}
	if blocks > maxBlocks {
		return layout{}, fmt.Errorf("%w: a length of %d bytes, in blocks of %d, needs more blocks than can be numbered",
			ErrCorrupt, stored, blockLength)
	}
	return layout{stored, body - blocks*overhead, blockLength, blocks}, nil
}

// extent returns the stored range of a block.
func (l layout) extent(block int64) (start, end int64) {
	stride := l.blockLength + overhead
	start = headerSize + block*stride
	return start, start + min(stride, l.stored-start)
}

// newAEAD returns a cipher whose messages are nonce, ciphertext and tag.
func newAEAD(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("an AGS1 key has 16, 24 or 32 bytes: %w", err)
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func appendAAD(dst, prefix []byte, block int64) []byte {
	return binary.LittleEndian.AppendUint32(append(dst, prefix...), uint32(block))
}
