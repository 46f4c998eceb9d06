package avrofile

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/flate"
)

// Codec names how a Writer compresses its blocks.
type Codec string

// The codecs that every Avro reader has.
const (
	Uncompressed Codec = "null"
	Deflate      Codec = "deflate"
)

const blockTarget = 128 << 10

// A Writer writes a container. The same header and records give the same bytes.
type Writer struct {
	dst     io.Writer
	codec   Codec
	sync    []byte
	block   []byte
	count   int64
	deflate bytes.Buffer
}

// NewWriter writes a header, which must hold avro.schema. Its avro.codec is set to codec.
func NewWriter(dst io.Writer, header []Property, codec Codec) (*Writer, error) {
	header = slices.DeleteFunc(slices.Clone(header), func(p Property) bool { return p.Key == "avro.codec" || strings.HasPrefix(p.Key, paddingKey) })
	header = append(header, Property{"avro.codec", []byte(codec)})
	head := AppendLong([]byte(Magic), int64(len(header)))
	for _, property := range header {
		head = AppendBytes(AppendBytes(head, property.Key), property.Value)
	}
	head = AppendLong(head, 0)
	sum := sha256.Sum256(head)
	w := &Writer{dst: dst, codec: codec, sync: sum[:syncSize]}
	_, err := dst.Write(append(head, w.sync...))
	return w, err
}

// Append adds one encoded record.
func (w *Writer) Append(record []byte) error {
	w.block = append(w.block, record...)
	if w.count++; len(w.block) < blockTarget && w.count < maxEmptyItems {
		return nil
	}
	return w.Flush()
}

var deflaters = sync.Pool{New: func() any {
	deflater, _ := flate.NewWriter(nil, 3) // fails only for a bad level
	return deflater
}}

// Flush ends the present block. Call it after the last record.
func (w *Writer) Flush() error { return w.flush(nil) }

// flush uses a fast deflater if it is given none.
func (w *Writer) flush(deflater *flate.Writer) error {
	if w.count == 0 {
		return nil
	}
	data := w.block
	if w.codec == Deflate {
		if deflater == nil {
			deflater = deflaters.Get().(*flate.Writer)
			defer deflaters.Put(deflater)
		}
		w.deflate.Reset()
		deflater.Reset(&w.deflate)
		_, _ = deflater.Write(data) // Close reports a failure too
		if err := deflater.Close(); err != nil {
			return fmt.Errorf("compress an Avro block: %w", err)
		}
		data = w.deflate.Bytes()
	}
	_, err := w.dst.Write(append(AppendBytes(AppendLong(nil, w.count), data), w.sync...))
	w.block, w.count = w.block[:0], 0
	return err
}

// AppendLong encodes an int, a long, a union's branch or a block's count.
func AppendLong(dst []byte, value int64) []byte { return binary.AppendVarint(dst, value) }

// AppendBytes encodes bytes or a string.
func AppendBytes[T string | []byte](dst []byte, value T) []byte {
	return append(AppendLong(dst, int64(len(value))), value...)
}
