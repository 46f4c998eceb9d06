package parquetcrypt

import (
	"bytes"
	"crypto/subtle"
	"errors"
	"io"
	"slices"

	"icefs/internal/format/parquet"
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
	case magic == parquet.MagicEncrypted:
		return true, nil
	case errors.Is(err, ErrCorrupt), errors.Is(err, ErrTruncated), errors.Is(err, ErrUnsupported):
		return false, nil
	case err != nil:
		return false, err
	}
	meta, _, _ := thrift.Parse(footer)
	return meta.Get(parquet.FileAlgorithm).Present(), nil
}

// readFooter returns the stored footer, and even with an error the leading
// magic if it could be read.
func readFooter(w *window, size int64) (magic string, footer []byte, err error) {
	if size < parquet.MagicSize+parquet.TrailerSize {
		return "", nil, corruptf("%d bytes are too few for Parquet", size)
	}
	if size <= tailReadSize {
		w.limit = size
	}
	head, err := w.bytes(0, parquet.MagicSize)
	if err != nil {
		return "", nil, err
	}
	if magic = string(head); magic != parquet.MagicEncrypted && magic != parquet.Magic {
		return magic, nil, corruptf("it starts with neither %s nor %s", parquet.MagicEncrypted, parquet.Magic)
	}
	tail, err := w.bytes(max(0, size-tailReadSize), size)
	if err != nil {
		return magic, nil, err
	}
	start, err := parquet.FooterStart(tail[len(tail)-parquet.TrailerSize:], size, magic)
	if errors.Is(err, parquet.ErrLargeFooter) {
		return magic, nil, unsupportedf("%v", err)
	} else if err != nil {
		return magic, nil, corruptf("%v", err)
	}
	footer, err = w.bytes(start, size-parquet.TrailerSize)
	return magic, footer, err
}

// openFooter authenticates the stored footer and returns its FileMetaData.
func (c *fileCipher) openFooter(magic string, footer []byte, opts Options) (thrift.Struct, error) {
	first, n, err := thrift.Parse(footer)
	if err != nil {
		return nil, corruptf("footer: %v", err)
	}
	algorithm := first.Get(parquet.CryptoAlgorithm)
	if magic == parquet.Magic {
		if algorithm = first.Get(parquet.FileAlgorithm); !algorithm.Present() {
			return nil, corruptf("a key is recorded but the file is not encrypted")
		}
	}
	hint, err := c.configure(algorithm.Struct(), opts)
	if err != nil {
		return nil, err
	}
	aad := c.appendAAD(nil, moduleID{typ: moduleFooter})
	plain := footer[:n]
	if magic == parquet.Magic {
		err = c.checkSignature(plain, footer[n:], aad)
	} else {
		plain, err = c.open(nil, footer[n:], aad)
	}
	if errors.Is(err, errTag) {
		return nil, corruptf("the footer fails authentication: the key is wrong, or the file was swapped or its footer damaged%s", hint)
	}
	if err == nil && magic == parquet.MagicEncrypted {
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
	if len(algorithm) != 1 || algorithm[0].ID != parquet.AlgorithmGCM && algorithm[0].ID != parquet.AlgorithmCTR {
		return "", corruptf("the footer names no known encryption algorithm")
	}
	if c.ctr = algorithm[0].ID == parquet.AlgorithmCTR; c.ctr && !opts.AllowCTR {
		return "", corruptf("it is labelled AES_GCM_CTR_V1, whose pages cannot be authenticated; Iceberg never writes that")
	}
	params, prefix := algorithm[0].Value.Struct(), opts.AADPrefix
	if asks := params.Get(parquet.AADSupplyPrefix).True(); len(prefix) == 0 {
		c.wrongPrefixFlag = asks && prefix == nil
	} else {
		c.wrongPrefixFlag = !asks && params.Get(parquet.AADPrefix).Bytes() == nil
	}
	if stored := params.Get(parquet.AADPrefix); stored.Present() {
		if len(prefix) > 0 && !bytes.Equal(prefix, stored.Bytes()) {
			return "", corruptf("its stored AAD prefix is not the one recorded with the key: the file was swapped or its footer damaged")
		}
		prefix = stored.Bytes()
	} else if len(prefix) == 0 && params.Get(parquet.AADSupplyPrefix).True() {
		hint = "; it asks for an AAD prefix, and none was given"
	}
	c.fileAAD = slices.Concat(prefix, params.Get(parquet.AADFileUnique).Bytes())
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
