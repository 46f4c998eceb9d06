package table_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/cache"
	"icefs/internal/base/fault"
	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/tree"
	"icefs/kms"
)

// A flipStore shows a folder with one bit of one file inverted. Each byte has another of its bits flipped.
type flipStore struct {
	store.Store
	name   string
	offset int64
}

func (s *flipStore) Open(ctx context.Context, name string) (store.Object, error) {
	object, err := s.Store.Open(ctx, name)
	if err != nil || name != s.name {
		return object, err
	}
	return flipObject{object, s.offset}, nil
}

// advance goes to the next byte. Outside CI, past the header, it takes every seventh.
func (s *flipStore) advance() {
	const header = 32
	if s.offset < header {
		s.offset++
	} else {
		s.offset += testlake.Sample[int64](7, 1)
	}
}

type flipObject struct {
	store.Object
	offset int64
}

// Info gives each flip a version of its own, so that the cache cannot answer for it.
func (o flipObject) Info() store.Info {
	info := o.Object.Info()
	info.Version += fmt.Sprint(" ", o.offset)
	return info
}

func (o flipObject) ReadAt(p []byte, off int64) (int, error) {
	n, err := o.Object.ReadAt(p, off)
	if at := o.offset - off; at >= 0 && at < int64(n) {
		p[at] ^= 1 << (o.offset % 8)
	}
	return n, err
}

// A flipTable is a Java-written table, and the plaintext of its undamaged files.
type flipTable struct {
	*testlake.Table
	t       *testing.T
	store   *flipStore
	options table.Options
	want    map[string][]byte
}

func newFlipTable(t *testing.T, name string) *flipTable {
	f := &flipTable{Table: testlake.Load(t, name), t: t, want: map[string][]byte{}}
	local, err := store.OpenLocal(f.Folder)
	require.NoError(t, err)
	t.Cleanup(func() { _ = local.Close() })
	keys, err := kms.OpenKeyFile(f.KeyFile)
	require.NoError(t, err)
	f.store = &flipStore{Store: local}
	dialer := storetest.Dialer(func(context.Context, string) (store.Store, error) { return f.store, nil })
	f.options = table.Options{Name: f.Expected.Location, KMS: keys, Dialer: dialer}
	return f
}

func (f *flipTable) open() *tree.Tree {
	opened, err := table.Open(f.t.Context(), f.options)
	require.NoError(f.t, err)
	require.NoError(f.t, opened.Files().Index().Wait(f.t.Context()))
	return tree.New(opened, tree.Options{Cache: cache.New(1 << 20)})
}

// learn reads a file before any flip, and checks it against what Java read.
func (f *flipTable) learn(shown *tree.Tree, file testlake.File) string {
	path := f.Path(file.Location)
	handle, err := shown.Open(f.t.Context(), path)
	require.NoError(f.t, err)
	defer handle.Close()
	var data bytes.Buffer
	require.NoError(f.t, vfs.Copy(f.t.Context(), &data, handle))
	testlake.AssertPlaintext(f.t, data.Bytes(), file)
	f.want[path] = data.Bytes()
	return path
}

// refuses reads a file in pieces, also those after a failure, and stops the test at a wrong byte or size.
func (f *flipTable) refuses(shown *tree.Tree, path string) (refused bool) {
	const piece = 2048
	want, flip := f.want[path], fmt.Sprintf("%s, with byte %d of %s flipped", path, f.store.offset, f.store.name)
	handle, err := shown.Open(f.t.Context(), path)
	if err != nil {
		require.False(f.t, fault.Transient(err), "%s: %v", flip, err)
		return true
	}
	defer handle.Close()
	require.EqualValues(f.t, len(want), handle.Node().Size, flip)
	got := make([]byte, piece)
	for off := 0; off <= len(want); off += piece {
		n, err := handle.ReadAt(f.t.Context(), got, int64(off))
		require.True(f.t, bytes.HasPrefix(want[off:], got[:n]), "wrong bytes at %d of %s", off, flip)
		if err == nil || err == io.EOF {
			require.Equal(f.t, min(piece, len(want)-off), n, flip)
			continue
		}
		require.False(f.t, fault.Transient(err), "%s: %v", flip, err)
		refused = true
	}
	return refused
}

func TestEveryFlippedByteGivesRightBytesOrAnError(t *testing.T) {
	for _, name := range []string{"deletes", "avro_data", "parquet_in_ags1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFlipTable(t, name)
			shown := f.open()
			defer shown.Table().Close()
			for _, file := range f.Files {
				// TestFlippedManifestsNeverMisleadTheIndex has the lists and manifests.
				if file.Envelope == "none" || file.StoredSize > 10_000 || file.Kind == "manifest" || file.Kind == "manifest-list" {
					continue
				}
				f.store.name = f.learn(shown, file)
				unnoticed := 0
				for f.store.offset = 0; f.store.offset < file.StoredSize; f.store.advance() {
					if !f.refuses(shown, f.store.name) {
						unnoticed++
					}
				}
				// No tag covers AGS1's block length, or some bytes of Parquet's crypto metadata.
				require.LessOrEqual(t, unnoticed, 8, f.store.name)
			}
			require.NotEmpty(t, f.want)
		})
	}
}

func TestFlippedManifestsNeverMisleadTheIndex(t *testing.T) {
	for _, kind := range []string{"manifest-list", "manifest"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			f := newFlipTable(t, "parquet_in_ags1")
			shown := f.open()
			file := f.Live(kind)[0]
			parent, data := f.learn(shown, file), f.learn(shown, f.Live("data")[0])
			shown.Table().Close()
			f.store.name = parent
			for f.store.offset = 0; f.store.offset < file.StoredSize; f.store.advance() {
				shown := f.open()
				refused := f.refuses(shown, parent)
				require.True(t, refused || f.store.offset < 8, "byte %d is not authenticated", f.store.offset)
				require.Equal(t, refused, f.refuses(shown, data), "byte %d", f.store.offset)
				shown.Table().Close()
			}
		})
	}
}
