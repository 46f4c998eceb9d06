package parquetrows

import (
	"slices"
	"testing"

	"github.com/bits-and-blooms/bitset"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
)

// Whatever a writer has put into the page indexes or the pages, a row that is sought comes once, or the file is called damaged.
func FuzzPageIndex(f *testing.F) {
	sound, _ := indexedFile(f)
	footer := open(sound).Footer
	last := footer.Groups[0].Chunks[len(footer.Groups[0].Chunks)-1]
	f.Add(true, uint32(40), []byte{2}, uint16(700))
	f.Add(false, uint32(3000), []byte{0xff, 0}, uint16(12_345))
	f.Fuzz(func(t *testing.T, inIndexes bool, at uint32, patch []byte, row uint16) {
		data := slices.Clone(sound)
		part := data[4 : last.Start+last.Size]
		if inIndexes {
			part = data[last.Start+last.Size : footer.Start]
		}
		copy(part[at%uint32(len(part)):], patch)
		file := openAuthentic(data)
		for _, leaf := range file.Type().Children {
			for _, page := range file.PageStats(column.Group{}, leaf) {
				page.Stats(leaf)
				require.Positive(t, page.Rows)
			}
		}
		wanted, found := bitset.New(0).Set(uint(row)%uint(footer.Rows)), 0
		err := file.ReadSome(column.Group{}, file.Type(), Some{To: footer.Rows, NextWanted: wanted.NextSet}, func(start int64, count int, root *column.Vector) error {
			lookUpAll(root)
			for i := range count {
				if wanted.Test(uint(start) + uint(i)) {
					found++
				}
			}
			return nil
		})
		require.False(t, fault.Transient(err), err)
		require.True(t, err != nil || found == 1, found)
	})
}
