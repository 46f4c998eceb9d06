package envelope

import (
	"bytes"
	"io"

	"icefs/internal/store"
	"icefs/parquetcrypt"
)

const (
	magicSize  = 4
	headerSize = 8 // of an AGS1 stream
	// A file up to this size is fetched with one request, not one each for its head, footer and body.
	smallFile = 64 << 10
)

// readHead returns the object's magic bytes, and a reader that does not fetch them again.
func readHead(object store.Object) (src io.ReaderAt, magic string, err error) {
	head := make([]byte, headerSize)
	if size := object.Info().Size; size <= smallFile {
		head = make([]byte, size)
	}
	n, err := object.ReadAt(head, 0)
	if err != nil && err != io.EOF {
		return nil, "", err
	}
	magic = string(head[:min(n, magicSize)])
	if int64(n) == object.Info().Size {
		return bytes.NewReader(head), magic, nil
	}
	return headReader{object, head[:n]}, magic, nil
}

type headReader struct {
	io.ReaderAt
	head []byte
}

func (r headReader) ReadAt(p []byte, off int64) (int, error) {
	if off == 0 && len(p) <= len(r.head) {
		return copy(p, r.head), nil
	}
	return r.ReaderAt.ReadAt(p, off)
}

// Sniff tells from a file's own bytes whether it is encrypted, and how.
func Sniff(object store.Object) (Kind, error) {
	src, magic, err := readHead(object)
	switch magic {
	case "AGS1":
		return AGS1, nil
	case "PARE":
		return Parquet, nil
	case "PAR1":
		encrypted, err := parquetcrypt.IsEncrypted(src, object.Info().Size)
		if encrypted {
			return Parquet, nil
		}
		return None, err
	}
	return None, err
}

// BeginsAs reports whether a file's first bytes are those that Infer assumes of an envelope.
func BeginsAs(object store.Object, kind Kind) bool {
	want := map[Kind]string{AGS1: "AGS1\x00\x00\x10\x00", Parquet: "PARE"}[kind]
	head := make([]byte, len(want))
	n, _ := object.ReadAt(head, 0)
	return string(head[:n]) == want
}
