package parquetcrypt

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strings"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// Limits on what a file may ask for. Nothing is ever allocated for bytes that
// lie outside the file, either.
const (
	maxHeaderSize = 64 << 20      // a page header, statistics included
	maxModuleSize = 1 << 30       // a page, an index or a bloom filter
	maxOrdinal    = math.MaxInt16 // of a row group, a column or a data page
)

type regionKind byte

const (
	regionChunk regionKind = iota
	regionColumnIndex
	regionOffsetIndex
	regionBloom
)

var regionNames = [...]string{"column chunk", "column index", "offset index", "bloom filter"}

// region is a range of the file that the footer accounts for.
type region struct {
	start, end int64
	peer       int64 // where a chunk's offset index starts, and the reverse; or 0
	group      uint16
	ordinal    uint16 // of the row group in AADs
	column     uint16
	kind       regionKind
	plain      bool // belongs to a column that is not encrypted
	openEnded  bool // has no recorded length, so it is given all up to the next region
}

func (g *region) size() int64 { return g.end - g.start }

func (g *region) paged() bool { return g.kind == regionChunk && !g.plain }

func (g *region) module(t moduleType) moduleID {
	return moduleID{typ: t, group: g.ordinal, column: g.column}
}

// regionAfter returns the position of the first region that ends after off.
func (r *Reader) regionAfter(off int64) int {
	return sort.Search(len(r.regions), func(i int) bool { return r.regions[i].end > off })
}

// layoutBuilder notes a file's regions while it makes the footer a plain one.
type layoutBuilder struct {
	*Reader
	chunk, column            thrift.Struct // scratch
	bloomProbed, bloomsPlain bool          // see isPlainBloom
}

// loadLayout sets the regions, the column names and the tail from FileMetaData.
func (r *Reader) loadLayout(meta thrift.Struct) error {
	b := layoutBuilder{Reader: r}
	var groups []thrift.Value
	for group := range meta.Get(parquet.FileRowGroups).Structs() {
		plain, err := b.addGroup(len(groups), group)
		if err != nil {
			return err
		}
		groups = append(groups, plain)
	}
	meta.Set(parquet.FileRowGroups, thrift.List(thrift.TypeStruct, groups))
	meta.Delete(parquet.FileAlgorithm, parquet.FileSigningKey)
	r.tail = parquet.AppendTrailer(meta.Append(nil), parquet.Magic)
	if int64(len(r.tail)) > r.size-r.dataEnd {
		return corruptf("the plain footer is longer than the stored one")
	}
	return r.sortRegions()
}

func (b *layoutBuilder) addGroup(position int, group thrift.Struct) (thrift.Value, error) {
	ordinal := group.IntOr(parquet.GroupOrdinal, int64(position))
	if !group.Get(parquet.GroupColumns).Present() || position > maxOrdinal || ordinal < 0 || ordinal > maxOrdinal {
		return thrift.Value{}, corruptf("row group %d has no columns or an impossible ordinal", position)
	}
	chunks := make([]thrift.Value, 0, len(b.columns))
	for chunk := range group.Get(parquet.GroupColumns).Structs() {
		i := len(chunks)
		if i > maxOrdinal {
			return thrift.Value{}, unsupportedf("row group %d has more than %d columns", position, maxOrdinal+1)
		}
		b.chunk = chunk
		if err := b.addChunk(region{group: uint16(position), ordinal: uint16(ordinal), column: uint16(i)}); err != nil {
			return thrift.Value{}, err
		}
		chunks = append(chunks, b.chunk.Value())
	}
	group.Set(parquet.GroupColumns, thrift.List(thrift.TypeStruct, chunks))
	return group.Value(), nil
}

// addChunk makes b.chunk plain and adds its regions, for which g is the template.
func (b *layoutBuilder) addChunk(g region) error {
	g.plain = !b.chunk.Get(parquet.ChunkCrypto).Present()
	if err := b.openColumn(&g); err != nil {
		return err
	}
	b.chunk.Delete(parquet.ChunkCrypto, parquet.ChunkEncryptedMetadata)
	if int(g.column) == len(b.columns) {
		b.columns = append(b.columns, dottedPath(b.column.Get(parquet.ColumnPath)))
	}
	if len(b.chunk.Get(parquet.ChunkFilePath).Bytes()) > 0 {
		return unsupportedf("%s is stored in another file", b.describe(&g))
	}
	if err := b.leaveOutPlainBloom(&g); err != nil {
		return err
	}
	start := parquet.ChunkStart(b.column)
	index := b.chunk.Int(parquet.ChunkOffsetIndexOffset)
	for _, part := range [...]struct {
		kind                regionKind
		start, length, peer int64
	}{
		{regionChunk, start, b.column.Int(parquet.ColumnStoredSize), index},
		{regionColumnIndex, b.chunk.Int(parquet.ChunkColumnIndexOffset), b.chunk.Int(parquet.ChunkColumnIndexLength), 0},
		{regionOffsetIndex, index, b.chunk.Int(parquet.ChunkOffsetIndexLength), start},
		{regionBloom, b.column.Int(parquet.ColumnBloomOffset), b.column.Int(parquet.ColumnBloomLength), 0},
	} {
		g.kind, g.start, g.end, g.peer = part.kind, part.start, part.start+part.length, part.peer
		g.openEnded = part.kind == regionBloom && part.start > 0 && part.length == 0
		if part.length == 0 && !g.openEnded {
			continue
		}
		if g.start < parquet.MagicSize || g.start >= b.dataEnd || part.length < 0 || part.length > b.dataEnd-g.start {
			return corruptf("%s: the %s of %d bytes at offset %d lies outside the file's data",
				b.describe(&g), regionNames[g.kind], part.length, g.start)
		}
		if g.kind != regionChunk && part.length > maxModuleSize {
			return unsupportedf("%s: the %s exceeds the limit of %d bytes", b.describe(&g), regionNames[g.kind], maxModuleSize)
		}
		b.regions = append(b.regions, g)
	}
	return nil
}

// openColumn sets b.column to the chunk's ColumnMetaData, inlining it if it was encrypted.
func (b *layoutBuilder) openColumn(g *region) error {
	var scratch [1]thrift.Field
	crypto := b.chunk.Get(parquet.ChunkCrypto).StructInto(scratch[:0])
	if own := crypto.Get(parquet.WithColumnKey); own.Present() {
		return unsupportedf("column %q is encrypted with a key of its own, and only the footer key is known",
			dottedPath(own.Struct().Get(parquet.ColumnKeyPath)))
	}
	if !g.plain && !crypto.Get(parquet.WithFooterKey).Present() {
		return unsupportedf("row group %d, column %d is encrypted in an unknown way", g.group, g.column)
	}
	if sealed := b.chunk.Get(parquet.ChunkEncryptedMetadata); sealed.Present() {
		plain, err := b.cipher.open(nil, sealed.Bytes(), b.cipher.appendAAD(nil, g.module(moduleColumnMetadata)))
		if err == nil {
			b.column, _, err = thrift.ParseInto(b.column, plain)
		}
		if err != nil {
			return corruptf("row group %d, column %d, column metadata: %v", g.group, g.column, err)
		}
		b.chunk.Set(parquet.ChunkMetadata, b.column.Value())
	} else {
		b.column = b.chunk.Get(parquet.ChunkMetadata).StructInto(b.column)
	}
	if _, ok := b.column.Get(parquet.ColumnStoredSize).Int(); !ok {
		return corruptf("row group %d, column %d has no usable metadata", g.group, g.column)
	}
	return nil
}

// sortRegions orders the regions, refuses overlaps and ends the open ones.
func (r *Reader) sortRegions() error {
	slices.SortFunc(r.regions, func(a, b region) int { return cmp.Compare(a.start, b.start) })
	for i := range r.regions {
		g, next := &r.regions[i], r.dataEnd
		if i+1 < len(r.regions) {
			next = r.regions[i+1].start
		}
		if g.end > next || g.start == next {
			other := &r.regions[i+1]
			return corruptf("at offset %d, the %s of %s overlaps the %s of %s",
				next, regionNames[g.kind], r.describe(g), regionNames[other.kind], r.describe(other))
		}
		if g.openEnded {
			g.end = min(next, g.start+maxModuleSize)
		}
	}
	return nil
}

func dottedPath(list thrift.Value) string {
	var path strings.Builder
	for i, name := range list.Items() {
		if i > 0 {
			path.WriteByte('.')
		}
		path.Write(name.Bytes())
	}
	return path.String()
}
