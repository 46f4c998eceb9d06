package parquetcrypt

import (
	"fmt"
	"io"
)

// maxReadAhead bounds one source read, unless a single module is larger.
const maxReadAhead = 8 << 20

// window buffers stored bytes, so that neighbouring modules share one read.
type window struct {
	src   io.ReaderAt
	start int64 // of buf in the source
	buf   []byte
	limit int64 // how far a read may go beyond what was asked for
}

func (w *window) holds(start, end int64) bool {
	return start >= w.start && end <= w.start+int64(len(w.buf))
}

// bytes returns the stored range [start, end), valid until the next call.
func (w *window) bytes(start, end int64) ([]byte, error) {
	if !w.holds(start, end) {
		var kept []byte
		if w.holds(start, start) {
			kept = w.buf[start-w.start:]
		}
		buf := resize(w.buf, max(end, min(w.limit, start+maxReadAhead))-start)
		have := copy(buf, kept)
		n, err := readFull(w.src, buf[have:], start+int64(have))
		w.start, w.buf = start, buf[:have+n]
		// A failure among the bytes read ahead is left for whoever needs them.
		if !w.holds(start, end) {
			return nil, err
		}
	}
	return w.buf[start-w.start : end-w.start], nil
}

// readFull fills p, and tells a source that ends early from one that fails.
func readFull(src io.ReaderAt, p []byte, off int64) (int, error) {
	n, err := src.ReadAt(p, off)
	switch {
	case n == len(p):
		return n, nil
	case err == io.EOF: // a wrapped EOF is a broken connection, not the end of the file
		return n, fmt.Errorf("%w: no data at offset %d", ErrTruncated, off+int64(n))
	case err == nil:
		err = io.ErrNoProgress
	}
	return n, fmt.Errorf("reading at offset %d: %w", off+int64(n), err)
}

// resize returns n bytes of undefined content, in b's memory if they fit.
func resize(b []byte, n int64) []byte {
	if n <= int64(cap(b)) {
		return b[:n]
	}
	return make([]byte, n, n+min(n/8, blockSize)) // spare room suits the next, similar page
}
