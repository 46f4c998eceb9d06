// Package parquetcrypt reads and writes files that use Parquet modular encryption
// with one key for the footer and all columns, as Apache Iceberg does.
//
// A [Reader] shows such a file as a plain Parquet file of the same size, with
// every page at the same offset. Headers and indexes are padded with a field
// that Parquet readers skip, and bytes that belong to no module read as zeros.
// Nothing is decompressed, and a read decrypts only the modules that it overlaps.
//
// A bloom filter that is not encrypted is left out of the view and its footer.
// Everything shown is authenticated, with three exceptions that the format
// imposes and [Reader.Verify] counts: columns that the writer did not encrypt;
// the levels of parquet-java's v2 data pages, which only a CRC protects; and the
// pages of an AES_GCM_CTR_V1 file, which is refused unless allowed.
//
// [Encrypt] turns a plain file into such a file, without re-encoding it.
//
// A footer may have up to 256 MiB, a page header 64 MiB, and a page, an index or
// a bloom filter 1 GiB.
package parquetcrypt

import (
	"fmt"
	"io"
	"slices"
	"sync"

	"icefs/internal/format/parquet"
)

// Options holds what is needed to decrypt or encrypt a file.
type Options struct {
	// Key is the footer key, of 16, 24 or 32 bytes.
	Key []byte
	// AADPrefix binds the file to its identity. It may be empty if the file has
	// none or stores its own; otherwise a stored prefix must equal it.
	AADPrefix []byte
	// AllowCTR accepts AES_GCM_CTR_V1, whose pages are not authenticated.
	AllowCTR bool
}

// Reader is the plain view of an encrypted Parquet file. It is safe for
// concurrent use, and holds no plaintext but the footer.
type Reader struct {
	src     io.ReaderAt
	size    int64
	cipher  *fileCipher
	dataEnd int64    // where the stored footer starts
	tail    []byte   // the plain footer, its length and the magic
	columns []string // names, for messages
	regions []region // in order, and disjoint
	spans   []int64  // see cutSpans
	finders sync.Map // *region to *pageFinder
	quirks  Quirks
}

// Quirks are the ways in which a file that can be read differs from what parquet-java writes.
type Quirks struct {
	// PlainBloomFilters counts the filters that are not encrypted, and that the view leaves out.
	PlainBloomFilters int
	// WrongPrefixFlag says that supply_aad_prefix, which no tag covers, does not
	// tell whether the file needs an AAD prefix. parquet-java refuses such a file.
	WrongPrefixFlag bool
}

// Quirks returns what NewReader has noticed.
func (r *Reader) Quirks() Quirks { return r.quirks }

// NewReader authenticates the footer of the file in src, whose trusted length
// is size, and returns its plain view.
func NewReader(src io.ReaderAt, size int64, opts Options) (*Reader, error) {
	c, err := newFileCipher(opts.Key)
	if err != nil {
		return nil, err
	}
	d := newDecoder(nil, src)
	defer d.release()
	magic, footer, err := readFooter(&d.window, size)
	if err != nil {
		return nil, err
	}
	meta, err := c.openFooter(magic, footer, opts)
	if err != nil {
		return nil, err
	}
	r := &Reader{src: src, size: size, cipher: c, dataEnd: size - parquet.TrailerSize - int64(len(footer))}
	r.quirks.WrongPrefixFlag = c.wrongPrefixFlag
	if err := r.loadLayout(meta); err != nil {
		return nil, err
	}
	r.spans = r.cutSpans()
	return r, nil
}

// Size returns the length of the view, which is that of the stored file.
func (r *Reader) Size() int64 { return r.size }

// Authenticated reports whether the file's algorithm authenticates its pages.
// It is false for AES_GCM_CTR_V1.
func (r *Reader) Authenticated() bool { return !r.cipher.ctr }

// AllEncrypted reports whether the writer left no column in the clear.
func (r *Reader) AllEncrypted() bool {
	return !slices.ContainsFunc(r.regions, func(g region) bool { return g.plain })
}

// ReadAt implements io.ReaderAt. After an error, the n bytes before it are good.
//
// A damaged page fails only the reads that overlap it, unless the damage is in
// its header and the chunk has no sound offset index: then the chunk's later
// pages cannot be found either.
func (r *Reader) ReadAt(p []byte, off int64) (n int, err error) {
	switch {
	case off < 0:
		return 0, fmt.Errorf("negative offset %d", off)
	case len(p) == 0:
		return 0, nil
	case off >= r.size:
		return 0, io.EOF
	}
	out := output{buf: p[:min(int64(len(p)), r.size-off)], start: off}
	d := newDecoder(r, r.src)
	defer d.release()
	if reached, err := d.read(out); err != nil {
		n = int(max(0, reached-off))
		clear(out.buf[n:])
		return n, err
	}
	if len(out.buf) < len(p) {
		return len(out.buf), io.EOF
	}
	return len(p), nil
}

// read fills out. With an error it returns the offset up to which it did.
func (d *decoder) read(out output) (int64, error) {
	regions := d.regions[d.regionAfter(out.start):d.regionAfter(out.end())]
	if i := d.regionAfter(out.end()); i < len(d.regions) && d.regions[i].start < out.end() {
		regions = regions[:len(regions)+1]
	}
	if len(regions) > 0 {
		var err error
		if d.window.limit, err = d.storedEnd(&regions[len(regions)-1], out.end()); err != nil {
			return out.start, err
		}
	}
	pos := out.start
	for i := range regions {
		g := &regions[i]
		d.fillGap(out, pos, g.start)
		if reached, err := d.readRegion(g, out); err != nil {
			return reached, err
		}
		pos = g.end
	}
	d.fillGap(out, pos, out.end())
	out.put(d.size-int64(len(d.tail)), d.tail)
	return out.end(), nil
}

func (d *decoder) fillGap(out output, start, end int64) {
	clear(out.part(start, end))
	if start < parquet.MagicSize {
		out.put(0, []byte(parquet.Magic))
	}
}

// storedEnd returns how much of g must be read to show it up to end.
func (r *Reader) storedEnd(g *region, end int64) (int64, error) {
	if g.plain {
		return min(end, g.end), nil
	}
	if !g.paged() || end >= g.end {
		return g.end, nil
	}
	m, err := r.findPages(g, end-1)
	if err != nil {
		return 0, err
	}
	return m.bounds[min(interval(m.bounds, end-1)+1, len(m.bounds)-1)], nil
}

// readRegion shows what out wants of g. With an error it returns the offset up
// to which it did.
func (d *decoder) readRegion(g *region, out output) (reached int64, err error) {
	switch {
	case g.plain:
		return d.copyPlain(g, out)
	case g.kind == regionBloom:
		_, err = d.decodeBloom(g, out)
	case g.kind != regionChunk:
		_, err = d.decodeIndex(g, out)
	case out.start <= g.start && g.end <= out.end():
		return d.readChunk(g, out)
	default:
		return d.readPages(g, out)
	}
	return g.start, err
}

func (d *decoder) copyPlain(g *region, out output) (int64, error) {
	end := min(g.end, out.end())
	for pos := max(g.start, out.start); pos < end; pos += blockSize {
		stored, err := d.window.bytes(pos, min(end, pos+blockSize))
		if err != nil {
			return pos, err
		}
		out.put(pos, stored)
	}
	return end, nil
}

// readChunk shows a whole chunk, which takes no map: each header leads to the next.
func (d *decoder) readChunk(g *region, out output) (int64, error) {
	for prev := (page{}); prev.end < g.end; {
		p, err := d.nextHeader(g, prev)
		if err == nil {
			_, err = d.decodePage(g, p, out)
		}
		if err != nil {
			return max(g.start, prev.end), err
		}
		prev = p
	}
	return g.end, nil
}

// readPages shows the pages of g that out overlaps.
func (d *decoder) readPages(g *region, out output) (int64, error) {
	start, end := max(g.start, out.start), min(g.end, out.end())
	m, err := d.findPages(g, end-1)
	if err != nil {
		return start, err
	}
	for i := interval(m.bounds, start); m.bounds[i] < end; i++ {
		if i+1 == len(m.bounds) {
			return m.end(), m.damage
		}
		p, err := d.readHeader(g, m.first+i, m.bounds[i], m.bounds[i+1])
		if err == nil && p.end != m.bounds[i+1] {
			_, id := g.pageModules(p.ordinal)
			err = d.damaged(g, id, p.body, errLength)
		}
		if err == nil {
			_, err = d.decodePage(g, p, out)
		}
		if err != nil {
			return m.bounds[i], err
		}
	}
	return end, nil
}
