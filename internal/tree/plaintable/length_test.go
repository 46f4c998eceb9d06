package plaintable

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/cache"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testtable"
	"icefs/internal/write/rewrite"
	"icefs/keymeta"
	"icefs/metaindex"
)

func openKeyed(t *testing.T, tb *testlake.Table) *table.Table {
	source, err := testtable.Open(t, testtable.Options(t, tb))
	require.NoError(t, err)
	return source
}

// listed makes the current snapshot's list, and returns the lengths that it states, by name.
func listed(t *testing.T, plain *Table, tb *testlake.Table) map[string]int64 {
	list, err := plain.File(t.Context(), tb.Path(tb.Live("manifest-list")[0].Location))
	require.NoError(t, err)
	data, err := read(t, list)
	require.NoError(t, err)
	lengths := map[string]int64{}
	require.NoError(t, manifest.EachInList(bytes.NewReader(data), nil, func(m *manifest.File) error {
		_, name, _ := strings.Cut(string(m.Location), Dir+"/")
		lengths[name] = m.Length
		return nil
	}))
	return lengths
}

func TestAHostThatNeverMadeTheListHasTheSameManifests(t *testing.T) {
	for _, name := range []string{"parquet_rich", "deletes", "v4", "position_deletes", "plain"} {
		for _, mountpoint := range []string{"/mnt", strings.Repeat("/x", maxRoot/2), strings.Repeat("/x", 2000)} {
			tb := testlake.Load(t, name)
			one, other := New(openKeyed(t, tb), mountpoint, cache.New(1<<20)), New(openKeyed(t, tb), mountpoint, cache.New(1<<20))
			lengths := listed(t, one, tb)
			require.NotEmpty(t, lengths)
			for name, length := range lengths {
				here, err := one.File(t.Context(), name)
				require.NoError(t, err)
				there, err := other.File(t.Context(), name)
				require.NoError(t, err)
				assert.Equal(t, []any{length, here.Digest}, []any{there.Size, there.Digest}, name)
			}
			assert.Equal(t, lengths, listed(t, other, tb))
		}
	}
}

func TestAListReadsNoManifestAndADamagedOneFailsAlone(t *testing.T) {
	tb := testlake.Copy(t, "parquet_rich")
	manifests := tb.Live("manifest")
	require.Greater(t, len(manifests), 1)
	testlake.Flip(t, tb.Stored(manifests[0].Location), 100)
	plain := New(openKeyed(t, tb), "/mnt", cache.New(1<<20))
	assert.Len(t, listed(t, plain, tb), len(manifests))
	assert.Equal(t, 1, plain.source.Files().Index().Progress().Read)
	_, err := plain.File(t.Context(), tb.Path(manifests[len(manifests)-1].Location))
	require.NoError(t, err)
	assert.Equal(t, 2, plain.source.Files().Index().Progress().Read)
	_, err = plain.File(t.Context(), tb.Path(manifests[0].Location))
	assert.ErrorContains(t, err, tb.Path(manifests[0].Location))
}

func TestWhatCannotBeBoundedHasNoStatedLength(t *testing.T) {
	keyOf := func(length int64) string {
		key := keymeta.Metadata{Key: make([]byte, 16), FileLength: length}
		return string(key.Marshal())
	}
	sound := metaindex.File{Kind: metaindex.Manifest, KeyMetadata: keyOf(8000), Size: 1, Records: 10, HasRecords: true}
	assert.EqualValues(t, 12000+headerRoom, statedLength(sound, "/mnt"))
	assert.Zero(t, statedLength(sound, strings.Repeat("/x", maxRoot)))
	for name, change := range map[string]func(*metaindex.File){
		"Parquet":             func(f *metaindex.File) { f.IsParquet = true },
		"deletes":             func(f *metaindex.File) { f.HoldsDeletes = true },
		"no key":              func(f *metaindex.File) { f.KeyMetadata = "" },
		"no length":           func(f *metaindex.File) { f.KeyMetadata = keyOf(0) },
		"too long to pad":     func(f *metaindex.File) { f.KeyMetadata = keyOf(12 << 20) },
		"a length that wraps": func(f *metaindex.File) { f.KeyMetadata = keyOf(1<<63 - 1) },
		"no count":            func(f *metaindex.File) { f.HasRecords = false },
		"tiny entries":        func(f *metaindex.File) { f.Records = 1000 },
	} {
		file := sound
		change(&file)
		assert.Zero(t, statedLength(file, "/mnt"), name)
	}
}

func TestOnlyAnEngineThatReadsOnIsReadAheadOf(t *testing.T) {
	// walk counts the manifests that were not begun before they were asked for, and those begun in vain.
	walk := func(asks ...int) (waited, wasted int) {
		manifests := make([]unmade, 300)
		for i := range manifests {
			manifests[i] = unmade{ViewFile: rewrite.ViewFile{File: metaindex.File{Records: int64(i)}}, name: fmt.Sprint(i)}
		}
		var a ahead
		a.follow(manifests)
		var begun []int
		for _, i := range asks {
			if at := slices.Index(begun, i); at >= 0 {
				begun = slices.Delete(begun, at, at+1)
			} else {
				waited++
			}
			for _, next := range append(a.ask(fmt.Sprint(i)), a.ask(fmt.Sprint(i))...) { // a stat, and an open
				begun = append(begun, int(next.Records))
			}
		}
		return waited, len(begun)
	}
	_, wasted := walk(7, 8, 100, 200)
	assert.Zero(t, wasted)
	all := make([]int, 300)
	for i := range all {
		all[i] = i
	}
	waited, wasted := walk(all...)
	assert.Equal(t, []int{3, 0}, []int{waited, wasted})
}
