package ags1

import (
	"bytes"
	"crypto/cipher"
	"encoding/binary"
)

// A Sealer encrypts the blocks of a stream in any order, for a file that is not written
// from start to end. Every block but the last must have the length BlockSize. It is safe for concurrent use.
type Sealer struct {
	aead   cipher.AEAD
	prefix []byte
}

// NewSealer returns a Sealer. Every file needs a key and an AAD prefix of its own.
func NewSealer(key, aadPrefix []byte) (*Sealer, error) {
	aead, err := newAEAD(key)
	if err != nil {
		return nil, err
	}
	return &Sealer{aead, bytes.Clone(aadPrefix)}, nil
}

// Seal appends a block's stored form to dst, with a fresh nonce, and returns its
// offset in the stream. The first block comes with the stream's header.
func (s *Sealer) Seal(dst, plaintext []byte, block int64) (stored []byte, offset int64) {
	if block == 0 {
		dst = binary.LittleEndian.AppendUint32(append(dst, magic...), BlockSize)
	} else {
		offset = headerSize + block*(BlockSize+overhead)
	}
	return s.aead.Seal(dst, nil, plaintext, appendAAD(nil, s.prefix, block)), offset
}
