package ags1

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// A Writer encrypts a stream in the form that Iceberg for Java writes. After a
// failure, every call returns that failure. It is not safe for concurrent use.
type Writer struct {
	sink    io.Writer
	sealer  *Sealer
	pending []byte // plaintext that does not fill a block yet
	blocks  int64
	stored  int64
	closed  bool
	err     error
}

// NewWriter returns a Writer to w. Every file needs a key and an AAD prefix of
// its own, and is complete only after Close.
func NewWriter(w io.Writer, key, aadPrefix []byte) (*Writer, error) {
	sealer, err := NewSealer(key, aadPrefix)
	if err != nil {
		return nil, err
	}
	return &Writer{sink: w, sealer: sealer}, nil
}

// Write implements io.Writer. When it fails, n counts only the bytes of p whose
// blocks were written.
func (w *Writer) Write(p []byte) (n int, err error) {
	if w.err != nil {
		return 0, w.err
	}
	if w.closed {
		return 0, fmt.Errorf("write to an AGS1 stream: %w", fs.ErrClosed)
	}
	for n < len(p) {
		block := p[n:min(len(p), n+BlockSize-len(w.pending))]
		taken := len(block)
		if taken < BlockSize {
			w.hold(block)
			if len(w.pending) < BlockSize {
				break
			}
			block, w.pending = w.pending, w.pending[:0]
		}
		if w.err = w.seal(block); w.err != nil {
			return n, w.err
		}
		n += taken
	}
	return len(p), nil
}

// hold adds to pending, which grows by doubling and never past a block.
func (w *Writer) hold(p []byte) {
	if need := len(w.pending) + len(p); need > cap(w.pending) {
		w.pending = append(make([]byte, 0, min(BlockSize, max(need, 2*cap(w.pending)))), w.pending...)
	}
	w.pending = append(w.pending, p...)
}

// seal writes one block, after the header if it is the first.
func (w *Writer) seal(plain []byte) error {
	if w.blocks == maxBlocks {
		return errors.New("the AGS1 stream has as many blocks as can be numbered")
	}
	buffer := getScratch(headerSize + len(plain) + overhead)
	defer buffer.release()
	out, _ := w.sealer.Seal(buffer.bytes[:0], plain, w.blocks)
	n, err := w.sink.Write(out)
	if err == nil && n < len(out) {
		err = io.ErrShortWrite
	}
	if err != nil {
		return fmt.Errorf("write AGS1 block %d: %w", w.blocks, err)
	}
	w.blocks++
	w.stored += int64(n)
	return nil
}

// Close writes the last block, and then closes the underlying writer if that
// is an io.Closer, also after a failure. Later calls return the same result.
func (w *Writer) Close() error {
	if w.closed {
		return w.err
	}
	w.closed = true
	// An empty file gets one empty block, so that it has a tag.
	if w.err == nil && (len(w.pending) > 0 || w.blocks == 0) {
		w.err = w.seal(w.pending)
	}
	w.pending = nil
	if closer, ok := w.sink.(io.Closer); ok {
		w.err = errors.Join(w.err, closer.Close())
	}
	return w.err
}

// Length returns the stored length, to be recorded in the file's key metadata.
// It fails unless Close has succeeded.
func (w *Writer) Length() (int64, error) {
	if w.err != nil {
		return 0, w.err
	}
	if !w.closed {
		return 0, errors.New("an AGS1 stream has no length until it is closed")
	}
	return w.stored, nil
}
