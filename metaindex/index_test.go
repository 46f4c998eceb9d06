package metaindex

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"icefs/internal/base/fault"
	"icefs/internal/testkit/testlake"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A source records what is opened. before can delay or fail each opening.
type source struct {
	files  map[string][]byte
	before func(context.Context, File) error

	mu     sync.Mutex
	opened []string
}

func (s *source) Path(location string) string { return location }

func (s *source) OpenAvro(ctx context.Context, file File) (io.ReadCloser, error) {
	s.mu.Lock()
	s.opened = append(s.opened, file.Path)
	s.mu.Unlock()
	if s.before != nil {
		if err := s.before(ctx, file); err != nil {
			return nil, err
		}
	}
	if s.files[file.Path] == nil {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(s.files[file.Path])), nil
}

// start indexes the given lists, of which "expired" is not needed.
func (s *source) start(t *testing.T, lists ...string) *Index {
	config := Config{Source: s, Encrypted: true, Workers: 4}
	for _, location := range lists {
		config.Roots = append(config.Roots, File{Location: location, Kind: ManifestList, Needed: location != "expired"})
	}
	x := New(config)
	t.Cleanup(x.Close)
	return x
}

func (s *source) index(t *testing.T, lists ...string) *Index {
	x := s.start(t, lists...)
	require.NoError(t, x.Wait(t.Context()))
	return x
}

func lookup(t *testing.T, x *Index, path string) File {
	t.Helper()
	file, found, err := x.Lookup(t.Context(), path)
	require.NoError(t, err)
	require.True(t, found, path)
	return file
}

func paths(files []File) (result []string) {
	for _, file := range files {
		result = append(result, file.Path)
	}
	return result
}

func twoSnapshots() *source {
	return &source{files: map[string][]byte{
		"current": list(row{path: "m1"}),
		"old":     list(row{path: "m1"}, row{path: "m2"}),
		"m1":      manifestOf(row{path: "d/a", key: "ka"}, row{path: "d/b", size: 1}, row{path: "d/gone", key: "kg", status: 2}),
		"m2":      manifestOf(row{path: "d/b", key: "kb", size: 9, format: "PARQUET"}, row{path: "d/a"}, row{path: "d/c", key: "kc"}),
	}}
}

func TestIndexesWhatJavaRead(t *testing.T) {
	for _, name := range []string{"plain_v1", "plain", "plain_v3"} {
		table, src := testlake.Load(t, name), &source{files: map[string][]byte{}}
		var lists []string
		for _, file := range table.Files {
			if file.Kind == "manifest-list" {
				lists = append(lists, file.Location)
			}
			src.files[file.Location] = testlake.ReadFile(t, table.Stored(file.Location))
		}
		x := src.index(t, lists...)
		for _, want := range table.Files {
			if want.Kind != "statistics" {
				got := lookup(t, x, want.Location)
				assert.Equal(t, []any{want.Kind, want.RecordedSize, want.Format == "parquet", true, nil},
					[]any{got.Kind.String(), got.Size, got.IsParquet, got.Needed, got.Err}, want.Location)
			}
		}
	}
}

func TestReadsCurrentFirstAndEachManifestOnce(t *testing.T) {
	src := twoSnapshots()
	x := src.index(t, "current", "old", "current")
	assert.Equal(t, []string{"current", "m1", "old", "m2"}, src.opened)
	assert.Equal(t, Progress{Complete: true, Files: 8, Bytes: 9, Found: 4, Read: 4}, x.Progress())
	assert.Equal(t, []string{"d/a", "d/b", "d/c", "d/gone"}, paths(slices.Collect(x.Files("d/"))))
	parent, live, deleted, err := x.Entries(t.Context(), "m1")
	require.NoError(t, err)
	assert.True(t, parent.HoldsKeys)
	assert.Equal(t, [][]string{{"d/a", "d/b"}, {"d/gone"}}, [][]string{paths(live), paths(deleted)})
}

func TestAKeyOutranksNoKey(t *testing.T) {
	x := twoSnapshots().index(t, "current", "old")
	assert.Equal(t, "ka", lookup(t, x, "d/a").KeyMetadata)
	assert.Equal(t, File{Path: "d/b", Location: "d/b", Kind: Data, Size: 9, Format: Parquet, IsParquet: true, KeyMetadata: "kb", Needed: true, Parent: "m2"}, lookup(t, x, "d/b"))
}

func TestAManifestIsReadAgainWhenItsKeyTurnsUp(t *testing.T) {
	src := twoSnapshots()
	src.files["old"] = list(row{path: "m1", key: "km"})
	src.before = func(_ context.Context, file File) error {
		if file.Kind == Manifest && !file.HasKey() {
			return fault.New(fault.NoKey, "no key")
		}
		return nil
	}
	x := src.index(t, "current", "old")
	assert.Equal(t, "ka", lookup(t, x, "d/a").KeyMetadata)
	assert.Zero(t, x.Progress().Failed)
}

func TestADamagedListThatNamesItselfEnds(t *testing.T) {
	src := &source{files: map[string][]byte{"current": list(row{path: "current", key: "k"}, row{})}}
	src.before = func(context.Context, File) error {
		if len(src.opened) > 10 {
			return errors.New("endless")
		}
		return nil
	}
	src.index(t, "current")
	assert.Len(t, src.opened, 2, "once without its key, and once with it")
}

func TestTheEarlierEntryWinsWhicheverIsReadFirst(t *testing.T) {
	for _, slow := range []string{"m1", "m2"} {
		synctest.Test(t, func(t *testing.T) {
			gate := make(chan struct{})
			src := &source{files: map[string][]byte{
				"current": list(row{path: "m1"}, row{path: "m2"}),
				"m1":      manifestOf(row{path: "a", key: "first"}),
				"m2":      manifestOf(row{path: "a", key: "second"}),
			}, before: func(_ context.Context, file File) error {
				if file.Path == slow {
					<-gate
				}
				return nil
			}}
			x := src.start(t, "current")
			synctest.Wait()
			assert.Len(t, src.opened, 3, "the manifests are read in parallel")
			close(gate)
			assert.Equal(t, "first", lookup(t, x, "a").KeyMetadata)
		})
	}
}

func TestLookupWaitsUntilTheAnswerIsFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, gate := twoSnapshots(), make(chan struct{})
		src.before = func(_ context.Context, file File) error {
			if file.Path == "old" {
				<-gate
			}
			return nil
		}
		x := src.start(t, "current", "old")
		assert.Equal(t, "ka", lookup(t, x, "d/a").KeyMetadata)
		for _, path := range []string{"d/b", "d/c", "absent"} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			_, _, err := x.Lookup(ctx, path)
			cancel()
			assert.ErrorIs(t, err, context.DeadlineExceeded, path)
		}
		assert.False(t, x.Progress().Complete)
		close(gate)
		assert.Equal(t, "kb", lookup(t, x, "d/b").KeyMetadata)
		_, found, err := x.Lookup(t.Context(), "absent")
		assert.NoError(t, err)
		assert.False(t, found)
	})
}

func TestCloseEndsAReadThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := twoSnapshots()
		src.before = func(ctx context.Context, _ File) error { <-ctx.Done(); return ctx.Err() }
		x := src.start(t, "current", "old")
		synctest.Wait()
		x.Close()
		require.NoError(t, x.Retry(t.Context()))
		assert.Equal(t, []string{"current"}, src.opened)
	})
}

func TestADamagedManifestCostsOnlyItsFiles(t *testing.T) {
	src := twoSnapshots()
	src.files["m1"] = src.files["m1"][:len(src.files["m1"])-20]
	x := src.index(t, "current", "old")
	assert.Equal(t, []string{"d/a", "d/b", "d/c"}, paths(slices.Collect(x.Files("d/"))))
	assert.Equal(t, []string{"m1"}, paths(slices.Collect(x.Failures())))
	require.NoError(t, x.Retry(t.Context()))
	assert.Len(t, src.opened, 4, "damage is left alone for a while")
}

func TestRetry(t *testing.T) {
	for _, failure := range []error{errors.New("throttled"), fs.ErrNotExist} {
		synctest.Test(t, func(t *testing.T) {
			src := twoSnapshots()
			src.before = func(_ context.Context, file File) error {
				if file.Path == "old" {
					time.Sleep(time.Second)
					return failure
				}
				return nil
			}
			x := src.index(t, "current", "old")
			for range 3 {
				require.NoError(t, x.Retry(t.Context()))
			}
			assert.Equal(t, []string{"current", "m1", "old", "old"}, src.opened, "tries are spaced")
			assert.ErrorIs(t, lookup(t, x, "old").Err, failure)

			src.before = nil
			time.Sleep(time.Minute)
			require.NoError(t, x.Retry(t.Context()))
			assert.True(t, lookup(t, x, "d/c").Needed)
			assert.Equal(t, Progress{Complete: true, Files: 8, Bytes: 9, Found: 4, Read: 4}, x.Progress())
		})
	}
}

func TestNeeded(t *testing.T) {
	for _, lists := range [][]string{{"current", "expired"}, {"expired", "current"}} {
		src := twoSnapshots()
		src.files["expired"] = src.files["old"]
		needed := slices.DeleteFunc(slices.Collect(src.index(t, lists...).Files("")), func(f File) bool { return !f.Needed })
		assert.Equal(t, []string{"current", "d/a", "d/b", "m1"}, paths(needed), lists)
	}
}
