package manifest

import (
	"bytes"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/testkit/testlake"
)

// uncompressed lets a mutation reach one field of an entry.
func uncompressed(t testing.TB, path string) []byte {
	reader, err := avrofile.NewReader(open(t, path))
	require.NoError(t, err)
	var data bytes.Buffer
	writer, err := avrofile.NewWriter(&data, reader.Header, avrofile.Uncompressed)
	require.NoError(t, err)
	require.NoError(t, reader.Each(func(d *avrofile.Decoder) error { return writer.Append(d.Raw(reader.Schema)) }))
	require.NoError(t, writer.Flush())
	return data.Bytes()
}

// Bad bytes are damage, not a failure to retry. A copy that was made can be read, and has its files where they were put.
func FuzzManifest(f *testing.F) {
	for _, name := range []string{"plain_v1", "plain_v3"} {
		table := testlake.Load(f, name)
		for _, kind := range []string{"manifest-list", "manifest"} {
			f.Add(uncompressed(f, table.Stored(table.Live(kind)[0].Location)))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		succeeded := func(err error) bool {
			require.False(t, fault.Transient(err), err)
			return err == nil
		}
		_, _, err := ReadList(bytes.NewReader(data))
		succeeded(err)
		var list bytes.Buffer
		if succeeded(CopyList(&list, bytes.NewReader(data), func([]byte) (string, int64, []byte, error) { return "moved", 1, nil, nil })) {
			_, manifests, _ := ReadList(&list)
			for _, m := range manifests {
				require.Equal(t, "moved", string(m.Location)+string(m.KeyMetadata))
			}
		}
		succeeded(Copy(io.Discard, bytes.NewReader(data), CopyOptions{Keys: true, ZeroSequence: true}, func(e *Edit) error {
			e.EqualityIDs()
			e.Counts(1)
			e.DataFile(func(int) bool { return true })
			e.SetPathBounds("a", "")
			return nil
		}))
		succeeded(CopyWithRowIDs(io.Discard, bytes.NewReader(data), 7, func(*Edit) error { return nil }))

		var placed, found []string
		listed, copied, err := Relist(bytes.NewReader(data), File{SequenceNumber: 1}, func(e *Entry) (*Place, error) {
			place := e.Place()
			place.Location, place.KeyMetadata = "moved", []byte{1, byte(len(placed))}
			placed = append(placed, place.Location+string(place.KeyMetadata))
			return &place, nil
		})
		if !succeeded(err) {
			return
		}
		require.NoError(t, Each(bytes.NewReader(copied), nil, func(e *Entry) error {
			found = append(found, string(e.Location)+string(e.KeyMetadata))
			return nil
		}))
		require.Equal(t, placed, found)
		count, _ := listed.Entries()
		require.EqualValues(t, len(found), count)

		source, err := NewSource(bytes.NewReader(copied), listed)
		rewriter := Rewriter{SnapshotID: 2, SequenceNumber: 2}
		if !succeeded(err) || !succeeded(rewriter.Add(source, func(*Entry) bool { return false })) {
			return
		}
		carried, copied, err := rewriter.Finish()
		require.NoError(t, err)
		if summarized, err := Summarize(bytes.NewReader(copied)); succeeded(err) {
			require.Equal(t, carried.Files, summarized.Files)
		}
	})
}

// A copy that was fitted to a length has that length and every file, however little room there is.
func FuzzFit(f *testing.F) {
	table := testlake.Load(f, "plain_v3")
	for _, room := range []int16{-2500, -100, 0, 20, 20000} {
		f.Add(uncompressed(f, table.Stored(table.Live("manifest")[0].Location)), room)
	}
	filesOf := func(data []byte) (files []string, err error) {
		err = Each(bytes.NewReader(data), nil, func(e *Entry) error {
			files = append(files, fmt.Sprint(e.Status, e.Content, e.Records, e.Size, string(e.Location)))
			return nil
		})
		return files, err
	}
	f.Fuzz(func(t *testing.T, data []byte, room int16) {
		var copied bytes.Buffer
		if Copy(&copied, bytes.NewReader(data), CopyOptions{}, func(*Edit) error { return nil }) != nil {
			return
		}
		want, err := filesOf(copied.Bytes())
		if err != nil {
			return
		}
		length := copied.Len() + int(room)
		fitted, err := Fit(copied.Bytes(), int64(length))
		if err != nil {
			require.False(t, fault.Transient(err), err)
			require.Less(t, room, int16(100), err)
			return
		}
		require.Len(t, fitted, length)
		got, err := filesOf(fitted)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
