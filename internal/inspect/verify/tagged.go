package verify

import (
	"encoding/binary"
	"errors"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/format/thrift"
	"icefs/internal/table/envelope"
)

// Field ids and values from parquet.thrift.
const (
	fileRowGroups        = 4
	groupColumns         = 1
	chunkMetadata        = 3
	columnDataOffset     = 9
	columnEncodingCounts = 13
	countPageType        = 1
	dataPageV2           = 3
)

// isFullyTagged reports whether a Parquet file is sure to have neither v2
// pages nor unencrypted columns, and so no bytes that a tag does not cover.
func (r *verifier) isFullyTagged(f *envelope.File) bool {
	var firstPages []int64
	for i, group := range readFooter(f).Get(fileRowGroups).Items() {
		for _, chunk := range group.Struct().Get(groupColumns).Items() {
			column := chunk.Struct().Get(chunkMetadata).Struct()
			if mayHaveV2Pages(column) {
				return false
			}
			if offset, _ := column.Get(columnDataOffset).Int(); i == 0 { // all row groups encrypt the same columns
				firstPages = append(firstPages, offset)
			}
		}
	}
	// The view no longer says which columns were encrypted, but a stored page does: a
	// module's third byte is a high byte of its small length, and a clear header's is not 0.
	peek := func(offset int64) (head [3]byte, err error) {
		_, err = f.Stored.ReadAt(head[:], offset)
		return head, err
	}
	return len(firstPages) > 0 && task.Ordered(slices.Values(firstPages), cap(r.readers), peek, func(offset int64, head [3]byte, err error) error {
		if offset == 0 || head[2] != 0 {
			return errors.New("not surely encrypted")
		}
		return err
	}) == nil
}

func mayHaveV2Pages(column thrift.Struct) bool {
	counts := column.Get(columnEncodingCounts)
	for _, count := range counts.Items() {
		if pageType, _ := count.Struct().Get(countPageType).Int(); pageType == dataPageV2 {
			return true
		}
	}
	return !counts.Present()
}

// readFooter returns the view's footer, which is authenticated and in memory, or nil.
func readFooter(f *envelope.File) thrift.Struct {
	trailer := make([]byte, 8)
	end := f.Size() - int64(len(trailer))
	if _, err := f.ReadAt(trailer, end); err != nil {
		return nil
	}
	encoded := make([]byte, binary.LittleEndian.Uint32(trailer))
	if _, err := f.ReadAt(encoded, end-int64(len(encoded))); err != nil {
		return nil
	}
	footer, _, _ := thrift.Parse(encoded)
	return footer
}
