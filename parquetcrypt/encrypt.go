package parquetcrypt

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"io"
	"io/fs"
	"slices"
	"sync"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

const (
	fileUniqueSize  = 8
	writeBufferSize = 256 << 10
)

// Encrypt writes the plain Parquet file in src to dst as Iceberg would have
// encrypted it: with AES_GCM_V1, an encrypted footer, opts.Key for everything,
// and opts.AADPrefix not stored. The file grows, so Encrypt returns the offsets
// at which its row groups now start.
//
// Data pages become version 1 pages, since those of version 2 would keep their
// levels in the clear, which show the nulls and the lengths of lists. RLE booleans
// and bit-packed levels, which Spark's default reader refuses, are re-encoded.
// Other values stay as they are, and each page keeps its rows and statistics.
//
// CRCs are checked. Memory holds the footer, the page offsets and one page at a
// time. The source may be the view of a [Reader], whose padding is dropped.
//
// The error wraps [ErrUnsupported] for a file that is already encrypted, or has
// more than 32,768 row groups, columns, or data pages in one column chunk, or a
// page to rewrite that is over 256 MiB or compressed with LZO. After any error,
// what was written to dst must be discarded.
func Encrypt(dst io.Writer, src io.ReaderAt, size int64, opts Options) (splitOffsets []int64, err error) {
	w, err := NewWriter(dst, opts)
	if err != nil {
		return nil, err
	}
	if err := w.Append(src, size); err != nil {
		return nil, err
	}
	return w.Close()
}

// A Writer joins the row groups of several plain files into one encrypted file, so that a
// program that makes Parquet need hold only one row group in the clear. See [Encrypt].
type Writer struct {
	// OnPage, if set, hears of each page whose body stays as it is: where that lies in the
	// source, where the view of a [Reader] will show it, and how long it is.
	OnPage func(inSource, inView, size int64)

	e         encrypter
	unique    []byte
	hasPrefix bool
	meta      thrift.Struct // the first file's footer
	rows      int64
	groups    []*plainGroup
}

// NewWriter begins an encrypted file.
func NewWriter(dst io.Writer, opts Options) (*Writer, error) {
	c, err := newFileCipher(opts.Key)
	if err != nil {
		return nil, err
	}
	w := &Writer{unique: make([]byte, fileUniqueSize), hasPrefix: len(opts.AADPrefix) > 0}
	_, _ = rand.Read(w.unique) // never fails
	c.fileAAD = slices.Concat(opts.AADPrefix, w.unique)
	w.e = encrypter{cipher: c, encryptBuffers: spareBuffers.Get().(*encryptBuffers)}
	w.e.dst.Reset(dst)
	return w, w.e.write([]byte(parquet.MagicEncrypted))
}

// Append encrypts a file's row groups. Its schema must be that of the first, whose properties are kept.
func (w *Writer) Append(src io.ReaderAt, size int64) error {
	e := &w.e
	if e.encryptBuffers == nil {
		return fs.ErrClosed
	}
	e.window, e.onPage = window{src: src, buf: e.window.buf[:0]}, w.OnPage
	meta, groups, err := e.readPlainFooter(size, len(w.groups))
	if err != nil {
		return err
	}
	if w.meta == nil {
		w.meta = meta
	} else if !bytes.Equal(schemaOf(meta), schemaOf(w.meta)) {
		return unsupportedf("it has another schema than the first file")
	}
	for _, pass := range []func(*plainChunk) error{e.copyPages, e.copyColumnIndex, e.copyOffsetIndex, e.copyBloom} {
		for _, group := range groups {
			for _, chunk := range group.chunks {
				if err := pass(chunk); err != nil {
					return err
				}
			}
		}
	}
	w.rows += meta.Int(parquet.FileRows)
	w.groups = append(w.groups, groups...)
	return nil
}

func schemaOf(meta thrift.Struct) []byte {
	return thrift.Struct{{ID: parquet.FileSchema, Value: meta.Get(parquet.FileSchema)}}.Append(nil)
}

// Close writes the footer, and returns the offsets at which the row groups start. It does not close the destination.
func (w *Writer) Close() (splitOffsets []int64, err error) {
	if w.e.encryptBuffers == nil {
		return nil, fs.ErrClosed
	}
	defer w.e.release()
	if w.meta == nil {
		return nil, unsupportedf("no file was appended, so there is no schema")
	}
	encoded := make([]thrift.Value, len(w.groups))
	for i, group := range w.groups {
		encoded[i] = group.encode(i)
		if group.fields.Int(parquet.GroupStoredSize) > 0 { // offsets must differ
			splitOffsets = append(splitOffsets, group.fields.Int(parquet.GroupOffset))
		}
	}
	w.meta.Set(parquet.FileRows, thrift.I64(w.rows))
	w.meta.Set(parquet.FileRowGroups, thrift.List(thrift.TypeStruct, encoded))
	if err := w.e.writeFooter(w.meta, w.unique, w.hasPrefix); err != nil {
		return nil, err
	}
	return splitOffsets, w.e.dst.Flush()
}

// encrypter copies the parts of plain files into an encrypted one.
type encrypter struct {
	*encryptBuffers // nil once the file is closed

	cipher  *fileCipher
	dataEnd int64 // where the source's footer starts
	unspent int64 // bytes of the source that no part has claimed yet
	pos     int64 // in dst
	// depths has one for each of the schema's leaves.
	depths   []parquet.Depth
	rewriter parquet.PageRewriter
	onPage   func(inSource, inView, size int64)

	fields                  thrift.Struct // scratch, as are the rest
	head, text, aad, module []byte
}

// encryptBuffers pass from file to file, since fresh memory costs more than encrypting what it holds.
type encryptBuffers struct {
	window window
	dst    *bufio.Writer
	body   []byte
}

var spareBuffers = sync.Pool{New: func() any { return &encryptBuffers{dst: bufio.NewWriterSize(nil, writeBufferSize)} }}

func (e *encrypter) release() {
	e.window.src = nil
	e.dst.Reset(nil)
	if max(cap(e.window.buf), cap(e.body)) <= maxPooledSize {
		spareBuffers.Put(e.encryptBuffers)
	}
	e.encryptBuffers = nil
}

// plainGroup is a RowGroup on its way into the encrypted footer.
type plainGroup struct {
	fields thrift.Struct
	chunks []*plainChunk
}

// plainChunk is a ColumnChunk on its way into the encrypted footer.
type plainChunk struct {
	place          region // only the ordinals are set
	fields, column thrift.Struct
	pages          []movedPage // kept only for an offset index
	rewritten      bool        // some page has another type or encoding than it had
}

// readPlainFooter returns the source's FileMetaData, and its row groups unpacked.
func (e *encrypter) readPlainFooter(size int64, firstOrdinal int) (thrift.Struct, []*plainGroup, error) {
	magic, footer, err := readFooter(&e.window, size)
	if magic == parquet.MagicEncrypted {
		return nil, nil, unsupportedf("it is already encrypted")
	}
	if err != nil {
		return nil, nil, err
	}
	e.dataEnd = size - parquet.TrailerSize - int64(len(footer))
	e.unspent = e.dataEnd - parquet.MagicSize
	meta, _, err := thrift.Parse(slices.Clone(footer))
	switch {
	case err != nil:
		return nil, nil, corruptf("footer: %v", err)
	case meta.Get(parquet.FileAlgorithm).Present():
		return nil, nil, unsupportedf("it is already encrypted")
	case !meta.Get(parquet.FileRowGroups).Present():
		return nil, nil, corruptf("the footer has no list of row groups")
	}
	e.depths = parquet.Depths(meta.Get(parquet.FileSchema))
	var groups []*plainGroup
	for i, item := range meta.Get(parquet.FileRowGroups).Items() {
		if firstOrdinal+i > maxOrdinal {
			return nil, nil, unsupportedf("an encrypted file holds at most %d row groups: rewrite it with larger ones", maxOrdinal+1)
		}
		group, err := unpackGroup(uint16(firstOrdinal+i), item)
		if err != nil {
			return nil, nil, err
		}
		groups = append(groups, group)
	}
	return meta, groups, nil
}

func unpackGroup(ordinal uint16, encoded thrift.Value) (*plainGroup, error) {
	group := &plainGroup{fields: encoded.Struct()}
	for i, item := range group.fields.Get(parquet.GroupColumns).Items() {
		if i > maxOrdinal {
			return nil, unsupportedf("an encrypted file holds at most %d columns", maxOrdinal+1)
		}
		c := &plainChunk{place: region{ordinal: ordinal, column: uint16(i)}, fields: item.Struct()}
		c.column = c.fields.Get(parquet.ChunkMetadata).Struct()
		switch {
		case c.fields.Get(parquet.ChunkCrypto).Present(), c.fields.Get(parquet.ChunkEncryptedMetadata).Present():
			return nil, c.fail(unsupportedf, "it is already encrypted")
		case len(c.fields.Get(parquet.ChunkFilePath).Bytes()) > 0:
			return nil, c.fail(unsupportedf, "it is stored in another file")
		case !c.column.Get(parquet.ColumnStoredSize).Present():
			return nil, c.fail(corruptf, "it has no usable metadata")
		}
		group.chunks = append(group.chunks, c)
	}
	if !group.fields.Get(parquet.GroupColumns).Present() {
		return nil, corruptf("row group %d has no columns", ordinal)
	}
	return group, nil
}

// fail returns an error of the given kind that names the chunk.
func (c *plainChunk) fail(kind func(string, ...any) error, format string, args ...any) error {
	return kind("row group %d, column %q: "+format,
		append([]any{c.place.ordinal, dottedPath(c.column.Get(parquet.ColumnPath))}, args...)...)
}

// encode returns the RowGroup, once its chunks have been written.
func (g *plainGroup) encode(ordinal int) thrift.Value {
	underFooterKey := thrift.Struct{{ID: parquet.WithFooterKey, Value: thrift.Struct{}.Value()}}.Value()
	var plainSize, storedSize int64
	chunks := make([]thrift.Value, len(g.chunks))
	for i, c := range g.chunks {
		if i == 0 {
			g.fields.Set(parquet.GroupOffset, thrift.I64(parquet.ChunkStart(c.column)))
		}
		plainSize += c.column.Int(parquet.ColumnPlainSize)
		storedSize += c.column.Int(parquet.ColumnStoredSize)
		c.fields.Set(parquet.ChunkFileOffset, thrift.I64(0)) // no copy of the metadata lies outside the footer
		c.fields.Set(parquet.ChunkMetadata, c.column.Value())
		c.fields.Set(parquet.ChunkCrypto, underFooterKey)
		chunks[i] = c.fields.Value()
	}
	g.fields.Set(parquet.GroupColumns, thrift.List(thrift.TypeStruct, chunks))
	g.fields.Set(parquet.GroupPlainSize, thrift.I64(plainSize))
	g.fields.Set(parquet.GroupStoredSize, thrift.I64(storedSize))
	g.fields.Set(parquet.GroupOrdinal, thrift.Int(thrift.TypeI16, int64(ordinal)))
	return g.fields.Value()
}

func (e *encrypter) writeFooter(meta thrift.Struct, unique []byte, hasPrefix bool) error {
	params := thrift.Struct{{ID: parquet.AADFileUnique, Value: thrift.Binary(unique)}}
	if hasPrefix {
		params.Set(parquet.AADSupplyPrefix, thrift.Bool(true))
	}
	algorithm := thrift.Struct{{ID: parquet.AlgorithmGCM, Value: params.Value()}}
	footer := thrift.Struct{{ID: parquet.CryptoAlgorithm, Value: algorithm.Value()}}.Append(nil)
	footer = e.seal(footer, moduleID{typ: moduleFooter}, meta.Append(nil))
	if len(footer) > parquet.MaxFooterSize {
		return unsupportedf("its footer would have %d bytes, and the limit is %d", len(footer), parquet.MaxFooterSize)
	}
	return e.write(parquet.AppendTrailer(footer, parquet.MagicEncrypted))
}

func (e *encrypter) seal(dst []byte, id moduleID, plain []byte) []byte {
	e.aad = e.cipher.appendAAD(e.aad[:0], id)
	return e.cipher.seal(dst, plain, e.aad)
}

func (e *encrypter) write(b []byte) error {
	n, err := e.dst.Write(b)
	e.pos += int64(n)
	return err
}

// writeStruct writes e.fields as a module.
func (e *encrypter) writeStruct(id moduleID) error {
	e.text = e.fields.Append(e.text[:0])
	e.module = e.seal(e.module[:0], id, e.text)
	return e.write(e.module)
}

// claim checks that a part lies in the source's data. Parts that add up to more
// than that overlap, and would let a small file grow without bound.
func (e *encrypter) claim(c *plainChunk, kind regionKind, start, length int64) error {
	if start < parquet.MagicSize || length < 0 || start > e.dataEnd || length > e.dataEnd-start {
		return c.fail(corruptf, "the %s of %d bytes at offset %d lies outside the file's data", regionNames[kind], length, start)
	}
	if e.unspent -= length; e.unspent < 0 {
		return c.fail(corruptf, "parts of the file overlap")
	}
	return nil
}

// readStruct parses the struct at start, whose length is unknown, into e.fields,
// and returns where it ends. e.fields outlives later reads of the window.
func (e *encrypter) readStruct(c *plainChunk, what string, start, limit int64) (int64, error) {
	for guess := int64(512); ; guess *= 8 {
		end := min(limit, start+guess)
		stored, err := e.window.bytes(start, end)
		if err != nil {
			return 0, err
		}
		e.head = append(e.head[:0], stored...)
		fields, n, err := thrift.ParseInto(e.fields, e.head)
		if err == nil {
			e.fields = withoutPadding(fields)
			return start + int64(n), nil
		}
		if end == limit {
			return 0, c.fail(corruptf, "%s at offset %d: %v", what, start, err)
		}
	}
}

// withoutPadding drops the field that [thrift.Struct.AppendPadded] adds.
func withoutPadding(s thrift.Struct) thrift.Struct {
	const paddingDelta = 15
	if n := len(s); n >= 2 && s[n-1].ID == s[n-2].ID+paddingDelta {
		if b := s[n-1].Value.Bytes(); b != nil && !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) {
			return s[:n-1]
		}
	}
	return s
}
