package verify

import (
	"errors"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
	"icefs/internal/table/envelope"
)

// isFullyTagged reports whether a Parquet file is sure to have neither v2
// pages nor unencrypted columns, and so no bytes that a tag does not cover.
func (r *verifier) isFullyTagged(f *envelope.File) bool {
	footer, err := parquet.ReadFooter(f, f.Size(), nil)
	if err != nil {
		return false
	}
	var firstPages []int64
	for i, group := range footer.Groups {
		for _, chunk := range group.Chunks {
			column := chunk.Metadata.Struct()
			if mayHaveV2Pages(column) {
				return false
			}
			if i == 0 { // all row groups encrypt the same columns
				firstPages = append(firstPages, column.Int(parquet.ColumnDataOffset))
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
	counts := column.Get(parquet.ColumnEncodingStats)
	for _, count := range counts.Items() {
		if count.Struct().Int(parquet.StatsPageType) == parquet.DataPageV2 {
			return true
		}
	}
	return !counts.Present()
}
