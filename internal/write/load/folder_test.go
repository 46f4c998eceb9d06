package load

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/testkit/storetest"
)

// commitAs writes a later version of the fixture's metadata under a name.
func (f *fixture) commitAs(name string) {
	document := f.ReadMetadata(f.t)
	document["last-updated-ms"] = int64(4e12)
	require.NoError(f.t, os.WriteFile(filepath.Join(f.Folder, "metadata", name), marshal(document), 0o600))
}

func TestAppendRefusesBesideNewerMetadata(t *testing.T) {
	for _, name := range []string{"v3.metadata.json", "v9.zstd.metadata.json", "c4e1f7aa-2b3c-4d5e-9f60-718293a4b5c6.metadata.json"} {
		f := newFolderFixture(t, "deletes", nil)
		f.commitAs(name)
		f.refuse(underMasterKey, name, threeRows(t))
		f.options.Name = f.Metadata
		f.refuse(underMasterKey, name, threeRows(t))
	}
}

// overtaken lets other writers in just before a file is created.
type overtaken struct {
	store.Store
	others func()
}

func (o overtaken) Create(ctx context.Context, name string, options store.CreateOptions) (store.Writer, error) {
	o.others()
	return o.Store.Create(ctx, name, options)
}

func TestACommitThatIsNotInTheTableIsNotAcknowledged(t *testing.T) {
	// v2 is free because it was deleted after v3, or is spelt otherwise.
	for _, name := range []string{"v3.metadata.json", "v2.gz.metadata.json"} {
		f := newFolderFixture(t, "deletes", nil)
		f.options.Name, f.options.Dialer = storetest.Wrapping(t, f.Folder, func(s store.Store) store.Store {
			return &overtaken{s, func() { f.commitAs(name) }}
		})
		_, err := Append(t.Context(), f.open(), []string{threeRows(t)}, underMasterKey)
		require.ErrorContains(t, err, name)
	}
}
