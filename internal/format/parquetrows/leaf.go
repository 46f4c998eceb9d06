package parquetrows

import (
	"bytes"
	"errors"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
)

const (
	// entryCost is the most memory that one entry takes in a leaf's buffers and vector.
	entryCost = 80
	// entrySize is what it counts for in the size of a batch, besides its bytes.
	entrySize = 16
)

// A leafReader decodes one column chunk into entries: a definition level, a repetition level and perhaps a value.
// Where a row ends shows only at the next one's start, so a repeated leaf holds more entries than its batch.
type leafReader struct {
	*columnPages
	values valueBuffer
	// refined is the dictionary in the leaf's Kind. A batch may refer to it if coded is set.
	refined *column.Vector
	coded   bool
	// discard is set while no value is wanted.
	discard bool

	// These are the rest of the present page.
	leftInPage                     int
	definitionRuns, repetitionRuns parquet.Runs
	decodeValues                   valueDecoder

	// The levels are empty where the leaf's highest is 0.
	definitions, repetitions []int16
	entries                  int // decoded
	batch                    int // how many of those are in the batch
	scratch                  []byte
	entriesCharged           int
}

func (r *leafReader) wrongLength() error {
	return parquet.Corrupt("the column %.80q does not have the number of rows that the footer claims", r.leaf.path)
}

func (r *leafReader) hasMore() bool { return r.leftInPage > 0 || r.Values > 0 }

// advance drops the last batch's entries, and decodes those of the next rows.
func (r *leafReader) advance(rows int, isLast bool) error {
	r.releaseOldPages()
	r.definitions = without(r.definitions, r.batch)
	r.repetitions = without(r.repetitions, r.batch)
	r.entries, r.batch = r.entries-r.batch, 0
	for begun := 0; ; {
		if r.leaf.repetition == 0 {
			begun, r.batch = r.entries, r.entries
		}
		if begun == 0 && r.batch < r.entries && r.repetitions[r.batch] > 0 {
			return r.wrongLength()
		}
		if r.batch < r.entries {
			entries, starts := leadingRows(r.repetitions[r.batch:], rows-begun)
			r.batch, begun = r.batch+entries, begun+starts
		}
		if r.batch < r.entries || !r.hasMore() || begun == rows && r.leaf.repetition == 0 {
			if begun != rows || isLast && (r.batch < r.entries || r.hasMore()) {
				return r.wrongLength()
			}
			return nil
		}
		wanted := rows - begun
		if r.leaf.repetition > 0 {
			wanted = max(wanted, min(r.entries, maxBatchRows), firstBatchRows)
		}
		if err := r.decode(wanted); err != nil {
			return err
		}
	}
}

// leadingRows returns how many entries come before the start of one row too many, and how many rows start among them.
func leadingRows(repetitions []int16, most int) (entries, starts int) {
	for i, level := range repetitions {
		starts += isBelow(level, 1)
		if starts > most {
			return i, most
		}
	}
	return len(repetitions), starts
}

// badPage keeps only the text of its cause, so that none can pass for io.EOF.
func (r *leafReader) badPage(cause error) error {
	return parquet.Corrupt("a page of the column %.80q: %.300q", r.leaf.path, cause.Error())
}

func (r *leafReader) beginNextPage() error {
	if _, err := r.nextDataPage(); err != nil {
		return err
	}
	return r.beginPage()
}

// beginPage readies the page that has just been read.
func (r *leafReader) beginPage() error {
	repetitions, definitions, values, err := r.page.split(r.leaf, slices.Clip(r.plain))
	isCoded := r.page.encoding == parquet.PlainDictionary || r.page.encoding == parquet.RLEDictionary
	if err == nil && isCoded && r.values.dictionary == nil {
		err = r.decodeDictionary()
	}
	if err != nil {
		return r.badPage(err)
	}
	r.repetitionRuns = parquet.NewRuns(repetitions, bits.Len16(uint16(r.leaf.repetition)))
	r.definitionRuns = parquet.NewRuns(definitions, bits.Len16(uint16(r.leaf.present)))
	r.leftInPage, r.decodeValues = r.page.entries, r.leaf.newValueDecoder(r.page, values)
	return nil
}

func (r *leafReader) decodeDictionary() error {
	if r.dictionary == nil {
		return errors.New("it needs a dictionary, and there is none")
	}
	stored := new(column.Vector)
	if _, err := r.leaf.appendPlain(stored, r.dictionary, r.dictionaryValues); err != nil {
		return err
	}
	r.values.dictionary, r.refined = stored, stored
	if r.coded && r.leaf.storage != asIs {
		r.memory.charge(entryCost * r.dictionaryValues)
		r.refined = &column.Vector{Ints: slices.Clone(stored.Ints), Floats: slices.Clone(stored.Floats), Bytes: slices.Clone(stored.Bytes)}
		r.leaf.refine(r.refined, nil)
	}
	return nil
}

// decode adds at most so many entries, all from one page.
func (r *leafReader) decode(entries int) error {
	if r.leftInPage == 0 {
		if err := r.beginNextPage(); err != nil {
			return err
		}
	}
	entries = min(entries, r.leftInPage)
	r.memory.raise(&r.entriesCharged, (r.entries+entries)*(entryCost+8*int(r.leaf.present)))
	if !readLevels(&r.repetitionRuns, &r.repetitions, entries, r.leaf.repetition) || !readLevels(&r.definitionRuns, &r.definitions, entries, r.leaf.present) {
		return r.badPage(errors.New("its levels are too few or too high"))
	}
	values := entries - countBelow(r.definitions[min(r.entries, len(r.definitions)):], r.leaf.present)
	if values > 0 {
		if err := r.decodeValues(&r.values, values, r.discard); err != nil {
			return r.badPage(err)
		}
	}
	r.entries, r.leftInPage = r.entries+entries, r.leftInPage-entries
	return nil
}

// readLevels appends some, and reports whether they are sound.
func readLevels(runs *parquet.Runs, levels *[]int16, count int, highest int16) bool {
	if highest == 0 {
		return true
	}
	greatest, ok := parquet.ReadRuns(runs, extend(levels, count))
	return ok && greatest <= uint32(highest)
}

// isBelow returns 1 or 0.
func isBelow(level, limit int16) int { return int(uint16(level-limit) >> 15) }

func countBelow(levels []int16, limit int16) (count int) {
	if len(levels) > 1 && levels[0] >= limit && bytes.Equal(arrow.GetBytes(levels[1:]), arrow.GetBytes(levels[:len(levels)-1])) {
		return 0 // they are all alike, as is usual
	}
	for _, level := range levels {
		count += isBelow(level, limit)
	}
	return count
}

// hasNulls is false only if every entry in hand has a value, which spares a look at the levels.
func (r *leafReader) hasNulls() bool { return r.values.count() != r.entries }

// batchLevels returns the levels of the batch's entries.
func (r *leafReader) batchLevels() (definitions, repetitions []int16) {
	return r.definitions[:min(r.batch, len(r.definitions))], r.repetitions[:min(r.batch, len(r.repetitions))]
}

// batchValues returns how many of those have a value.
func (r *leafReader) batchValues() int {
	if !r.hasNulls() {
		return r.batch
	}
	definitions, _ := r.batchLevels()
	return r.batch - countBelow(definitions, r.leaf.present)
}

// takeValues moves the batch's values to v, whose Nulls are set, and returns their size.
func (r *leafReader) takeValues(v *column.Vector) int {
	size := entrySize * r.batch
	if r.values.take(r.batchValues(), v, r.coded) {
		v.Dictionary = r.refined
	}
	for _, value := range v.Bytes {
		size += len(value)
	}
	r.scratch = r.leaf.refine(v, r.scratch)
	switch kind := r.leaf.Kind; {
	case len(v.Nulls) == 0:
	case v.Dictionary != nil:
		v.Codes = spread(v.Codes, v.Nulls)
	case kind.InInts():
		v.Ints = spread(v.Ints, v.Nulls)
	case kind.InFloats():
		v.Floats = spread(v.Floats, v.Nulls)
	case kind.InBytes():
		v.Bytes = spread(v.Bytes, v.Nulls)
	}
	return size
}

// spread moves values apart, to give each null a slot.
func spread[T any](values []T, nulls []bool) []T {
	from := len(values)
	values = slices.Grow(values, len(nulls)-from)[:len(nulls)]
	var none T
	for to := len(nulls) - 1; to >= from; to-- {
		if nulls[to] {
			values[to] = none
		} else {
			from--
			values[to] = values[from]
		}
	}
	return values
}
