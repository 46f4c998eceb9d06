package parquetcrypt

import (
	"bytes"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"icefs/internal/format/thrift"
)

// tailReadSize is the first guess at how much of a file's end holds its footer.
const tailReadSize = 64 << 10

// IsEncrypted reports whether src is a Parquet file with modular encryption,
// whether its footer is encrypted or not. It needs no key and authenticates
// nothing. Only I/O failures are errors.
func IsEncrypted(src io.ReaderAt, size int64) (bool, error) {
	d := newDecoder(nil, src)
	defer d.release()
	magic, footer, err := readFooter(&d.window, size)
	switch {
	case magic == magicEncrypted:
		return true, nil
	case errors.Is(err, ErrCorrupt), errors.Is(err, ErrTruncated), errors.Is(err, ErrUnsupported):
		return false, nil
	case err != nil:
		return false, err
	}
	meta, _, _ := thrift.Parse(footer)
	return meta.Get(fileAlgorithm).Present(), nil
}

// readFooter returns the stored footer, and even with an error the leading
// magic if it could be read.
func readFooter(w *window, size int64) (magic string, footer []byte, err error) {
	if size < magicSize+trailerSize {
		return "", nil, corruptf("%d bytes are too few for Parquet", size)
	}
	if size <= tailReadSize {
		w.limit = size
	}
	head, err := w.bytes(0, magicSize)
	if err != nil {
		return "", nil, err
	}
	if magic = string(head); magic != magicEncrypted && magic != magicPlain {
		return magic, nil, corruptf("it starts with neither %s nor %s", magicEncrypted, magicPlain)
	}
	tail, err := w.bytes(max(0, size-tailReadSize), size)
	if err != nil {
		return magic, nil, err
	}
	trailer := tail[len(tail)-trailerSize:]
	if string(trailer[lengthSize:]) != magic {
		return magic, nil, corruptf("it starts with %s but does not end with it at offset %d", magic, size-magicSize)
	}
	length, end := int64(binary.LittleEndian.Uint32(trailer)), size-trailerSize
	if length > end-magicSize {
		return magic, nil, corruptf("its footer claims %d bytes of the file's %d", length, size)
	}
	if length > maxFooterSize {
		return magic, nil, unsupportedf("its footer claims %d bytes, and the limit is %d", length, maxFooterSize)
	}
	footer, err = w.bytes(end-length, end)
	return magic, footer, err
}

// openFooter authenticates the stored footer and returns its FileMetaData.
func (c *fileCipher) openFooter(magic string, footer []byte, opts Options) (thrift.Struct, error) {
	first, n, err := thrift.Parse(footer)
	if err != nil {
		return nil, corruptf("footer: %v", err)
	}
	algorithm := first.Get(cryptoAlgorithm)
	if magic == magicPlain {
		if algorithm = first.Get(fileAlgorithm); !algorithm.Present() {
			return nil, corruptf("a key is recorded but the file is not encrypted")
		}
	}
	hint, err := c.configure(algorithm.Struct(), opts)
	if err != nil {
		return nil, err
	}
	aad := c.appendAAD(nil, moduleID{typ: moduleFooter})
	plain := footer[:n]
	if magic == magicPlain {
		err = c.checkSignature(plain, footer[n:], aad)
	} else {
		plain, err = c.open(nil, footer[n:], aad)
	}
	if errors.Is(err, errTag) {
		return nil, corruptf("the footer fails authentication: the key is wrong, or the file was swapped or its footer damaged%s", hint)
	}
	if err == nil && magic == magicEncrypted {
		first, _, err = thrift.Parse(plain)
	}
	if err != nil {
		return nil, corruptf("footer: %v", err)
	}
	return first, nil
}

// configure applies an EncryptionAlgorithm, which may be unauthenticated. The
// hint is a likely reason, should authentication then fail.
func (c *fileCipher) configure(algorithm thrift.Struct, opts Options) (hint string, err error) {
	if len(algorithm) != 1 || algorithm[0].ID != algorithmGCM && algorithm[0].ID != algorithmCTR {
		return "", corruptf("the footer names no known encryption algorithm")
	}
	if c.ctr = algorithm[0].ID == algorithmCTR; c.ctr && !opts.AllowCTR {
		return "", corruptf("it is labelled AES_GCM_CTR_V1, whose pages cannot be authenticated; Iceberg never writes that")
	}
	params, prefix := algorithm[0].Value.Struct(), opts.AADPrefix
	if asks := params.Get(aadSupplyPrefix).True(); len(prefix) == 0 {
		c.wrongPrefixFlag = asks && prefix == nil
	} else {
		c.wrongPrefixFlag = !asks && params.Get(aadPrefix).Bytes() == nil
	}
	if stored := params.Get(aadPrefix); stored.Present() {
		if len(prefix) > 0 && !bytes.Equal(prefix, stored.Bytes()) {
			return "", corruptf("its stored AAD prefix is not the one recorded with the key: the file was swapped or its footer damaged")
		}
		prefix = stored.Bytes()
	} else if len(prefix) == 0 && params.Get(aadSupplyPrefix).True() {
		hint = "; it asks for an AAD prefix, and none was given"
	}
	c.fileAAD = slices.Concat(prefix, params.Get(aadFileUnique).Bytes())
	return hint, nil
}

// checkSignature checks the nonce and tag that follow a plaintext footer.
func (c *fileCipher) checkSignature(footer, signature, aad []byte) error {
	if len(signature) != nonceSize+tagSize {
		return errTag
	}
	sealed := c.gcm.Seal(nil, signature[:nonceSize], footer, aad)
	if subtle.ConstantTimeCompare(sealed[len(footer):], signature[nonceSize:]) != 1 {
		return errTag
	}
	return nil
}
