package verify

import (
	"encoding/binary"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/internal/testkit/testlake"
)

// untagged reports whether a stored byte lies in a header, a trailer or Parquet's crypto metadata.
func untagged(stored []byte, at int) bool {
	if at < 8 || string(stored[:4]) != "PARE" {
		return at < 8
	}
	footer := len(stored) - 8 - int(binary.LittleEndian.Uint32(stored[len(stored)-8:]))
	return at >= len(stored)-8 || at >= footer && at < footer+24
}

func TestEveryFlippedByteGivesAFinding(t *testing.T) {
	for _, c := range [][2]string{{"parquet_basic", "data"}, {"deletes", "deletion-vector"}, {"parquet_basic", "manifest"}, {"parquet_basic", "manifest-list"}} {
		t.Run(c[1], func(t *testing.T) {
			t.Parallel()
			tb := testlake.Copy(t, c[0])
			files := tb.Live(c[1])
			file := files[len(files)-1]
			stored := testlake.ReadFile(t, tb.Stored(file.Location))
			disk, err := os.OpenFile(tb.Stored(file.Location), os.O_WRONLY, 0)
			require.NoError(t, err)
			defer func() { _ = disk.Close() }()
			put := func(at int, b byte) {
				_, err := disk.WriteAt([]byte{b}, int64(at))
				require.NoError(t, err)
			}
			passes := func(opened *table.Table) bool {
				record, err := inventory.Describe(t.Context(), opened, tb.Path(file.Location))
				require.NoError(t, err)
				record, findings, err := File(t.Context(), opened, record, nil)
				require.NoError(t, err)
				for _, finding := range findings {
					require.NotEqual(t, Note, finding.Severity)
				}
				return record.Status == fault.OK && len(findings) == 0
			}
			opened := openTable(t, tb, nil)
			require.True(t, passes(opened))
			indexed := c[1] == "manifest" || c[1] == "manifest-list"
			for at, b := range stored {
				if indexed && at == 8 {
					break // the index authenticates the rest, which package table tests
				}
				isSampled := at%testlake.Sample(7, 1) == 0
				for bit := range 8 {
					if (bit != at%8 || !isSampled) && !untagged(stored, at) {
						continue
					}
					put(at, b^1<<bit)
					if indexed {
						opened = openTable(t, tb, nil)
					}
					require.False(t, passes(opened), "bit %d of byte %d", bit, at)
				}
				put(at, b)
			}
		})
	}
}
