// Package testtable opens copies of testlake's tables, for the tests of the packages that change them.
package testtable

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/kms"
)

// Options name a table by its folder, with its key file.
func Options(t testing.TB, tb *testlake.Table) table.Options {
	t.Helper()
	keys, err := kms.OpenKeyFile(tb.KeyFile)
	require.NoError(t, err)
	return table.Options{Name: tb.Folder, KMS: keys, OwnKeys: true}
}

// Open opens a table as a new process would, with nothing remembered. The table and its Dialer are closed when the test ends.
func Open(t testing.TB, options table.Options) (*table.Table, error) {
	if options.Dialer == nil {
		options.Dialer = &store.Dialer{}
	}
	t.Cleanup(func() { _ = options.Dialer.Close() })
	opened, err := table.Open(t.Context(), options)
	if err == nil {
		t.Cleanup(opened.Close)
	}
	return opened, err
}

// VersionPath returns the path of a metadata file in the layout that needs no catalog.
func VersionPath(tb *testlake.Table, version int) string {
	return filepath.Join(tb.Folder, fmt.Sprintf("metadata/v%d.metadata.json", version))
}

// WriteVersion commits a metadata file in that layout, as another writer would.
func WriteVersion(t testing.TB, tb *testlake.Table, version int, metadata []byte) {
	t.Helper()
	tb.Metadata = VersionPath(tb, version)
	require.NoError(t, os.WriteFile(tb.Metadata, metadata, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(tb.Folder, "metadata/version-hint.text"), fmt.Append(nil, version), 0o600))
}
