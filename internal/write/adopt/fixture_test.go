package adopt_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/catalog"
	"icefs/internal/inspect/verify"
	"icefs/internal/scan"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/envelope"
	"icefs/internal/testkit/testlake"
	"icefs/kms"
	"icefs/metaindex"
)

// A fixture is one of Java's tables, in a folder that takes commits.
type fixture struct {
	t *testing.T
	*testlake.Table
	options table.Options
	// newClient is set for a table in a catalog.
	newClient func() *catalog.Table
}

func newFixture(t *testing.T, name string) *fixture {
	t.Helper()
	f := copied(t, name)
	for i, location := range f.Expected.MetadataFiles {
		f.Metadata = filepath.Join(f.Folder, fmt.Sprintf("metadata/v%d.metadata.json", i+1))
		require.NoError(t, os.Rename(f.Stored(location), f.Metadata))
	}
	return f
}

func copied(t *testing.T, name string) *fixture {
	t.Helper()
	f := &fixture{t: t, Table: testlake.Copy(t, name)}
	keys, err := kms.OpenKeyFile(f.KeyFile)
	require.NoError(t, err)
	f.options = table.Options{Name: f.Folder, KMS: keys, OwnKeys: true, Dialer: &store.Dialer{}}
	t.Cleanup(func() { _ = f.options.Dialer.Close() })
	return f
}

func (f *fixture) open() *table.Table {
	f.t.Helper()
	opened, err := table.Open(f.t.Context(), f.options)
	require.NoError(f.t, err)
	f.t.Cleanup(opened.Close)
	return opened
}

type row struct {
	File  string `json:"_file"`
	Pos   uint64 `json:"_pos"`
	RowID int64  `json:"_row_id"`
}

// rows returns those of a ref, which must have unique row ids.
func (f *fixture) rows(ref string) (rows []row) {
	f.t.Helper()
	t := f.open()
	chosen, err := t.History().Resolve(ref)
	require.NoError(f.t, err)
	var lines bytes.Buffer
	require.NoError(f.t, scan.Rows(f.t.Context(), &lines, t, &chosen, scan.Query{Lineage: true, Columns: []string{"_file", "_pos", "_row_id"}}))
	seen := map[int64]bool{}
	for decoder := json.NewDecoder(&lines); decoder.More(); {
		var r row
		require.NoError(f.t, decoder.Decode(&r))
		require.False(f.t, seen[r.RowID], "two rows have the id %d", r.RowID)
		seen[r.RowID] = true
		rows = append(rows, r)
	}
	return rows
}

// requireSound also looks for the view's location in the plaintext of all that names files.
func (f *fixture) requireSound() {
	f.t.Helper()
	ctx, t := f.t.Context(), f.open()
	_, err := verify.Run(ctx, t, verify.Options{Rows: true}, func(finding verify.Finding) error {
		if finding.IsFailure() || finding.Code == verify.UnusedKey || finding.Code == verify.WrongStatistics {
			return fmt.Errorf("%s: %s", *finding.Path, finding.Message)
		}
		return nil
	})
	require.NoError(f.t, err)
	assert.NotContains(f.t, string(t.Meta().Raw), view)
	require.NoError(f.t, t.Files().Index().Wait(ctx))
	for file := range t.Files().Index().Files("") {
		assert.NotContains(f.t, file.Location, view)
		if file.Kind == metaindex.DeletionVector && file.Needed {
			require.NoError(f.t, t.Files().Read(ctx, file, func(plain *envelope.File) error {
				data, err := io.ReadAll(plain.Stream())
				assert.NotContains(f.t, string(data), view)
				return err
			}))
		}
	}
}
