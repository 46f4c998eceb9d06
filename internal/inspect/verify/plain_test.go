package verify

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/internal/testkit/testlake"
)

// checkEdited verifies one file in a copy of another writer's table, after edit has changed its bytes.
func checkEdited(t *testing.T, name, path string, edit func([]byte) []byte) (status fault.Status, codes []Code) {
	t.Helper()
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(filepath.Join("../../../testdata/odd", name))))
	stored := filepath.Join(folder, path)
	require.NoError(t, os.WriteFile(stored, edit(testlake.ReadFile(t, stored)), 0o600))
	var dialer store.Dialer
	defer func() { _ = dialer.Close() }()
	opened, err := table.Open(t.Context(), table.Options{Name: folder, Dialer: &dialer})
	require.NoError(t, err)
	defer opened.Close()
	record, err := inventory.Describe(t.Context(), opened, path)
	require.NoError(t, err)
	record, findings, err := File(t.Context(), opened, record, func(int64) {})
	require.NoError(t, err)
	for _, finding := range findings {
		codes = append(codes, finding.Code)
	}
	return record.Status, codes
}

func TestPlainFilesOfOtherWriters(t *testing.T) {
	keep := func(data []byte) []byte { return data }
	dropLastByte := func(data []byte) []byte { return data[:len(data)-1] }
	dropBlocks := func(data []byte) []byte { return data[:bytes.Index(data, data[len(data)-16:])+16] }
	flipLastByte := func(data []byte) []byte { return append(dropLastByte(data), ^data[len(data)-1]) }
	dropMiddleByte := func(data []byte) []byte { return append(data[:10], data[11:]...) }
	mismatch := []Code{SizeMismatch}
	for name, test := range map[string]struct {
		table, path string
		edit        func([]byte) []byte
		status      fault.Status
		codes       []Code
	}{
		"whole manifest":          {"manifest_length_large", "metadata/m1-0.avro", keep, fault.OK, mismatch},
		"manifest cut at a block": {"manifest_length_large", "metadata/m1-0.avro", dropBlocks, fault.Truncated, nil},
		"manifest cut in a block": {"control", "metadata/m1-0.avro", dropLastByte, fault.Truncated, nil},
		"whole Parquet":           {"file_size_large", "data/d1.parquet", keep, fault.OK, mismatch},
		"cut Parquet":             {"file_size_large", "data/d1.parquet", dropLastByte, fault.Truncated, nil},
		"ORC":                     {"orc_without_suffix", "000000_0", keep, fault.OK, nil},
		"ORC that keeps its end":  {"orc_without_suffix", "000000_0", dropMiddleByte, fault.OK, mismatch},
		"cut ORC":                 {"orc_without_suffix", "000000_0", dropLastByte, fault.Truncated, nil},
		"bare vector":             {"delta_dv", "deletion_vector_1.bin", keep, fault.OK, nil},
		"bare vector's checksum":  {"delta_dv", "deletion_vector_1.bin", flipLastByte, fault.Corrupt, nil},
		"cut bare vector":         {"delta_dv", "deletion_vector_1.bin", dropLastByte, fault.Truncated, nil},
		"empty delete file":       {"empty_delete", "data/del2.parquet", keep, fault.OK, nil},
	} {
		t.Run(name, func(t *testing.T) {
			status, codes := checkEdited(t, test.table, test.path, test.edit)
			assert.Equal(t, test.status, status)
			assert.Equal(t, test.codes, codes)
		})
	}
}
