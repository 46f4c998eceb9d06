package table

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/store"
)

// A name gives an error, or a snapshot that its own id gives too. A marker gives a UUID, or is called corrupt.
func FuzzSnapshotNameAndMarker(f *testing.F) {
	for _, text := range []string{"main", "tag~1", "3~~", "+2~0", "lost~", `{"table-uuid":"31e9f0ae-51a1-47fc-8e4f-6b14f8309c85"}`} {
		f.Add(text)
	}
	dir := f.TempDir()
	metadata, marker := filepath.Join(dir, "metadata", "v1.metadata.json"), filepath.Join(dir, StagedMarker)
	for _, path := range []string{metadata, marker} {
		require.NoError(f, os.Mkdir(filepath.Dir(path), 0o700))
		require.NoError(f, os.WriteFile(path, []byte(`{"format-version":1,"location":"/t",`+rolledBack+`}`), 0o600))
	}
	dialer := &store.Dialer{}
	defer func() { _ = dialer.Close() }()
	table, err := Open(f.Context(), Options{Name: metadata, Dialer: dialer})
	require.NoError(f, err)
	defer table.Close()
	f.Fuzz(func(t *testing.T, text string) {
		if chosen, err := table.history.Resolve(text); err == nil {
			byID, err := table.history.Resolve(strconv.FormatInt(chosen.ID, 10))
			require.NoError(t, err)
			require.Equal(t, chosen.Snapshot, byID.Snapshot)
		}
		if text == "" || text[0] != '{' { // a file for every name would take most of the time
			return
		}
		require.NoError(t, os.WriteFile(marker, []byte(text), 0o600))
		if staged, err := ReadStaged(t.Context(), table.folder); err == nil {
			require.NoError(t, uuid.Validate(staged.UUID))
		} else {
			require.False(t, fault.Transient(err), err)
		}
	})
}
