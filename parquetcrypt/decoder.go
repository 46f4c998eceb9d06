package parquetcrypt

import (
	"io"
	"sync"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// maxPooledSize keeps the buffers of rare, huge modules out of the pool.
const maxPooledSize = 24 << 20

// decoder is the scratch memory of one call, which turns stored modules into
// their plain form.
type decoder struct {
	*Reader
	window window
	aad    []byte
	text   []byte        // the plaintext of the last Thrift module
	fields thrift.Struct // that module, parsed
	nested thrift.Struct
	head   []byte // that module, as the view shows it
	body   []byte // a page or bitset that is not decrypted straight into the output
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

func newDecoder(r *Reader, src io.ReaderAt) *decoder {
	d := decoders.Get().(*decoder)
	d.Reader, d.window = r, window{src: src, buf: d.window.buf[:0]}
	return d
}

func (d *decoder) release() {
	d.Reader, d.window.src = nil, nil
	if cap(d.window.buf)+cap(d.text)+cap(d.head)+cap(d.body) <= maxPooledSize {
		decoders.Put(d)
	}
}

func (d *decoder) aadFor(id moduleID) []byte {
	d.aad = d.cipher.appendAAD(d.aad[:0], id)
	return d.aad
}

// readModule returns the GCM module at off, which must end by limit.
func (d *decoder) readModule(g *region, id moduleID, off, limit int64) ([]byte, error) {
	if limit-off < gcmOverhead {
		return nil, d.damaged(g, id, off, errLength)
	}
	prefix, err := d.window.bytes(off, off+lengthSize)
	if err != nil {
		return nil, err
	}
	size := moduleSize(prefix)
	if size < gcmOverhead || size > limit-off {
		return nil, d.damaged(g, id, off, errLength)
	}
	return d.window.bytes(off, off+size)
}

// readStruct decrypts the Thrift module at off into d.fields, and returns where
// it ends. Parsing drops the spare bytes that parquet-java encrypts after it.
func (d *decoder) readStruct(g *region, id moduleID, off, limit int64) (int64, error) {
	module, err := d.readModule(g, id, off, limit)
	if err != nil {
		return 0, err
	}
	d.text = resize(d.text, int64(len(module)-gcmOverhead))
	if _, err = d.cipher.open(d.text[:0], module, d.aadFor(id)); err == nil {
		d.fields, _, err = thrift.ParseInto(d.fields, d.text)
	}
	if err != nil {
		return 0, d.damaged(g, id, off, err)
	}
	return off + int64(len(module)), nil
}

// padStruct sets d.head to d.fields, padded to fill [start, end).
func (d *decoder) padStruct(g *region, id moduleID, start, end int64) error {
	var ok bool
	if d.head, ok = d.fields.AppendPadded(d.head[:0], int(end-start)); !ok {
		return d.damaged(g, id, start, errLength)
	}
	return nil
}

// output is the part of the view that a call wants. The zero output wants nothing.
type output struct {
	buf   []byte
	start int64
}

func (o output) end() int64 { return o.start + int64(len(o.buf)) }

// part returns what o holds of [start, end).
func (o output) part(start, end int64) []byte {
	start, end = max(start, o.start), min(end, o.end())
	if start >= end {
		return nil
	}
	return o.buf[start-o.start : end-o.start]
}

// put copies what o wants of b, which belongs at off.
func (o output) put(off int64, b []byte) {
	if dst := o.part(off, off+int64(len(b))); len(dst) > 0 {
		copy(dst, b[max(0, o.start-off):])
	}
}

// destination returns where to decrypt [start, end): into out if it wants all
// of that, and otherwise into scratch memory, for the caller to put.
func (d *decoder) destination(out output, start, end int64) (dst []byte, direct bool) {
	if dst = out.part(start, end); int64(len(dst)) == end-start {
		return dst, true
	}
	d.body = resize(d.body, end-start)
	return d.body, false
}

// decodeIndex shows a column or offset index, and returns where its module ends.
func (d *decoder) decodeIndex(g *region, out output) (int64, error) {
	id := g.module(moduleColumnIndex)
	if g.kind == regionOffsetIndex {
		id.typ = moduleOffsetIndex
	}
	end, err := d.readStruct(g, id, g.start, g.end)
	if err == nil {
		err = d.padStruct(g, id, g.start, g.end)
	}
	if err != nil {
		return 0, err
	}
	out.put(g.start, d.head)
	return end, nil
}

// decodeBloom shows a bloom filter, and returns where its modules end.
func (d *decoder) decodeBloom(g *region, out output) (int64, error) {
	id := g.module(moduleBloomHeader)
	off, err := d.readStruct(g, id, g.start, g.end)
	if err != nil {
		return 0, err
	}
	id.typ = moduleBloomBitset
	module, err := d.readModule(g, id, off, g.end)
	if err != nil {
		return 0, err
	}
	size := int64(len(module) - gcmOverhead)
	if size != d.fields.Int(parquet.BloomBitsetSize) {
		return 0, d.damaged(g, id, off, errLength)
	}
	// Given a length, some readers take everything after the header for the
	// bitset, so the padding must go into the header.
	if g.openEnded {
		d.head = d.fields.Append(d.head[:0])
	} else if err := d.padStruct(g, id, g.start, g.end-size); err != nil {
		return 0, err
	}
	start := g.start + int64(len(d.head))
	dst, direct := d.destination(out, start, start+size)
	if _, err := d.cipher.open(dst[:0], module, d.aadFor(id)); err != nil {
		return 0, d.damaged(g, id, off, err)
	}
	if !direct {
		out.put(start, dst)
	}
	out.put(g.start, d.head)
	clear(out.part(start+size, g.end))
	return off + int64(len(module)), nil
}
