package tree

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/cache"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testlake"
)

// A sameVersions store gives every file one version, as two buckets may.
type sameVersions struct{ store.Store }

type sameVersion struct{ store.Object }

func (s sameVersions) Open(ctx context.Context, name string) (store.Object, error) {
	object, err := s.Store.Open(ctx, name)
	return sameVersion{object}, err
}

func (o sameVersion) Info() store.Info {
	info := o.Object.Info()
	info.Version = "1"
	return info
}

func TestTablesThatShareACacheKeepTheirOwnBytes(t *testing.T) {
	blocks := cache.New(1 << 20)
	for _, content := range []string{"first", "other"} {
		tb := testlake.Copy(t, "plain")
		require.NoError(t, os.WriteFile(filepath.Join(tb.Folder, "note"), []byte(content), 0o600))
		name, dialer := storetest.Wrapping(t, tb.Folder, func(s store.Store) store.Store { return sameVersions{s} })
		opened, err := table.Open(t.Context(), table.Options{Name: name, Dialer: dialer})
		require.NoError(t, err)
		data, err := readWhole(t, New(opened, Options{Cache: blocks}), "note")
		assert.Equal(t, []any{content, nil}, []any{string(data), err})
		opened.Close()
	}
}
