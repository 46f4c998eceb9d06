package adopt_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/manifest"
	"icefs/internal/format/puffin"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/envelope"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/adopt"
	"icefs/internal/write/commit/update"
	"icefs/keymeta"
)

// view is where the engine sees the table. Its own files are beneath view/new, and a vector's name ends in @OFFSET.
const view = "/mnt/view"

// An engine edits a table's manifests as it is told to, however wrong that is.
type engine struct {
	*fixture
	table *table.Table
	// manifests are those of the snapshot that it is making.
	manifests []*shownManifest
	parent    *int64
	sequence  int64
	tx        *update.Transaction

	mu        sync.Mutex
	written   map[string][]byte
	twins     map[string]adopt.Twin
	released  []string
	abandoned bool
	// onOpen, if set, is called once, while the commit is being prepared.
	onOpen func()
}

type shownManifest struct {
	manifest.File
	header  []avrofile.Property
	schema  *avrofile.Type
	entries []*shownEntry
	isDirty bool
}

type shownEntry struct {
	// Entry is the table's own, for entries that the engine was shown.
	*manifest.Entry
	in       *shownManifest
	location string
	record   []byte
}

func (f *fixture) engine() *engine { return f.engineAt(f.open().Meta().CurrentSnapshotID) }

func (f *fixture) engineAt(id int64) *engine {
	e := &engine{fixture: f, table: f.open(), parent: &id, tx: new(update.Transaction), written: map[string][]byte{}, twins: map[string]adopt.Twin{}}
	counters, err := update.CountersOf(e.table.Meta())
	require.NoError(f.t, err)
	e.sequence = counters.LastSequenceNumber + 1
	e.tx.Require(update.AssertUUID{UUID: "the-views"}, update.RefUnmoved(e.table.Meta(), update.Main))
	listed, err := e.table.Listed(f.t.Context(), table.Snapshot{Snapshot: *e.table.Meta().ByID(id)})
	require.NoError(f.t, err)
	for _, m := range listed {
		e.manifests = append(e.manifests, e.show(m))
	}
	return e
}

func (e *engine) shown(location []byte) string {
	return view + "/" + e.table.Files().Path(string(location))
}

// show gives a manifest other places and sizes, and no keys.
func (e *engine) show(m entries.Manifest) *shownManifest {
	var plain bytes.Buffer
	var originals []*manifest.Entry
	src, err := e.table.Files().OpenAvro(e.t.Context(), m.Stored)
	require.NoError(e.t, err)
	defer func() { _ = src.Close() }()
	heir := manifest.NewHeir(&m.File)
	require.NoError(e.t, manifest.Copy(&plain, src, manifest.CopyOptions{}, func(edit *manifest.Edit) error {
		heir.Inherit(edit.Entry)
		original, _ := edit.Clone()
		originals = append(originals, original)
		return nil
	}))
	reader, err := avrofile.NewReader(&plain)
	require.NoError(e.t, err)
	shown := &shownManifest{File: m.File, header: reader.Header, schema: reader.Schema}
	shown.Location, shown.KeyMetadata, shown.Length = []byte(e.shown(m.Location)), nil, 1
	require.NoError(e.t, reader.Each(func(d *avrofile.Decoder) error {
		original := originals[len(shown.entries)]
		entry := &shownEntry{Entry: original, in: shown, location: e.shown(original.Location), record: bytes.Clone(d.Raw(reader.Schema))}
		shown.entries = append(shown.entries, entry)
		entry.edit(func(record, file *avrofile.Fields) {
			if original.Status != manifest.Deleted {
				record.SetLong("status", int64(manifest.Existing))
			}
			record.SetLong("sequence_number", original.SequenceNumber)
			record.SetLong("file_sequence_number", original.FileSequenceNumber)
			if original.ContentOffset != manifest.Absent {
				entry.location += fmt.Sprint("@", original.ContentOffset)
				file.SetLong("content_offset", 4)
			}
			if len(original.ReferencedDataFile) > 0 {
				file.SetBytes("referenced_data_file", []byte(e.shown(original.ReferencedDataFile)))
			}
			file.SetBytes("file_path", []byte(entry.location))
			file.SetLong("file_size_in_bytes", 1)
			for _, name := range []string{"key_metadata", "split_offsets", "first_row_id"} {
				file.SetNull(name)
			}
		})
		return nil
	}))
	shown.isDirty = false
	return shown
}

func (s *shownEntry) edit(change func(record, file *avrofile.Fields)) *shownEntry {
	d := avrofile.NewDecoder(s.record)
	record := d.Fields(s.in.schema)
	record.Edit("data_file", func(file *avrofile.Fields) { change(record, file) })
	if d.Err() != nil {
		panic(d.Err())
	}
	s.record, s.in.isDirty = record.Append(nil), true
	return s
}

func (s *shownEntry) set(name string, value int64) *shownEntry {
	return s.edit(func(record, file *avrofile.Fields) {
		if record.Has(name) {
			record.SetLong(name, value)
		} else {
			file.SetLong(name, value)
		}
	})
}

func (s *shownEntry) setText(name, value string) *shownEntry {
	return s.edit(func(_, file *avrofile.Fields) { file.SetBytes(name, []byte(value)) })
}

func (s *shownEntry) markDeleted() { s.set("status", int64(manifest.Deleted)) }

// drop leaves the entry out, as DuckDB does.
func (s *shownEntry) drop() {
	s.in.entries = slices.DeleteFunc(s.in.entries, func(other *shownEntry) bool { return other == s })
	s.in.isDirty = true
}

func isData(s *shownEntry) bool     { return s.Content == manifest.Data }
func isEquality(s *shownEntry) bool { return s.Content == manifest.EqualityDeletes }
func isVector(s *shownEntry) bool   { return s.ContentOffset != manifest.Absent }
func isPositions(s *shownEntry) bool {
	return s.Content == manifest.PositionDeletes && !isVector(s)
}

// live returns at least one entry.
func (e *engine) live(isWanted func(*shownEntry) bool) (found []*shownEntry) {
	for _, m := range e.manifests {
		for _, entry := range m.entries {
			if entry.Status != manifest.Deleted && isWanted(entry) {
				found = append(found, entry)
			}
		}
	}
	require.NotEmpty(e.t, found)
	return found
}

func (e *engine) targetOf(vector *shownEntry) *shownEntry {
	return e.live(func(s *shownEntry) bool { return bytes.Equal(s.Location, vector.ReferencedDataFile) })[0]
}

// add puts a copy of an entry into a new manifest, as a file that the snapshot adds.
func (e *engine) add(like *shownEntry, location string) *shownEntry {
	m := &shownManifest{File: like.in.File, header: like.in.header, schema: like.in.schema}
	entry := &shownEntry{Entry: like.Entry, in: m, location: location, record: like.record}
	m.entries = []*shownEntry{entry}
	e.manifests = append(e.manifests, m)
	return entry.setText("file_path", location).edit(func(record, _ *avrofile.Fields) {
		record.SetLong("status", int64(manifest.Added))
		for _, name := range []string{"snapshot_id", "sequence_number", "file_sequence_number"} {
			record.SetNull(name)
		}
	})
}

// addRows adds a file with the rows of another.
func (e *engine) addRows(like *shownEntry) *shownEntry {
	key, err := keymeta.Parse(like.KeyMetadata)
	require.NoError(e.t, err)
	name := uuid.NewString() + ".parquet"
	key.FileLength = like.Size
	twin := adopt.Twin{Location: e.table.Meta().Location + "/data/" + name, Key: key, Format: "PARQUET", PlainSize: 1, Rows: like.Records, SplitOffsets: []int64{4}}
	stored, err := os.ReadFile(filepath.Join(e.Folder, e.table.Files().Path(string(like.Location))))
	require.NoError(e.t, err)
	require.NoError(e.t, os.WriteFile(filepath.Join(e.Folder, "data", name), stored, 0o600))
	e.twins[name] = twin
	return e.add(like, view+"/new/"+name)
}

// addVector takes its partition from like.
func (e *engine) addVector(like, data *shownEntry, positions ...uint64) *shownEntry {
	bitmap := roaring64.BitmapOf(positions...)
	body, err := bitmap.ToBytes()
	require.NoError(e.t, err)
	body = append([]byte("\xd1\xd3\x39\x64"), body...)
	blob := binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...), crc32.ChecksumIEEE(body))
	entry := e.add(like, e.write(append([]byte(puffin.Magic), blob...))).setText("referenced_data_file", data.location)
	return entry.set("content_size_in_bytes", int64(len(blob))).set("record_count", int64(bitmap.GetCardinality()))
}

func (e *engine) positionsOf(vector *shownEntry) (positions []uint64) {
	file, err := e.table.Files().Lookup(e.t.Context(), e.table.Files().Path(string(vector.Location)))
	require.NoError(e.t, err)
	require.NoError(e.t, e.table.Files().Read(e.t.Context(), file, func(plain *envelope.File) error {
		bitmap, err := puffin.ReadBitmap(plain, puffin.Blob{Offset: vector.ContentOffset, Length: vector.ContentSize})
		if err == nil {
			positions = bitmap.ToArray()
		}
		return err
	}))
	return positions
}

func (e *engine) write(data []byte) (location string) {
	name := uuid.NewString()
	e.written[name] = data
	return view + "/new/" + name
}

func nameOf(location string) string { return strings.TrimPrefix(location, view+"/new/") }

// snapshot writes the manifests that were edited, and a list. Its counts and row ids are all wrong.
func (e *engine) snapshot() *engine {
	id := 1 + rand.Int64N(1<<62)
	var listed []manifest.File
	for _, m := range e.manifests {
		if m.isDirty {
			var data bytes.Buffer
			w, err := avrofile.NewWriter(&data, m.header, avrofile.Deflate)
			require.NoError(e.t, err)
			for _, entry := range m.entries {
				require.NoError(e.t, w.Append(entry.record))
			}
			require.NoError(e.t, w.Flush())
			m.Location, m.Length, m.isDirty = []byte(e.write(data.Bytes())), int64(data.Len()), false
			m.AddedBy, m.SequenceNumber, m.MinSequenceNumber, m.FirstRowID = id, e.sequence, e.sequence, 0
			m.Files, m.Rows = [3]int64{9, 9, 9}, [3]int64{9, 9, 9}
		}
		listed = append(listed, m.File)
	}
	var list bytes.Buffer
	require.NoError(e.t, manifest.WriteList(&list, manifest.Header("format-version", 3), listed))
	summary := new(tablemeta.Object)
	for name, value := range map[string]string{"operation": "overwrite", "total-records": "1", "added-files-size": "1", "app": "test", "folder": "file:" + view + "/data"} {
		summary.Set(name, value)
	}
	e.tx.Add(update.AddSnapshot{Snapshot: update.Snapshot{
		ID: id, ParentID: e.parent, SequenceNumber: e.sequence, TimestampMS: time.Now().UnixMilli(), Summary: summary,
		ManifestList: e.write(list.Bytes()), SchemaID: new(e.table.Meta().CurrentSchemaID), FirstRowID: new(int64(0)), AddedRows: new(int64(1)),
	}})
	e.parent = &id
	e.sequence++
	return e
}

func (e *engine) onto(branch string) *engine {
	e.tx.Add(update.SetRef{Name: branch, Type: update.Branch, SnapshotID: *e.parent})
	return e
}

func (e *engine) commit() error { return e.snapshot().onto(update.Main).send() }

func (e *engine) send(updates ...update.Update) error {
	e.tx.Add(updates...)
	_, err := adopt.Commit(e.t.Context(), e.table, adopt.Engine{UUID: "the-views", Location: view, Resolve: resolve, Files: e}, e.tx)
	return err
}

func resolve(location string) (origin adopt.Origin, _ error) {
	path, isInside := strings.CutPrefix(location, view+"/")
	if !isInside {
		return origin, errors.New("it is elsewhere")
	}
	path, origin.IsWritten = strings.CutPrefix(path, "new/")
	path, offset, _ := strings.Cut(path, "@")
	origin.Path = path
	origin.Offset, _ = strconv.ParseInt(offset, 10, 64)
	return origin, nil
}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }

func (e *engine) Open(_ context.Context, path string) (adopt.File, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if hook := e.onOpen; hook != nil {
		e.onOpen = nil
		hook()
	}
	data, found := e.written[path]
	if !found {
		return nil, fs.ErrNotExist
	}
	return memoryFile{bytes.NewReader(data)}, nil
}

func (e *engine) Twin(_ context.Context, path string) (adopt.Twin, error) {
	twin, found := e.twins[path]
	if !found {
		return twin, fs.ErrNotExist
	}
	return twin, nil
}

func (e *engine) Release(_ context.Context, paths []string) { e.released = paths }

func (e *engine) Abandon(context.Context) { e.abandoned = true }
