package parquet

import (
	"errors"
	"fmt"
	"slices"

	"icefs/internal/format/thrift"
)

// ErrLargePage is the error for a page that is too large to rewrite.
var ErrLargePage = fmt.Errorf("it has over %d bytes or values, which is the limit", MaxPageSize)

// NeedsRewriting reports whether a page is of version 2, whose levels encryption leaves in the clear, or has
// one of the encodings that Iceberg's vectorized reader lacks: RLE for values, or BIT_PACKED for levels.
func NeedsRewriting(header thrift.Struct, depth Depth) bool {
	if kind := header.Int(PageType); kind != DataPageV1 {
		return kind == DataPageV2
	}
	v1 := header.Get(PageV1).Struct()
	return v1.Int(V1Encoding) == RLE ||
		depth.Repetition > 0 && v1.Int(V1RepetitionEncoding) == BitPacked ||
		depth.Definition > 0 && v1.Int(V1DefinitionEncoding) == BitPacked
}

// A PageRewriter turns a data page into one of version 1, with the same entries, that needs no rewriting.
// The zero value is ready, and is for one goroutine.
type PageRewriter struct{ source, plain, stored []byte } // scratch

// A dataPage is one of either version, taken apart.
type dataPage struct {
	entries                  int
	encoding                 int64
	statistics               thrift.Value
	repetitions, definitions []byte
	// values are compressed with codec, from valuesSize bytes.
	values            []byte
	codec, valuesSize int64
}

// Rewrite returns a page's new body, which is valid until the next call. It changes the header
// to match, but for the stored size and the CRC.
func (r *PageRewriter) Rewrite(header *thrift.Struct, body []byte, codec int64, depth Depth) ([]byte, error) {
	p, err := r.takeApart(*header, body, codec, depth)
	if err != nil {
		return nil, err
	}
	stored, plainSize, err := r.join(p, codec, depth)
	if err != nil {
		return nil, err
	}
	v1 := thrift.Struct{
		{ID: PageValues, Value: thrift.I32(int64(p.entries))},
		{ID: V1Encoding, Value: thrift.I32(rewrittenEncoding(p.encoding))},
		{ID: V1DefinitionEncoding, Value: thrift.I32(RLE)},
		{ID: V1RepetitionEncoding, Value: thrift.I32(RLE)},
	}
	if p.statistics.Present() {
		v1.Set(V1Statistics, p.statistics)
	}
	header.Delete(PageV2)
	header.Set(PageType, thrift.I32(DataPageV1))
	header.Set(PagePlainSize, thrift.I32(plainSize))
	header.Set(PageV1, v1.Value())
	return stored, nil
}

func rewrittenEncoding(ofValues int64) int64 {
	if ofValues == RLE {
		return Plain
	}
	return ofValues
}

func (r *PageRewriter) takeApart(header thrift.Struct, body []byte, codec int64, depth Depth) (p dataPage, err error) {
	details, isV2 := header.Get(PageV1).Struct(), header.Int(PageType) == DataPageV2
	if isV2 {
		details = header.Get(PageV2).Struct()
	}
	size, entries := header.IntOr(PagePlainSize, -1), details.IntOr(PageValues, -1)
	if size < 0 || entries < 0 {
		return p, errors.New("its header has a number that is missing or negative")
	} else if size > MaxPageSize || entries > MaxPageSize {
		return p, ErrLargePage
	} else if isV2 {
		return partsOfV2(details, body, codec, size)
	}
	p = dataPage{entries: int(entries), encoding: details.Int(V1Encoding), statistics: details.Get(V1Statistics), codec: Uncompressed}
	r.source = slices.Grow(r.source[:0], int(size))[:size]
	if err := Decompress(codec, r.source[:size:size], body); err != nil {
		return p, err
	}
	if p.repetitions, p.values, err = CutLevels(r.source, details.Int(V1RepetitionEncoding), depth.Repetition, p.entries); err != nil {
		return p, err
	}
	p.definitions, p.values, err = CutLevels(p.values, details.Int(V1DefinitionEncoding), depth.Definition, p.entries)
	p.valuesSize = int64(len(p.values))
	return p, err
}

func partsOfV2(details thrift.Struct, body []byte, codec, size int64) (dataPage, error) {
	repetitions, definitions, room := details.Int(V2RepetitionLength), details.Int(V2DefinitionLength), min(size, int64(len(body)))
	if repetitions < 0 || definitions < 0 || repetitions > room || definitions > room-repetitions {
		return dataPage{}, errors.New("its levels do not fit in it")
	}
	if isCompressed := details.Get(V2IsCompressed); isCompressed.Present() && !isCompressed.True() {
		codec = Uncompressed
	}
	levels := repetitions + definitions
	return dataPage{
		entries: int(details.Int(PageValues)), encoding: details.Int(V2Encoding), statistics: details.Get(V2Statistics),
		repetitions: body[:repetitions], definitions: body[repetitions:levels], values: body[levels:], codec: codec, valuesSize: size - levels,
	}, nil
}

// join returns the body of a version 1 page, in which the levels are compressed with the values.
func (r *PageRewriter) join(p dataPage, codec int64, depth Depth) (stored []byte, plainSize int64, err error) {
	r.plain = appendLevels(appendLevels(r.plain[:0], p.repetitions, depth.Repetition), p.definitions, depth.Definition)
	levels := len(r.plain)
	plainSize = int64(levels) + p.valuesSize
	if p.encoding != RLE && p.codec == codec && p.valuesSize > 0 {
		if levels == 0 {
			return p.values, plainSize, nil
		} else if joined := prepend(r.stored, codec, r.plain, p.values, p.valuesSize); joined != nil {
			r.stored = joined
			return joined, plainSize, nil
		}
	}
	r.plain = slices.Grow(r.plain, int(p.valuesSize))[:plainSize]
	if err := Decompress(p.codec, r.plain[levels:plainSize:plainSize], p.values); err != nil {
		return nil, 0, err
	}
	if p.encoding == RLE {
		present, err := countPresent(p.definitions, depth.Definition, p.entries)
		if err != nil {
			return nil, 0, err
		}
		if r.plain, err = appendPlainBooleans(r.plain[:levels], slices.Clone(r.plain[levels:]), present); err != nil {
			return nil, 0, err
		}
	}
	if stored, err = compressInto(r.stored, codec, r.plain); codec != Uncompressed {
		r.stored = stored
	}
	return stored, int64(len(r.plain)), err
}

// DeclareRewritten brings the encodings in a ColumnMetaData up to date with its rewritten pages.
func DeclareRewritten(column *thrift.Struct) {
	encodings := []thrift.Value{thrift.I32(RLE)}
	if column.Int(ColumnType) == Boolean {
		encodings = append(encodings, thrift.I32(Plain))
	} else {
		for _, item := range column.Get(ColumnEncodings).Items() {
			if encoding, _ := item.Int(); encoding != RLE && encoding != BitPacked {
				encodings = append(encodings, item)
			}
		}
	}
	column.Set(ColumnEncodings, thrift.List(thrift.TypeI32, encodings))
	var counts []thrift.Value
	for _, item := range column.Get(ColumnEncodingStats).Items() {
		count := item.Struct()
		if count.Int(StatsPageType) != DictionaryPage {
			count.Set(StatsPageType, thrift.I32(DataPageV1))
			count.Set(StatsEncoding, thrift.I32(rewrittenEncoding(count.Int(StatsEncoding))))
		}
		counts = append(counts, count.Value())
	}
	if counts != nil {
		column.Set(ColumnEncodingStats, thrift.List(thrift.TypeStruct, counts))
	}
}
