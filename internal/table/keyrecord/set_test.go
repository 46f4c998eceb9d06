package keyrecord

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/ags1"
	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/testkit/testlake"
	"icefs/keymeta"
	"icefs/kms"
)

// A folder is a table's, as several mounts see it.
type folder struct {
	t     *testing.T
	dir   string
	store store.Store
	ring  *keymeta.Ring
}

func newFolder(t *testing.T) *folder {
	client, err := kms.OpenKeyFile(filepath.Join(testlake.Dir(), "keys.json"))
	require.NoError(t, err)
	f, dialer := &folder{t: t, dir: t.TempDir(), ring: keymeta.NewRing(nil, client)}, &store.Dialer{}
	t.Cleanup(func() { _ = dialer.Close() })
	f.store, err = dialer.Open(t.Context(), f.dir)
	require.NoError(t, err)
	return f
}

func (f *folder) mount() *Set { return NewSet(f.store, f.ring) }

func (f *folder) put(name string, data []byte) {
	require.NoError(f.t, store.WriteFile(f.t.Context(), f.store, name, store.CreateOptions{Replace: true}, data))
}

// version stores the record of a new version of a file, and returns the bytes that are to be stored.
func (f *folder) version(path string) (*Record, []byte) {
	key, err := keymeta.Generate(16)
	require.NoError(f.t, err)
	var data bytes.Buffer
	w, err := ags1.NewWriter(&data, key.Key, key.AADPrefix)
	require.NoError(f.t, err)
	require.NoError(f.t, w.Close())
	key.FileLength = int64(data.Len())
	record := &Record{Path: path, ID: "id", Mode: 0o640, ModTime: time.Unix(5, 6), Key: &key}
	record.Tag, err = TagOf(bytes.NewReader(data.Bytes()))
	require.NoError(f.t, err)
	record.KEK, _, err = f.ring.KEK(f.t.Context(), testlake.MasterKeyID, 16, time.Now())
	require.NoError(f.t, err)
	require.NoError(f.t, f.mount().Put(f.t.Context(), record))
	return record, data.Bytes()
}

func (f *folder) write(path string) *Record {
	record, data := f.version(path)
	f.put(path, data)
	return record
}

func (f *folder) assertKey(want *Record) {
	f.t.Helper()
	got, err := f.mount().Find(f.t.Context(), want.Path)
	require.NoError(f.t, err)
	require.NotNil(f.t, got)
	assert.Equal(f.t, []any{want.Key, want.Tag, want.Mode, want.ModTime}, []any{got.Key, got.Tag, got.Mode, got.ModTime})
}

func (f *folder) keyErr(path string) error {
	f.t.Helper()
	entry, err := f.mount().Open(f.t.Context(), path)
	require.NoError(f.t, err)
	defer entry.Close()
	assert.Nil(f.t, entry.Record)
	return entry.KeyErr
}

func TestEveryStepOfAReplacementLeavesAKey(t *testing.T) {
	f := newFolder(t)
	old := f.write("a")
	next, data := f.version("a")
	f.assertKey(old)
	f.put("a", data)
	f.assertKey(next)
	require.NoError(t, f.mount().Remove(t.Context(), old))
	f.assertKey(next)
}

func TestOpenSeesAtOnceWhatAnotherMountWrote(t *testing.T) {
	f := newFolder(t)
	reader := f.mount()
	require.NoError(t, reader.Refresh(t.Context()))
	written := f.write("a")
	entry, err := reader.Open(t.Context(), "a")
	require.NoError(t, err)
	defer entry.Close()
	assert.Equal(t, written.Key, entry.Record.Key)
}

func TestAFileWithoutItsRecord(t *testing.T) {
	f := newFolder(t)
	move := func(from, to string) {
		require.NoError(t, os.Rename(filepath.Join(f.dir, from), filepath.Join(f.dir, to)))
	}
	record := f.write("a")
	move("a", "b")
	assert.ErrorContains(t, f.keyErr("b"), "under another name")
	move(record.Name(), recordName("b", record.Tag))
	assert.ErrorContains(t, f.keyErr("b"), "fails authentication", "a record is bound to its path")
	move(recordName("b", record.Tag), "gone")
	assert.ErrorIs(t, f.keyErr("b"), ErrMissing)
	assert.Equal(t, fault.NoKey, fault.Of(f.keyErr("b")))
	move("b", "left-by-a-commit.avro")
	assert.NoError(t, f.keyErr("left-by-a-commit.avro"))
}

func TestAPlainFileInAWrittenOnesPlaceStillHasItsKey(t *testing.T) {
	f := newFolder(t)
	record := f.write("a")
	f.put("a", []byte("forged, and so it must fail to decrypt"))
	f.assertKey(record)
}

func TestRecordsThatCannotBeUsed(t *testing.T) {
	f := newFolder(t)
	name := f.write("a").Name()
	sound, err := os.ReadFile(filepath.Join(f.dir, name))
	require.NoError(t, err)
	for message, data := range map[string][]byte{
		"fails authentication": bytes.Replace(sound, []byte(`"mode":416`), []byte(`"mode":511`), 1),
		"upgrade it":           bytes.Replace(sound, []byte(`"version":1`), []byte(`"version":2`), 1),
		"malformed":            sound[:len(sound)/2],
		"too large":            make([]byte, maxRecordSize+1),
	} {
		f.put(name, data)
		assert.ErrorContains(t, f.keyErr("a"), message)
		assert.Equal(t, fault.NoKey, fault.Of(f.keyErr("a")), message)
	}
}
