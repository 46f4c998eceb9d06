package text

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
)

// MaxTypedSize bounds a file that ReadTyped reads.
const MaxTypedSize = 1 << 20

// ReadTyped reads a small file that a person saved, once, so it may be a pipe.
// It removes a byte order mark, and converts the UTF-16 that Windows PowerShell writes.
func ReadTyped(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return ReadTypedFrom(file, path, MaxTypedSize)
}

// ReadTypedFrom is ReadTyped for an open file of at most limit bytes.
func ReadTypedFrom(src io.Reader, name string, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(src, int64(limit)+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > limit:
		return nil, fmt.Errorf("%s is larger than %d bytes: check that it is the right file", name, limit)
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}), bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Bytes(data)
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF")), nil
}
