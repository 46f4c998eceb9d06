package parquetcrypt

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// A module is stored as length || nonce || ciphertext || tag, where the length
// counts what follows it. A CTR page has no tag.
const (
	lengthSize  = 4
	nonceSize   = 12
	tagSize     = 16
	gcmOverhead = lengthSize + nonceSize + tagSize
	ctrOverhead = lengthSize + nonceSize
)

var (
	errTag        = errors.New("fails authentication")
	errLength     = errors.New("its length does not fit its place")
	errRelabelled = errors.New("is encrypted with GCM, but the file has been relabelled as CTR")
)

// moduleType is numbered as in a module's AAD.
type moduleType byte

const (
	moduleFooter moduleType = iota
	moduleColumnMetadata
	moduleDataPage
	moduleDictionaryPage
	moduleDataHeader
	moduleDictionaryHeader
	moduleColumnIndex
	moduleOffsetIndex
	moduleBloomHeader
	moduleBloomBitset
)

var moduleNames = [...]string{
	"footer", "column metadata", "page", "dictionary page", "header of page", "header of the dictionary page",
	"column index", "offset index", "bloom filter header", "bloom filter",
}

// moduleID is a module's place in the file, to which its AAD binds it.
type moduleID struct {
	typ                 moduleType
	group, column, page uint16
}

func (id moduleID) hasPage() bool { return id.typ == moduleDataPage || id.typ == moduleDataHeader }

func (id moduleID) String() string {
	if id.hasPage() {
		return fmt.Sprintf("%s %d", moduleNames[id.typ], id.page)
	}
	return moduleNames[id.typ]
}

// fileCipher holds what all modules of a file share. It is safe for concurrent use.
type fileCipher struct {
	block   cipher.Block
	gcm     cipher.AEAD
	fileAAD []byte // the AAD prefix, then the file's unique id
	ctr     bool   // page bodies have no tag

	wrongPrefixFlag bool // see Quirks
}

func newFileCipher(key []byte) (*fileCipher, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("a Parquet key has 16, 24 or 32 bytes, not %d", len(key))
	}
	gcm, err := cipher.NewGCM(block)
	if err != nil {
		return nil, err
	}
	return &fileCipher{block: block, gcm: gcm}, nil
}

func (c *fileCipher) appendAAD(dst []byte, id moduleID) []byte {
	dst = append(append(dst, c.fileAAD...), byte(id.typ))
	if id.typ == moduleFooter {
		return dst
	}
	dst = binary.LittleEndian.AppendUint16(dst, id.group)
	dst = binary.LittleEndian.AppendUint16(dst, id.column)
	if id.hasPage() {
		dst = binary.LittleEndian.AppendUint16(dst, id.page)
	}
	return dst
}

// moduleSize returns the stored size that the module at the start of b claims.
func moduleSize(b []byte) int64 { return lengthSize + int64(binary.LittleEndian.Uint32(b)) }

// isModule reports whether b is, by its length, exactly one module.
func isModule(b []byte, overhead int) bool {
	return len(b) >= overhead && moduleSize(b) == int64(len(b))
}

// open appends the plaintext of a GCM module to dst.
func (c *fileCipher) open(dst, module, aad []byte) ([]byte, error) {
	if !isModule(module, gcmOverhead) {
		return nil, errLength
	}
	plain, err := c.gcm.Open(dst, module[lengthSize:ctrOverhead], module[ctrOverhead:], aad)
	if err != nil {
		return nil, errTag
	}
	return plain, nil
}

// seal appends plain to dst as a GCM module with a fresh nonce.
func (c *fileCipher) seal(dst, plain, aad []byte) []byte {
	var nonce [nonceSize]byte
	_, _ = rand.Read(nonce[:]) // never fails
	dst = slices.Grow(dst, len(plain)+gcmOverhead)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(nonceSize+len(plain)+tagSize))
	return c.gcm.Seal(append(dst, nonce[:]...), nonce[:], plain, aad)
}

// pageOverhead is how much longer a page body is when stored.
func (c *fileCipher) pageOverhead() int {
	if c.ctr {
		return ctrOverhead
	}
	return gcmOverhead
}

// openPage decrypts a page body, checked with isModule, to fill dst.
func (c *fileCipher) openPage(dst, module, aad []byte) error {
	_, err := c.open(dst[:0], module, aad)
	if !c.ctr {
		return err
	}
	if err == nil {
		return errRelabelled
	}
	iv := [aes.BlockSize]byte{aes.BlockSize - 1: 1}
	copy(iv[:nonceSize], module[lengthSize:])
	cipher.NewCTR(c.block, iv[:]).XORKeyStream(dst, module[ctrOverhead:])
	return nil
}
