package load

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/scan"
	"icefs/internal/scan/parquetsink"
)

func TestWhatRowsWritesAsParquetComesBackUnchanged(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"types_v3", "parquet_rich", "avro_data", "deletes"} {
		for _, query := range []scan.Query{{}, {Lineage: true}, {Limit: new(int64(2))}} {
			f := newFolderFixture(t, name, nil)
			before := f.rows()
			opened := f.open()
			current, err := opened.History().Selected()
			require.NoError(t, err)
			s, err := scan.Open(t.Context(), opened, &current, query)
			require.NoError(t, err)
			var file bytes.Buffer
			rows, err := parquetsink.Write(t.Context(), &file, s, func(err error) bool { return err == nil })
			s.Close()
			require.NoError(t, err)
			want := before
			if query.Limit != nil {
				want = before[:*query.Limit]
			}
			assert.EqualValues(t, len(want), rows)
			f.append(underMasterKey, tempFile(t, file.Bytes()))
			assert.Equal(t, slices.Sorted(slices.Values(slices.Concat(before, want))), slices.Sorted(slices.Values(f.rows())), name)
		}
	}
}
