package manifest

import (
	"bytes"
	"io"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/testkit/testlake"
)

func open(t testing.TB, path string) *bytes.Reader {
	return bytes.NewReader(testlake.ReadFile(t, path))
}

func valueOr(number *int64) int64 {
	if number == nil {
		return Absent
	}
	return *number
}

// inherited is what a scan needs to stay the same when a manifest is written again.
type inherited struct {
	Location                          string
	Status                            Status
	Snapshot, Sequence, FileSeq, Rows int64
	FirstRowID                        int64
}

func readInherited(t *testing.T, src io.Reader, m File) (entries []inherited) {
	heir := NewHeir(&m)
	require.NoError(t, Each(src, nil, func(e *Entry) error {
		heir.Inherit(e)
		entries = append(entries, inherited{string(e.Location), e.Status, e.SnapshotID, e.SequenceNumber, e.FileSequenceNumber, e.Records, e.FirstRowID})
		return nil
	}))
	return entries
}

// eachManifest visits the manifests of the plain tables' current snapshots, as we and iceberg-go read them.
func eachManifest(t *testing.T, visit func(ours File, theirs iceberg.ManifestFile, path string)) {
	for _, name := range []string{"plain_v1", "plain", "position_deletes", "plain_v3"} {
		table := testlake.Load(t, name)
		list := table.Stored(table.Live("manifest-list")[0].Location)
		_, ours, err := ReadList(open(t, list))
		require.NoError(t, err)
		theirs, err := iceberg.ReadManifestList(open(t, list))
		require.NoError(t, err)
		require.Len(t, ours, len(theirs))
		for i := range ours {
			visit(ours[i], theirs[i], table.Stored(theirs[i].FilePath()))
		}
	}
}

func TestEntriesAgreeWithIcebergGo(t *testing.T) {
	bounds, partitions := 0, 0
	eachManifest(t, func(ours File, theirs iceberg.ManifestFile, path string) {
		assert.Equal(t, [3]int64{theirs.ExistingRows(), theirs.AddedRows(), theirs.DeletedRows()}, ours.Rows)
		assert.Equal(t, valueOr(theirs.FirstRowID()), ours.FirstRowID)
		require.Len(t, ours.Partitions, len(theirs.Partitions()))
		for i, summary := range theirs.Partitions() {
			assert.Equal(t, Summary{summary.ContainsNull, summary.ContainsNaN, *summary.LowerBound, *summary.UpperBound}, ours.Partitions[i])
		}
		entries, err := iceberg.ReadManifest(theirs, open(t, path), false)
		require.NoError(t, err)
		heir := NewHeir(&ours)
		require.NoError(t, Each(open(t, path), nil, func(e *Entry) error {
			heir.Inherit(e)
			want, file := entries[0], entries[0].DataFile()
			entries = entries[1:]
			assert.Equal(t, []int64{want.SnapshotID(), want.SequenceNum(), file.Count(), valueOr(file.FirstRowID()), valueOr(file.ContentOffset())},
				[]int64{e.SnapshotID, e.SequenceNumber, e.Records, e.FirstRowID, e.ContentOffset})
			for id, want := range file.LowerBoundValues() {
				lower, upper := e.Bounds(id)
				assert.Equal(t, [][]byte{want, file.UpperBoundValues()[id]}, [][]byte{lower, upper})
				bounds++
			}
			for id, want := range file.NullValueCounts() {
				values, nulls, _ := e.Counts(id)
				assert.Equal(t, []int64{file.ValueCounts()[id], want}, []int64{values, nulls})
			}
			for _, field := range e.Partition() {
				if text, ok := file.Partition()[field.ID].(string); ok {
					assert.Equal(t, text, string(field.Value))
					partitions++
				}
			}
			return nil
		}))
		assert.Empty(t, entries)
	})
	assert.Positive(t, bounds)
	assert.Positive(t, partitions)
}

func TestAListSurvivesWriting(t *testing.T) {
	var manifests []File
	eachManifest(t, func(m File, _ iceberg.ManifestFile, path string) {
		manifests = append(manifests, m)
		summary, err := Summarize(open(t, path))
		require.NoError(t, err)
		assert.Equal(t, []any{m.SpecID, m.Files, m.Rows}, []any{summary.SpecID, summary.Files, summary.Rows})
	})
	manifests[0].Partitions = []Summary{{Lower: []byte{}}} // an empty bound is not an absent one
	assert.Positive(t, AssignRowIDs(manifests, 1000))
	var list bytes.Buffer
	require.NoError(t, WriteList(&list, Header("format-version", 3), manifests))
	theirs, err := iceberg.ReadManifestList(bytes.NewReader(list.Bytes()))
	require.NoError(t, err)
	assert.EqualValues(t, 1000, *theirs[0].FirstRowID())
	_, again, err := ReadList(&list)
	require.NoError(t, err)
	assert.Equal(t, manifests, again)

	manifests[0].Rows[Added] = Absent
	assert.ErrorContains(t, WriteList(io.Discard, nil, manifests), "no valid counts")
}

func drop(dst io.Writer, src io.Reader, old File, snapshotID, sequenceNumber int64, picks func(*Entry) bool) (File, error) {
	source, err := NewSource(src, old)
	if err != nil {
		return File{}, err
	}
	w := &Rewriter{SnapshotID: snapshotID, SequenceNumber: sequenceNumber}
	if err := w.Add(source, picks); err != nil {
		return File{}, err
	}
	written, data, err := w.Finish()
	_, _ = dst.Write(data)
	return written, err
}

func TestDropKeepsWhatTheOtherFilesInherit(t *testing.T) {
	eachManifest(t, func(old File, _ iceberg.ManifestFile, path string) {
		if old.FirstRowID == Absent && !old.Deletes {
			old.FirstRowID = 500 // as after an upgrade
		}
		want := slices.DeleteFunc(readInherited(t, open(t, path), old), func(e inherited) bool { return e.Status == Deleted })
		var copied bytes.Buffer
		seen := 0
		written, err := drop(&copied, open(t, path), old, 77, 99, func(*Entry) bool { seen++; return seen == 1 })
		require.NoError(t, err)
		if len(want) == 0 {
			return
		}
		for i := range want {
			want[i].Status = Existing
		}
		want[0].Status, want[0].Snapshot = Deleted, 77
		written.FirstRowID = 1 << 40
		if old.Deletes {
			written.FirstRowID = Absent
		}
		assert.Equal(t, want, readInherited(t, &copied, written))
		assert.Equal(t, [3]int64{int64(len(want) - 1), 0, 1}, written.Files)
		assert.True(t, written.IsComplete())
		if old.Files[Deleted] == 0 && written.Partitions != nil {
			assert.Equal(t, old.Partitions, written.Partitions, "the summaries are Java's: %s", path)
		}

		old.Files[Added]++
		_, err = drop(io.Discard, open(t, path), old, 77, 99, func(*Entry) bool { return false })
		assert.Equal(t, fault.Truncated, fault.Of(err))
	})
}

func TestCopiesGainFieldIDs(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testlake.Dir(), "../odd/no_field_ids/metadata/*.avro"))
	require.NotEmpty(t, paths)
	var check func(*avrofile.Type)
	check = func(avroType *avrofile.Type) {
		if avroType = avroType.NonNull(); avroType.Kind == avrofile.Array {
			assert.True(t, avroType.ItemsID > 0 || avroType.Logical == "map")
			check(avroType.Items)
		}
		for _, field := range avroType.Fields {
			assert.GreaterOrEqual(t, field.ID, 0, field.Name)
			check(field.Type)
		}
	}
	for _, path := range paths {
		var copied bytes.Buffer
		if Copy(&copied, open(t, path), CopyOptions{}, func(*Edit) error { return nil }) != nil {
			require.NoError(t, CopyList(&copied, open(t, path), func([]byte) (string, int64, []byte, error) { return "m", 1, nil, nil }))
		}
		container, err := avrofile.NewReader(&copied)
		require.NoError(t, err)
		check(container.Schema)
	}
}
