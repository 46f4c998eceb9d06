package manifest

import (
	"bytes"
	"hash/maphash"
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
