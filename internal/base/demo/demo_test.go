package demo_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/base/demo"
	"icefs/internal/testkit/testlake"
)

func TestUnpackWritesEveryFileThatJavaRead(t *testing.T) {
	table, keyFile, err := demo.Unpack(t.TempDir())
	require.NoError(t, err)

	var want testlake.Expected
	require.NoError(t, json.Unmarshal(testlake.ReadFile(t, "testdata/expected.json"), &want))
	require.Len(t, testlake.Fingerprint(t, table), len(want.Files)+len(want.MetadataFiles))
	for _, file := range want.Files {
		stored := testlake.ReadFile(t, table+strings.TrimPrefix(file.Location, want.Location))
		require.Len(t, stored, int(file.StoredSize), file.Location)
		require.Contains(t, []string{"AGS1", "PARE"}, string(stored[:4]), file.Location)
	}
	info, err := os.Stat(keyFile)
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o600), info.Mode())
	require.Contains(t, string(testlake.ReadFile(t, keyFile)), testlake.MasterKeyID)
}

func TestUnpackNeverOverwrites(t *testing.T) {
	for _, taken := range []string{"keys.json", "orders", "orders/notes.txt"} {
		dir := t.TempDir()
		path := filepath.Join(dir, taken)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte("mine"), 0o600))
		before := testlake.Fingerprint(t, dir)

		_, _, err := demo.Unpack(dir)
		require.ErrorIs(t, err, fs.ErrExist, taken)
		require.Equal(t, before, testlake.Fingerprint(t, dir), taken)
	}
}
