package avrofile

import (
	"bufio"
	"bytes"
	"io"
	"iter"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
)

// A Block is a container's records between two sync markers, as they are stored.
type Block struct {
	Records int64
	// Err says why a stretch of the file cannot be read. The block then stands for all of it.
	Err error
	// End is the offset of the next block.
	End int64

	stored []byte
	reader *Reader
}

// Decode passes use a decoder of the block's records, whose slices are valid until use returns.
func (b Block) Decode(use func(*Decoder) error) error {
	if b.Err != nil {
		return b.Err
	}
	inflater := getInflater(b.reader.meter)
	defer inflater.release()
	d, err := inflater.decoder(b.reader.codec, b.stored, b.Records)
	if err != nil {
		return err
	}
	return use(d)
}

func (f *inflater) decoder(codec string, stored []byte, records int64) (*Decoder, error) {
	data, err := f.inflate(codec, stored)
	if err == nil && (records < 0 || records > int64(len(data))+maxEmptyItems) {
		err = corrupt("an Avro block of %d bytes claims %d records", len(data), records)
	}
	return NewDecoder(data), err
}

// End is Err for a decoder that should have come to the end of its block.
func (d *Decoder) End() error {
	if d.pos != len(d.data) {
		return corrupt("an Avro block has %d bytes after its last record", len(d.data)-d.pos)
	}
	return d.err
}

// A BlockFile is a container whose blocks are read independently, so that damage costs only those that it touches.
type BlockFile struct {
	Schema *Type
	// Start is the offset of the first block.
	Start int64

	header *Reader
	first  window
}

// OpenBlocks reads a container's header.
func OpenBlocks(src io.ReaderAt, size int64, meter bound.Meter) (*BlockFile, error) {
	w := &window{src: src, size: size}
	r, err := NewMeteredReader(w, meter)
	if err != nil {
		return nil, err
	}
	return &BlockFile{Schema: r.Schema, Start: w.pos - int64(r.src.Buffered()), header: r, first: *w}, nil
}

// Blocks yields the blocks from an offset on. After damage it goes on at the next sync marker, and after any other error it ends.
func (f *BlockFile) Blocks(offset int64) iter.Seq[Block] {
	return func(yield func(Block) bool) {
		w, r := f.first, *f.header
		w.pos, w.isShared, r.src = offset, true, bufio.NewReader(&w)
		for emptyBlocks := 0; offset < w.size; {
			b := Block{reader: &r}
			b.Records, b.Err = r.readBlock(&b.stored)
			b.End = w.pos - int64(r.src.Buffered())
			if b.Err == nil && b.Records < 0 {
				b.Err = corrupt("an Avro block claims %d records", b.Records)
			}
			if fault.Of(b.Err) == fault.Corrupt {
				b.End, b.Err = w.findSync(offset, r.sync, b.Err)
				w.pos = b.End
				r.src.Reset(&w)
			} else if b.Err != nil {
				b.End = w.size
			}
			if b.Records == 0 {
				emptyBlocks++
			}
			if emptyBlocks > maxEmptyBlocks {
				b.End, b.Err = w.size, errEmptyBlocks
			}
			if !yield(b) {
				return
			}
			offset = b.End
		}
	}
}

// windowSize is that of an AGS1 block, so that each is decrypted once.
const windowSize = 1 << 20

// A window reads a file in aligned pieces.
type window struct {
	src        io.ReaderAt
	size       int64
	pos, start int64 // of the next Read, and of data
	data       []byte
	isShared   bool // data must not be overwritten
}

func (w *window) Read(p []byte) (int, error) {
	if w.pos >= w.size {
		return 0, io.EOF
	}
	if w.pos < w.start || w.pos >= w.start+int64(len(w.data)) {
		w.start = w.pos - w.pos%windowSize
		length := min(windowSize, w.size-w.start)
		if w.isShared || int64(cap(w.data)) < length {
			w.data, w.isShared = make([]byte, length), false
		}
		n, err := w.src.ReadAt(w.data[:length], w.start)
		w.data = w.data[:n]
		if w.pos >= w.start+int64(n) {
			if err == nil || err == io.EOF {
				err = fault.New(fault.Truncated, "the Avro file ends at byte %d, before its stated size", w.start+int64(n))
			}
			return 0, err
		}
	}
	n := copy(p, w.data[w.pos-w.start:])
	w.pos += int64(n)
	return n, nil
}

// findSync returns the offset after the next sync marker, or the file's size. The error is damage, unless the search fails.
func (w *window) findSync(offset int64, sync []byte, damage error) (int64, error) {
	buffer, kept := make([]byte, 64<<10), 0
	for w.pos = offset; w.pos < w.size; {
		n, err := w.Read(buffer[kept:])
		if fault.Of(err) == fault.Corrupt {
			w.pos, kept = w.start+windowSize, 0
			continue
		} else if err != nil {
			return w.size, err
		}
		seen := buffer[:kept+n]
		if i := bytes.Index(seen, sync); i >= 0 {
			return w.pos - int64(len(seen)-i-len(sync)), damage
		}
		kept = copy(buffer, seen[max(len(seen)-len(sync)+1, 0):])
	}
	return w.size, damage
}
