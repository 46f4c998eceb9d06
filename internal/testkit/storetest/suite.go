package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
)

const (
	// start is how much of a file an object store fetches when it opens it.
	start = 64 << 10
	// large is one byte more than an object store uploads in a single request.
	large = 8<<20 + 1
)

// A Folder is a store with the calls that tests make most.
type Folder struct {
	store.Store
	T *testing.T
}

// Noise returns random bytes.
func Noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	return data
}

// Put stores random bytes, in place of any that are there.
func (f Folder) Put(name string, size int) []byte {
	f.T.Helper()
	data := Noise(size)
	require.NoError(f.T, store.WriteFile(f.T.Context(), f, name, store.CreateOptions{Replace: true}, data))
	return data
}

// Write creates a file that must not exist.
func (f Folder) Write(name string, data []byte) error {
	return store.WriteFile(f.T.Context(), f, name, store.CreateOptions{}, data)
}

// Read returns a whole file.
func (f Folder) Read(name string) ([]byte, error) {
	data, _, err := store.ReadFile(f.T.Context(), f, name, 1<<30)
	return data, err
}

// AssertHolds checks a file's content.
func (f Folder) AssertHolds(name string, want []byte) {
	f.T.Helper()
	got, err := f.Read(name)
	require.NoError(f.T, err)
	assert.True(f.T, bytes.Equal(want, got), "%s has other bytes: %d, and %d were written", name, len(got), len(want))
}

// MustOpen opens a file until the test ends.
func (f Folder) MustOpen(name string) store.Object {
	f.T.Helper()
	object, err := f.Open(f.T.Context(), name)
	require.NoError(f.T, err)
	f.T.Cleanup(func() { _ = object.Close() })
	return object
}

// MustStat describes what must exist.
func (f Folder) MustStat(name string) store.Info {
	f.T.Helper()
	info, err := f.Stat(f.T.Context(), name)
	require.NoError(f.T, err)
	return info
}

// StatError returns only the error of a Stat.
func (f Folder) StatError(name string) error {
	_, err := f.Stat(f.T.Context(), name)
	return err
}

// Names lists a folder, with a slash after each folder in it.
func (f Folder) Names(dir string) (names []string) {
	f.T.Helper()
	infos, err := f.List(f.T.Context(), dir)
	require.NoError(f.T, err)
	for _, info := range infos {
		if info.IsDir {
			info.Name += "/"
		}
		names = append(names, info.Name)
	}
	return names
}

// Run checks all that the Store interface promises. open returns a new, empty folder each time.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	for name, test := range map[string]func(*testing.T, Folder){
		"names are literal":                 testNames,
		"files of every size":               testSizes,
		"what is absent":                    testAbsence,
		"folders":                           testFolders,
		"versions are never mixed":          testVersions,
		"a file appears whole or not":       testWholeWrites,
		"one of many writers wins":          testExclusiveWrites,
		"reads end with their context":      testContexts,
		"reads run in parallel":             testParallelReads,
		"nothing leads out of a store":      testClimbing,
		"only the version named is removed": testRemoveVersion,
	} {
		t.Run(name, func(t *testing.T) { test(t, Folder{open(t), t}) })
	}
}

func testNames(t *testing.T, f Folder) {
	for _, name := range []string{"a b", "a+b", "a%2Fb", "a%20b", "a#b?c", "é世界", "x=1&y=<2>", "%"} {
		dir := "odd/" + name
		path := dir + "/" + name + ".avro"
		data := f.Put(path, 100)
		described := f.MustStat(path)
		assert.Equal(t, described, f.MustOpen(path).Info())
		assert.True(t, f.MustStat(dir).IsDir)
		listed, err := f.List(t.Context(), dir)
		require.NoError(t, err)
		assert.Equal(t, []store.Info{described}, listed)
		assert.Contains(t, f.Names("odd"), name+"/")
		assert.Equal(t, f.URI("")+"/"+path, f.URI(path))
		f.AssertHolds(path, data)
	}
}

func testSizes(t *testing.T, f Folder) {
	for _, size := range []int{0, 1, start, start + 1, 3 * start} {
		f.AssertHolds("sized.bin", f.Put("sized.bin", size))
		assert.EqualValues(t, size, f.MustStat("sized.bin").Size)
	}
	data := f.Put("sized.bin", start+3)
	object := f.MustOpen("sized.bin")
	require.NoError(t, iotest.TestReader(io.NewSectionReader(object, 0, int64(len(data))), data))
	n, err := object.ReadAt(make([]byte, 10), start)
	assert.Equal(t, []any{3, io.EOF}, []any{n, err})
}

func testAbsence(t *testing.T, f Folder) {
	f.Put("file.bin", 1)
	for _, name := range []string{"absent", "absent/deeper", "file.bin/beneath"} {
		_, readErr := f.Read(name)
		_, listErr := f.List(t.Context(), name)
		for _, err := range []error{f.StatError(name), readErr, listErr} {
			assert.ErrorIs(t, err, fs.ErrNotExist, name)
			assert.ErrorContains(t, err, f.URI(name))
		}
	}
}

func testFolders(t *testing.T, f Folder) {
	for _, name := range []string{"b", "a.x", "a/inner", "a-x", "B"} {
		f.Put(name, 1)
	}
	require.NoError(t, store.MakeDir(t.Context(), f.Store, "empty"))
	assert.Equal(t, []string{"B", "a/", "a-x", "a.x", "b", "empty/"}, f.Names(""))
	assert.Empty(t, f.Names("empty"))
	assert.True(t, f.MustStat("").IsDir)
	assert.True(t, f.MustStat("empty").IsDir)
	require.NoError(t, store.Delete(t.Context(), f, "empty", true))
	require.NoError(t, store.Delete(t.Context(), f, "b", false))
	assert.ErrorIs(t, f.StatError("empty"), fs.ErrNotExist)
	assert.ErrorIs(t, f.StatError("b"), fs.ErrNotExist)
}

func testVersions(t *testing.T, f Folder) {
	for _, change := range []func(){
		func() { f.Put("changing.bin", 2*start) },
		func() { f.Put("changing.bin", 10) },
		func() { require.NoError(t, f.Remove(t.Context(), "changing.bin")) },
	} {
		data := f.Put("changing.bin", 2*start)
		object, got := f.MustOpen("changing.bin"), make([]byte, 10)
		change()
		if _, err := object.ReadAt(got, start); err == nil {
			assert.Equal(t, data[start:start+10], got)
		} else {
			assert.ErrorContains(t, err, "replaced or deleted")
			assert.NotErrorIs(t, err, fs.ErrNotExist)
		}
		now, _ := f.Stat(t.Context(), "changing.bin")
		assert.NotEqual(t, object.Info().Version, now.Version)
	}
}

func testWholeWrites(t *testing.T, f Folder) {
	for _, size := range []int{0, 100, large} {
		data := Noise(size)
		for _, commit := range []bool{false, true} {
			w, err := f.Create(t.Context(), "new.bin", store.CreateOptions{})
			require.NoError(t, err)
			_, err = w.Write(data)
			require.NoError(t, err)
			assert.ErrorIs(t, f.StatError("new.bin"), fs.ErrNotExist)
			if commit {
				require.NoError(t, w.Commit())
			}
			w.Abort()
		}
		err := f.Write("new.bin", Noise(size))
		assert.ErrorIs(t, err, fs.ErrExist)
		assert.ErrorAs(t, err, new(*store.WriteError))
		f.AssertHolds("new.bin", data)
		assert.Equal(t, []string{"new.bin"}, f.Names(""))
		require.NoError(t, f.Remove(t.Context(), "new.bin"))
	}
}

func testExclusiveWrites(t *testing.T, f Folder) {
	if f.Capabilities().Overwrites {
		t.Skip("the store does not promise it")
	}
	var winners atomic.Int32
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			data := Noise(100)
			if err := f.Write("v2.json", data); err != nil {
				assert.ErrorIs(t, err, fs.ErrExist)
				return
			}
			winners.Add(1)
			got, err := f.Read("v2.json")
			assert.NoError(t, err)
			assert.Equal(t, data, got)
		})
	}
	writers.Wait()
	assert.EqualValues(t, 1, winners.Load())
}

func testContexts(t *testing.T, f Folder) {
	f.Put("f.bin", 2*start)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	bound, err := f.Open(ctx, "f.bin")
	require.NoError(t, err)
	defer func() { _ = bound.Close() }()
	detached, err := f.Open(ctx, "f.bin")
	require.NoError(t, err)
	detached.Detach()
	cancel()
	read := func(object store.Object) error {
		_, err := object.ReadAt(make([]byte, 10), start)
		return err
	}
	assert.ErrorIs(t, read(bound), context.Canceled)
	assert.NoError(t, read(detached))
	require.NoError(t, detached.Close())
	assert.ErrorIs(t, read(detached), fs.ErrClosed)
}

func testParallelReads(t *testing.T, f Folder) {
	data := f.Put("f.bin", 8*start)
	object := f.MustOpen("f.bin")
	var readers sync.WaitGroup
	for off := 1; off+start < len(data); off += start / 2 {
		readers.Go(func() {
			got := make([]byte, start)
			_, err := object.ReadAt(got, int64(off))
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(data[off:off+start], got), off)
		})
	}
	readers.Wait()
}

func testClimbing(t *testing.T, f Folder) {
	f.Put("a/f.bin", 1)
	_, own := store.Split(f.URI(""))
	for _, name := range []string{"../" + own + "/a/f.bin", "a/../../" + own + "/a/f.bin", strings.Repeat("x", 9000)} {
		_, err := f.Read(name)
		assert.Error(t, err)
		assert.Error(t, f.StatError(name))
		assert.Error(t, f.Write(name+"2", nil))
	}
}

func testRemoveVersion(t *testing.T, f Folder) {
	if !f.Capabilities().Flat {
		t.Skip("only a store that cannot rename needs it")
	}
	f.Put("f.bin", 1)
	old := f.MustStat("f.bin").Version
	data := f.Put("f.bin", 2)
	require.NoError(t, store.RemoveVersion(t.Context(), f.Store, "f.bin", old))
	f.AssertHolds("f.bin", data)
	require.NoError(t, store.RemoveVersion(t.Context(), f.Store, "f.bin", f.MustStat("f.bin").Version))
	assert.ErrorIs(t, f.StatError("f.bin"), fs.ErrNotExist)
}
