package manifest

import (
	"bytes"
	"hash/maphash"
	"strings"

	"icefs/internal/format/avrofile"
)

func (e *Entry) encodedParts() [7]*encoded {
	return [...]*encoded{&e.partition, &e.equalityIDs, &e.values, &e.nulls, &e.nans, &e.lowers, &e.uppers}
}

// Clone returns an entry that outlasts the reading of the next, and roughly the bytes that it takes.
func (e *Entry) Clone() (clone *Entry, size int64) {
	clone, size = new(*e), 512
	keep := func(data *[]byte) {
		*data = bytes.Clone(*data)
		size += int64(len(*data))
	}
	for _, text := range [...]*[]byte{&clone.Location, &clone.Format, &clone.KeyMetadata, &clone.ReferencedDataFile} {
		keep(text)
	}
	clone.sizes, clone.splitOffsets = encoded{}, encoded{} // only DataFile and Place read them
	for _, part := range clone.encodedParts() {
		keep(&part.data)
	}
	return clone, size
}

// HashStatistics gives one number for entries whose partition values, counts and bounds are written alike.
func (e *Entry) HashStatistics(seed maphash.Seed) uint64 {
	var hash maphash.Hash
	hash.SetSeed(seed)
	maphash.WriteComparable(&hash, e.Records)
	for _, part := range e.encodedParts() {
		_, _ = hash.Write(part.data) // it never fails
	}
	return hash.Sum64()
}

// DataFile returns what a new manifest would say of an entry's file, but for its place, key and partition. Only the chosen columns keep their statistics.
func (e *Entry) DataFile(isChosen func(column int) bool) DataFile {
	bound := func(d *avrofile.Decoder, t *avrofile.Type) ([]byte, bool) {
		value := bytes.Clone(d.OptionalBytes(t))
		return value, value != nil
	}
	count := (*avrofile.Decoder).OptionalLong
	file := DataFile{
		Format: strings.ToUpper(string(e.Format)), Records: e.Records, SequenceNumber: new(e.SequenceNumber),
		Sizes: byChosen(e.sizes, isChosen, count), Values: byChosen(e.values, isChosen, count),
		Nulls: byChosen(e.nulls, isChosen, count), NaNs: byChosen(e.nans, isChosen, count),
		Lower: byChosen(e.lowers, isChosen, bound), Upper: byChosen(e.uppers, isChosen, bound),
	}
	if e.FirstRowID != Absent {
		file.FirstRowID = new(e.FirstRowID)
	}
	file.SplitOffsets = e.decodeSplitOffsets()
	return file
}

// byChosen decodes a map of counts or bounds. A malformed one has nothing.
func byChosen[T any](pairs encoded, isChosen func(int) bool, read func(*avrofile.Decoder, *avrofile.Type) (T, bool)) map[int]T {
	values := map[int]T{}
	wellFormed := pairs.items(func(d *avrofile.Decoder, pair *avrofile.Type) {
		if len(pair.Fields) != 2 {
			d.Fail("not a pair")
			return
		}
		column := int(max(long(d, pair.Fields[0].Type), -1))
		if value, isPresent := read(d, pair.Fields[1].Type); isPresent && isChosen(column) {
			values[column] = value
		}
	})
	if !wellFormed {
		return nil
	}
	return values
}
