package keyrecord

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/keymeta"
	"icefs/kms"
)

const frozen = "../../../testdata/records-v1"

// Whatever is stored in a record's place, it gives the file's own key and attributes, or no key.
func FuzzRecord(f *testing.F) {
	const path = "hello.txt"
	client, err := kms.OpenKeyFile(filepath.Join(frozen, "keys.json"))
	require.NoError(f, err)
	names, err := filepath.Glob(filepath.Join(frozen, "table", Dir, "*.json"))
	require.NoError(f, err)
	var want *Record
	for _, name := range names {
		data, err := os.ReadFile(name)
		require.NoError(f, err)
		f.Add(data)
		if hash, _, _ := splitName(name); hash == pathHash(path) {
			want, err = NewSet(nil, keymeta.NewRing(nil, client)).parse(f.Context(), data, path, "tag")
			require.NoError(f, err)
		}
	}
	require.NotNil(f, want)
	f.Fuzz(func(t *testing.T, data []byte) {
		set := NewSet(nil, keymeta.NewRing(nil, client))
		if folder, err := set.parse(t.Context(), data, path, DirTag); err == nil {
			require.True(t, folder.IsDir())
		} else {
			require.Equal(t, fault.NoKey, fault.Of(err))
		}
		if got, err := set.parse(t.Context(), data, path, "tag"); err == nil {
			require.Equal(t, want.Key, got.Key)
			require.Equal(t, []any{want.ID, want.Mode, want.ModTime}, []any{got.ID, got.Mode, got.ModTime})
		}
	})
}

// Whatever is stored in the place of an engine's record, it gives all that was said of the twin, no twin, or no key.
func FuzzEngineRecord(f *testing.F) {
	const (
		frozen = "../../../testdata/engines-v1"
		path   = "data/zone=east/whole.parquet"
		tag    = "64fa737502637c2a246893ca"
	)
	client, err := kms.OpenKeyFile(filepath.Join(frozen, "keys.json"))
	require.NoError(f, err)
	set := NewSet(nil, keymeta.NewRing(nil, client))
	data, err := os.ReadFile(filepath.Join(frozen, "table", Engines{}.NameOf(&Record{Path: path, Tag: tag})))
	require.NoError(f, err)
	want, err := set.parse(f.Context(), data, path, tag)
	require.NoError(f, err)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := set.parse(t.Context(), data, path, tag)
		if err != nil {
			return
		}
		require.Equal(t, want.Key, got.Key)
		if got.Twin != nil {
			require.Equal(t, want.Twin, got.Twin)
		}
	})
}
