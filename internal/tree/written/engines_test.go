package written

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	arrowparquet "github.com/apache/arrow-go/v18/parquet"
	arrowfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/cache"
	"icefs/internal/base/vfs"
	"icefs/internal/format/manifest"
	"icefs/internal/store"
	"icefs/internal/store/stores"
	"icefs/internal/table"
	"icefs/internal/table/keyrecord"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
	"icefs/internal/write/adopt"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/datafile"
	"icefs/internal/write/uncommitted"
	"icefs/kms"
	"icefs/metaindex"
)

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

// A site is an empty table that takes commits, and that several hosts can mount.
type site struct {
	*testing.T
	options table.Options
	// proxy is nil on a disk.
	proxy *testserver.Proxy
}

func newSite(t *testing.T, inS3 bool) *site {
	t.Helper()
	tb := testlake.Copy(t, "empty")
	require.NoError(t, os.Rename(tb.Metadata, filepath.Join(tb.Folder, "metadata/v1.metadata.json")))
	require.NoError(t, os.Remove(filepath.Join(tb.Folder, "expected.json")))
	keys, err := kms.OpenKeyFile(tb.KeyFile)
	require.NoError(t, err)
	s := &site{T: t, options: table.Options{Name: tb.Folder, KMS: keys, Dialer: &store.Dialer{}}}
	if inS3 {
		server := testserver.FakeS3(t, "lake")
		server.Upload(t, tb.Folder, tb.Expected.Location)
		s.proxy = testserver.NewProxy(t, server.URL)
		s.options.Name, s.options.Dialer = tb.Expected.Location, stores.NewDialer(testserver.S3Properties(s.proxy.URL))
	}
	t.Cleanup(func() { _ = s.options.Dialer.Close() })
	return s
}

func inEachStore(t *testing.T, test func(*site)) {
	t.Parallel()
	for name, inS3 := range map[string]bool{"disk": false, "s3": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSite(t, inS3))
		})
	}
}

func (s *site) latest() *table.Table {
	s.options.Dialer.ForgetListings()
	t, err := table.Open(s.Context(), s.options)
	require.NoError(s, err)
	s.Cleanup(t.Close)
	return t
}

func (s *site) mount() *Engines { return s.mountOf(s.latest()) }

func (s *site) mountOf(t *table.Table) *Engines {
	d := New(t, cache.New(32<<20))
	require.NoError(s, d.EnableWriting(s.Context(), testlake.MasterKeyID))
	s.Cleanup(func() { assert.NoError(s, d.Close(true)) })
	d.engines.stopCleaning()
	d.engines.background.Wait()
	return d.Engines()
}

func (s *site) begin(e *Engines, path string, data []byte) vfs.Writable {
	h, err := e.Create(s.Context(), path, 0o644, false)
	require.NoError(s, err)
	require.NoError(s, h.WriteAt(s.Context(), data, 0))
	return h
}

func (s *site) write(e *Engines, path string, data []byte) {
	h := s.begin(e, path, data)
	defer h.Close()
	require.NoError(s, h.Flush(s.Context(), vfs.Closing{Last: true}))
}

func (s *site) read(e *Engines, path string) []byte {
	h, err := e.Open(s.Context(), path)
	require.NoError(s, err)
	defer h.Close()
	data := make([]byte, h.Node().Size+1)
	n, err := h.ReadAt(s.Context(), data, 0)
	require.Equal(s, io.EOF, err)
	return data[:n]
}

// stored returns the names of the files beneath a folder of the table.
func (s *site) stored(dir string) (names []string) {
	s.options.Dialer.ForgetListings()
	folder, err := s.options.Dialer.Open(s.Context(), s.options.Name)
	require.NoError(s, err)
	infos, err := folder.List(s.Context(), dir)
	require.NoError(s, store.IgnoreGone(err))
	for _, info := range infos {
		if name := path.Join(dir, info.Name); info.IsDir {
			names = append(names, s.stored(name)...)
		} else {
			names = append(names, name)
		}
	}
	return names
}

func (s *site) twin(b *Batch, path string) adopt.Twin {
	twin, err := b.Twin(s.Context(), path)
	require.NoError(s, err)
	return twin
}

func (s *site) assertRefused(b *Batch, path, reason string) {
	s.Helper()
	_, err := b.Twin(s.Context(), path)
	assert.ErrorIs(s, err, update.ErrInvalid, path)
	assert.ErrorContains(s, err, reason, path)
}

func (s *site) plaintext(twin adopt.Twin) []byte {
	files := s.latest().Files()
	opened, err := files.OpenFile(s.Context(), metaindex.File{Path: files.Path(twin.Location), Location: twin.Location, KeyMetadata: string(twin.Key.Marshal())})
	require.NoError(s, err)
	defer func() { _ = opened.Close() }()
	assert.Equal(s, twin.Key.FileLength, opened.Stored.Info().Size)
	data, err := io.ReadAll(opened.Stream())
	require.NoError(s, err)
	return data
}

// land commits a twin.
func (s *site) land(twin adopt.Twin) {
	t := s.latest()
	c, err := commit.Begin(s.Context(), t, commit.Options{MasterKeyID: testlake.MasterKeyID})
	require.NoError(s, err)
	layout, err := datafile.CurrentLayout(t.Model(), t.Meta().Properties)
	require.NoError(s, err)
	_, err = c.Publish(s.Context(), func(ctx context.Context) (*update.Transaction, error) {
		snapshot, tx := commit.OnMain(c.Table.Meta(), "append"), new(update.Transaction)
		added := manifest.DataFile{Location: twin.Location, KeyMetadata: twin.Key.Marshal(), Records: twin.Rows, Size: twin.Key.FileLength}
		snapshot.Add = []commit.Added{{Layout: layout, Files: []manifest.DataFile{added}}}
		return tx, c.AddSnapshot(ctx, tx, snapshot)
	})
	require.NoError(s, err)
}

func randomIDs(count int) []int64 {
	ids := make([]int64, count)
	for i := range ids {
		ids[i] = rand.Int64()
	}
	return ids
}

// parquetOf has Arrow write a row group for each list.
func parquetOf(t testing.TB, pages arrowparquet.DataPageVersion, groups ...[]int64) []byte {
	var out bytes.Buffer
	root := schema.MustGroup(schema.NewGroupNode("table", arrowparquet.Repetitions.Required, schema.FieldList{schema.NewInt64Node("id", arrowparquet.Repetitions.Required, 1)}, -1))
	properties := arrowparquet.NewWriterProperties(arrowparquet.WithDictionaryDefault(false), arrowparquet.WithDataPageSize(300_000), arrowparquet.WithDataPageVersion(pages))
	w := arrowfile.NewParquetWriter(&out, root, arrowfile.WithWriterProps(properties))
	for _, ids := range groups {
		group, err := w.AppendRowGroupChecked()
		require.NoError(t, err)
		column, err := group.NextColumn()
		require.NoError(t, err)
		_, err = column.(*arrowfile.Int64ColumnChunkWriter).WriteBatch(ids, nil, nil)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

func smallParquet(t testing.TB) []byte { return parquetOf(t, arrowparquet.DataPageV1, randomIDs(3)) }

func TestClosingADataFileMakesItsTwin(t *testing.T) {
	inEachStore(t, func(s *site) {
		const name = "data/zone=Z%C3%BCrich/a.parquet"
		first, second := randomIDs(100), randomIDs(50)
		data := parquetOf(s, arrowparquet.DataPageV2, first, second)
		s.write(s.mount(), name, data)
		twins := s.stored("data")
		require.Len(s, twins, 1)
		assert.Equal(s, path.Dir(name), path.Dir(twins[0]))

		driver := s.mount()
		assert.Equal(s, data, s.read(driver, name))
		batch := driver.Begin()
		twin := s.twin(batch, name)
		assert.Equal(s, twin, s.twin(batch, name))
		assert.Equal(s, "s3://lake/warehouse/empty/"+twins[0], twin.Location)
		assert.Equal(s, []any{"PARQUET", int64(150), int64(len(data))}, []any{twin.Format, twin.Rows, twin.PlainSize})
		shown := s.plaintext(twin)
		assert.Equal(s, slices.Concat(first, second), testlake.ParquetIDs(s, shown))
		reader, err := arrowfile.NewParquetReader(bytes.NewReader(shown))
		require.NoError(s, err)
		assert.Equal(s, []int64{4, reader.MetaData().RowGroup(1).FileOffset()}, twin.SplitOffsets)

		for _, stored := range s.stored("") {
			content, _, err := store.ReadFile(s.Context(), driver.store(), stored, 1<<20)
			require.NoError(s, err)
			assert.False(s, bytes.Contains(content, binary.LittleEndian.AppendUint64(nil, uint64(first[0]))), stored)
		}
	})
}

func TestAnAvroTwinIsAStream(t *testing.T) {
	t.Parallel()
	s, tb := newSite(t, false), testlake.Load(t, "plain")
	e := s.mount()
	index := slices.IndexFunc(tb.Files, func(f testlake.File) bool { return f.Kind == "manifest" })
	data := testlake.ReadFile(t, tb.Stored(tb.Files[index].Location))
	s.write(e, "metadata/m.avro", data)
	assert.Empty(t, s.stored("data"), "a manifest needs no twin")
	s.write(e, "data/a.avro", data)
	s.write(e, "data/cut.avro", data[:len(data)-1])
	assert.Len(t, s.stored("data"), 1)
	for _, name := range []string{"data/a.avro", "metadata/m.avro"} {
		twin := s.twin(e.Begin(), name)
		assert.Equal(t, "AVRO", twin.Format)
		assert.Positive(t, twin.Rows)
		assert.Equal(t, data, s.plaintext(twin))
	}
	s.assertRefused(e.Begin(), "data/cut.avro", "cannot be encrypted")
}

func TestACloseProvesNothing(t *testing.T) {
	inEachStore(t, func(s *site) {
		e, ids := s.mount(), randomIDs(5)
		data := parquetOf(s, arrowparquet.DataPageV1, ids)
		for name, before := range map[string][]byte{"data/empty": nil, "data/part": data[:20], "data/other": smallParquet(s)} {
			s.write(e, name, before)
			h, err := e.OpenFile(s.Context(), name, true)
			require.NoError(s, err)
			require.NoError(s, h.SetAttr(s.Context(), vfs.Change{Size: new(int64(0))}))
			require.NoError(s, h.WriteAt(s.Context(), data, 0))
			batch := e.Begin()
			assert.Equal(s, ids, testlake.ParquetIDs(s, s.plaintext(s.twin(batch, name))), "it is still open")
			batch.Release(s.Context(), []string{name})
			e.background.Wait()
			require.NoError(s, h.Flush(s.Context(), vfs.Closing{Last: true}))
			h.Close()
		}
		assert.Len(s, s.stored("data"), 3, "the twin of a replaced version goes")
		assert.Empty(s, s.stored(keyrecord.EnginesDir))
	})
}

func TestARenamedFileHasOneTwin(t *testing.T) {
	inEachStore(t, func(s *site) {
		e, data := s.mount(), smallParquet(s)
		s.write(e, "data/a.tmp", data)
		require.NoError(s, e.Rename(s.Context(), "data/a.tmp", "data/a.parquet", true))
		assert.Equal(s, data, s.read(e, "data/a.parquet"))
		assert.EqualValues(s, 3, s.twin(e.Begin(), "data/a.parquet").Rows)
		assert.Len(s, s.stored("data"), 1)
	})
}

func TestWhatCanHaveNoTwinIsRefusedWithAReason(t *testing.T) {
	t.Parallel()
	s, tb := newSite(t, false), testlake.Load(t, "parquet_basic")
	e, whole := s.mount(), smallParquet(t)
	for reason, data := range map[string][]byte{
		"it is ORC":         []byte("ORC and more"),
		"already encrypted": testlake.ReadFile(t, tb.Stored(tb.Live("data")[0].Location)),
		"does not end with": whole[:len(whole)-1],
		"page":              slices.Concat(whole[:4], make([]byte, 8), whole[12:]),
		"it is empty":       nil,
		"neither":           []byte("id,zone\n"),
	} {
		name := fmt.Sprint("data/", len(data))
		s.write(e, name, data)
		s.assertRefused(e.Begin(), name, reason)
		s.assertRefused(e.Begin(), name, reason) // and not for a claim that was left
	}
	s.assertRefused(e.Begin(), "data/absent", "not among the files")
	s.assertRefused(e.Begin(), "data", "data")
	s.assertRefused(e.Begin(), "../../../metadata/v1.metadata.json", "not a name")
	assert.Empty(t, s.stored("data"))
	assert.Empty(t, s.stored(keyrecord.ScratchDir))
}

// changeTwin stores a file's record again, as the holder of the master key could.
func (s *site) changeTwin(e *Engines, path string, change func(*keyrecord.Twin)) {
	entry, err := e.peek(s.Context(), path)
	require.NoError(s, err)
	change(entry.Record.Twin)
	require.NoError(s, e.engineRecords().Put(s.Context(), entry.Record))
}

func TestATwinMustBeYoungWholeAndOfThisTable(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	e := s.mount()
	onDisk := func(twin *keyrecord.Twin) string {
		return filepath.Join(s.options.Name, s.latest().Files().Path(twin.Location))
	}
	for name, c := range map[string]struct {
		change func(*keyrecord.Twin)
		reason string
	}{
		"old":     {func(twin *keyrecord.Twin) { twin.MadeMS -= (uncommitted.CommitAge + time.Minute).Milliseconds() }, "over 48 hours"},
		"foreign": {func(twin *keyrecord.Twin) { twin.TableUUID = "other" }, "another table"},
		"gone":    {func(twin *keyrecord.Twin) { require.NoError(t, os.Remove(onDisk(twin))) }, "gone or not whole"},
		"cut":     {func(twin *keyrecord.Twin) { require.NoError(t, os.Truncate(onDisk(twin), 10)) }, "gone or not whole"},
	} {
		s.write(e, name, smallParquet(t))
		s.changeTwin(e, name, c.change)
		s.assertRefused(e.Begin(), name, c.reason)
	}

	s.write(e, "forged", smallParquet(t))
	entry, err := e.peek(t.Context(), "forged")
	require.NoError(t, err)
	record := filepath.Join(s.options.Name, e.recordName(entry.Record))
	require.NoError(t, os.WriteFile(record, bytes.Replace(testlake.ReadFile(t, record), []byte(`"record-count":3`), []byte(`"record-count":4`), 1), 0o600))
	s.assertRefused(s.mount().Begin(), "forged", "fails authentication")
}

func TestAnUnlinkDeletesOnlyATwinThatNoCommitHasClaimed(t *testing.T) {
	inEachStore(t, func(s *site) {
		worker, driver := s.mount(), s.mount()
		unlink := func(name string) { require.NoError(s, worker.Remove(s.Context(), name, false)) }

		s.write(driver, "data/aborted", smallParquet(s))
		unlink("data/aborted")
		s.assertRefused(driver.Begin(), "data/aborted", "not among the files")

		s.write(worker, "data/retried", smallParquet(s))
		conflicting, retry := driver.Begin(), driver.Begin()
		twin := s.twin(conflicting, "data/retried")
		s.assertRefused(worker.Begin(), "data/retried", "only once")
		conflicting.Abandon(s.Context())
		assert.Equal(s, twin, s.twin(retry, "data/retried"))
		retry.Abandon(s.Context())
		unlink("data/retried")
		assert.Empty(s, s.stored("data"))
		assert.Empty(s, s.stored(keyrecord.EnginesDir))

		s.write(worker, "data/under way", smallParquet(s))
		s.write(worker, "data/.under way.crc", []byte("crc"))
		s.write(worker, "metadata/list", []byte("list"))
		batch := driver.Begin()
		twin = s.twin(batch, "data/under way")
		unlink("data/under way")
		s.land(twin)
		batch.Release(s.Context(), []string{"data/under way", "metadata/list"})
		batch.Abandon(s.Context())
		driver.background.Wait()
		assert.Len(s, testlake.ParquetIDs(s, s.plaintext(twin)), 3)
		assert.Empty(s, s.stored(keyrecord.EnginesDir))

		s.write(worker, "data/killed", smallParquet(s))
		twin = s.twin(driver.Begin(), "data/killed")
		s.land(twin) // and its daemon never releases it
		s.assertRefused(s.mount().Begin(), "data/killed", "only once")
		unlink("data/killed")
		assert.Len(s, testlake.ParquetIDs(s, s.plaintext(twin)), 3)
	})
}

func TestAnUnlinkSparesACommittedTwinWhoseClaimIsLost(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	e := s.mount()
	s.write(e, "data/a", smallParquet(t))
	batch := e.Begin()
	s.land(s.twin(batch, "data/a"))
	batch.Abandon(t.Context()) // as in a backup that copied the records before the metadata
	require.NoError(t, s.mount().Remove(t.Context(), "data/a", false))
	assert.Len(t, s.stored("data"), 1)
}

func TestOfCommitsAndUnlinksThatRaceOneWins(t *testing.T) {
	inEachStore(t, func(s *site) {
		hosts, data, committed := []*Engines{s.mount(), s.mount(), s.mount()}, smallParquet(s), 0
		for round := range 15 {
			name := fmt.Sprint("data/", round)
			s.write(hosts[round%3], name, data)
			var racers sync.WaitGroup
			won := make(chan adopt.Twin, 2)
			for _, host := range hosts[:2] {
				racers.Go(func() {
					batch := host.Begin()
					twin, err := batch.Twin(s.Context(), name)
					if err != nil {
						assert.ErrorIs(s, err, update.ErrInvalid)
						return
					}
					won <- twin
					batch.Release(s.Context(), []string{name})
					host.background.Wait()
				})
			}
			racers.Go(func() { assert.NoError(s, store.IgnoreGone(hosts[2].Remove(s.Context(), name, false))) })
			racers.Wait()
			require.LessOrEqual(s, len(won), 1)
			if len(won) == 1 {
				committed++
				assert.Len(s, testlake.ParquetIDs(s, s.plaintext(<-won)), 3)
			}
		}
		assert.Len(s, s.stored("data"), committed)
	})
}

func TestALargeFileIsUploadedOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, true)
	e, other := s.mount(), s.mount()
	for name, pages := range map[string]arrowparquet.DataPageVersion{"data/v1": arrowparquet.DataPageV1, "data/v2": arrowparquet.DataPageV2} {
		ids := randomIDs(minOutlined / 8)
		data := parquetOf(t, pages, ids[:10], ids[10:200_000], ids[200_000:200_010], ids[200_010:])
		s.write(e, name, data)
		outline, err := e.store().Stat(t.Context(), e.storedName(name))
		require.NoError(t, err)
		if pages == arrowparquet.DataPageV1 { // the twin has the others in another form
			assert.Less(t, outline.Size, int64(blockSize+20_000))
		}
		require.True(t, bytes.Equal(data, s.read(other, name)))
		opened, err := other.Begin().Open(t.Context(), name)
		require.NoError(t, err)
		for range 50 {
			start := rand.IntN(len(data))
			part := make([]byte, rand.IntN(min(len(data)-start, 400_000)))
			_, err := opened.ReadAt(part, int64(start))
			require.NoError(t, err)
			require.True(t, bytes.Equal(data[start:][:len(part)], part), "at %d", start)
		}
		require.NoError(t, opened.Close())
		batch := other.Begin()
		twin := s.twin(batch, name)
		assert.EqualValues(t, len(data), twin.PlainSize)
		assert.True(t, slices.Equal(ids, testlake.ParquetIDs(t, s.plaintext(twin))))
		batch.Abandon(t.Context())
		require.NoError(t, other.Remove(t.Context(), name, false))

		s.write(e, name, data[:len(data)-1])
		require.True(t, bytes.Equal(data[:len(data)-1], s.read(other, name)), "a file without a twin is stored whole")
		require.NoError(t, other.Remove(t.Context(), name, false))
	}
	assert.Equal(t, []string{"metadata/v1.metadata.json"}, s.stored(""))
}

func TestAFailedCloseLeavesNothingToCommit(t *testing.T) {
	t.Parallel()
	for _, refused := range []string{"engines/keys", "empty/data", "engines/files"} {
		s := newSite(t, true)
		e := s.mount()
		s.proxy.Inject(testserver.On(http.MethodPut, refused), testserver.Always, testserver.S3Error(http.StatusForbidden, "AccessDenied"))
		h := s.begin(e, "data/a", smallParquet(t))
		require.Error(t, h.Flush(t.Context(), vfs.Closing{Last: true}), refused)
		h.Close()
		s.proxy.Heal()
		s.assertRefused(e.Begin(), "data/a", "not among the files")
		require.NoError(t, s.cleanAfter(uncommitted.CleanAge+time.Hour))
		assert.Equal(t, []string{"metadata/v1.metadata.json"}, s.stored(""), refused)
	}
}

func (s *site) cleanAfter(wait time.Duration) error {
	return uncommitted.Clean(s.Context(), s.latest(), time.Now().Add(wait))
}

func TestTheCleanerSparesWhatIsYoungOrCommitted(t *testing.T) {
	inEachStore(t, func(s *site) {
		e := s.mount()
		for _, name := range []string{"data/zone=a/forgotten", "data/unknown", "data/committed", "metadata/list"} {
			s.write(e, name, smallParquet(s))
		}
		s.twin(e.Begin(), "data/unknown")
		committed := s.twin(e.Begin(), "data/committed")
		s.land(committed)
		for _, name := range []string{"lost.claim", "00-00.json"} {
			require.NoError(s, store.WriteFile(s.Context(), e.store(), keyrecord.EnginesDir+"/keys/"+name, store.CreateOptions{}, nil))
		}
		before := s.stored("")
		require.NoError(s, s.cleanAfter(uncommitted.CleanAge-time.Hour))
		assert.Equal(s, before, s.stored(""))

		// The mount still shows the table as it was before the commit.
		require.NoError(s, uncommitted.Clean(s.Context(), e.table.Load(), time.Now().Add(uncommitted.CleanAge+time.Hour)))
		assert.Equal(s, []string{e.table.Load().Files().Path(committed.Location)}, s.stored("data"))
		assert.Empty(s, s.stored(keyrecord.EnginesDir))
		_, err := s.mount().Stat(s.Context(), "data/zone=a")
		assert.ErrorIs(s, err, fs.ErrNotExist)
	})
}

func TestTheCleanerDeletesNoTwinUnderADoubt(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(folder string) error{
		"a lost manifest": func(folder string) error {
			manifests, err := filepath.Glob(folder + "/metadata/*-m0.avro")
			return errors.Join(err, os.Remove(manifests[0]))
		},
		"damaged metadata": func(folder string) error { return os.Truncate(folder+"/metadata/v2.metadata.json", 100) },
		"metadata that may be newer": func(folder string) error {
			return os.Rename(folder+"/metadata/v2.metadata.json", folder+"/metadata/31e9f0ae-51a1-47fc-8e4f-6b14f8309c85.metadata.json")
		},
	} {
		s := newSite(t, false)
		e := s.mount()
		s.write(e, "data/a", smallParquet(t))
		s.land(s.twin(e.Begin(), "data/a"))
		require.NoError(t, spoil(s.options.Name))
		assert.Error(t, uncommitted.Clean(t.Context(), e.table.Load(), time.Now().Add(2*uncommitted.CleanAge)), name)
		assert.Len(t, s.stored("data"), 1, name)
	}
}

func TestTheCleanerSparesATwinThatAnotherTableHasClaimed(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	e := s.mount()
	s.write(e, "data/claimed", smallParquet(t))
	s.write(e, "data/forgotten", smallParquet(t))
	claimed := s.twin(e.Begin(), "data/claimed")
	for _, name := range []string{"data/claimed", "data/forgotten"} {
		s.changeTwin(e, name, func(twin *keyrecord.Twin) { twin.TableUUID = "other" })
	}
	require.NoError(t, s.cleanAfter(2*uncommitted.CleanAge))
	assert.Equal(t, []string{s.latest().Files().Path(claimed.Location)}, s.stored("data"))
}

func TestTheNextMountCleans(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	e, long := s.mount(), time.Now().Add(-uncommitted.CleanAge-time.Hour)
	s.write(e, "data/a", smallParquet(t))
	s.changeTwin(e, "data/a", func(twin *keyrecord.Twin) { twin.MadeMS = long.UnixMilli() })
	for _, name := range s.stored(keyrecord.EnginesDir) {
		require.NoError(t, os.Chtimes(filepath.Join(s.options.Name, name), long, long))
	}
	d := New(s.latest(), cache.New(1<<20))
	require.NoError(t, d.EnableWriting(t.Context(), testlake.MasterKeyID))
	assert.Eventually(t, func() bool { return len(s.stored(keyrecord.EnginesDir)) == 0 }, time.Minute, 5*time.Millisecond)
	require.NoError(t, d.Close(true))
	assert.Empty(t, s.stored("data"))
}

func TestATableThatDoesNotExistYetTakesFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	existing := s.latest()
	require.NoError(t, os.RemoveAll(filepath.Join(s.options.Name, "metadata")))
	draft, err := table.Draft(t.Context(), s.options, existing.Files().Folder(), existing.Meta())
	require.NoError(t, err)
	defer draft.Close()
	e := s.mountOf(draft)
	s.write(e, "data/claimed", smallParquet(t))
	s.write(e, "data/forgotten", smallParquet(t))
	twin := s.twin(s.mountOf(draft).Begin(), "data/claimed")
	require.NoError(t, uncommitted.Clean(t.Context(), draft, time.Now().Add(2*uncommitted.CleanAge)))
	assert.Equal(t, []string{draft.Files().Path(twin.Location)}, s.stored("data"), "the table may have been created with it")
}

func TestPickingSparesATwinThatACommitHasClaimed(t *testing.T) {
	inEachStore(t, func(s *site) {
		e := s.mount()
		for _, name := range []string{"data/free", "data/claimed", "data/other"} {
			s.write(e, name, smallParquet(s))
		}
		batch := e.Begin()
		other := s.twin(batch, "data/other")
		batch.Abandon(s.Context())
		claimed := s.twin(e.Begin(), "data/claimed")
		latest := s.latest()
		files, _, err := latest.Files().Uncommitted(s.Context())
		require.NoError(s, err)
		require.Len(s, files, 6)
		paths := map[string]bool{}
		for _, f := range files {
			paths[f.Path] = f.Location != other.Location && !strings.HasSuffix(f.Path, "/other")
			assert.Equal(s, f.Location != "", latest.Files().IsUncommitted(s.Context(), f.Path))
		}
		picked, err := uncommitted.Pick(s.Context(), latest, paths)
		require.NoError(s, err)
		deleted, err := picked.Delete(s.Context())
		require.NoError(s, err)
		assert.Len(s, deleted, 3)
		assert.ElementsMatch(s, []string{latest.Files().Path(claimed.Location), latest.Files().Path(other.Location)}, s.stored("data"))
		s.assertRefused(e.Begin(), "data/free", "not among the files")
		assert.Equal(s, other, s.twin(e.Begin(), "data/other"))
	})
}

// Every later icefs must read this folder, and clean it. Never write it again.
func TestFrozenEngineFilesOpenAndGo(t *testing.T) {
	t.Parallel()
	const frozen = "../../../testdata/engines-v1"
	keys, err := kms.OpenKeyFile(frozen + "/keys.json")
	require.NoError(t, err)
	s := &site{T: t, options: table.Options{Name: t.TempDir(), KMS: keys, Dialer: &store.Dialer{}}}
	require.NoError(t, os.CopyFS(s.options.Name, os.DirFS(frozen+"/table")))
	e, want := s.mount(), testlake.ReadFile(t, frozen+"/plain.parquet")
	assert.Equal(t, "A manifest list.\n", string(s.read(e, "metadata/list.avro")))
	for _, name := range []string{"data/zone=east/whole.parquet", "data/outlined.parquet"} {
		assert.Equal(t, want, s.read(e, name))
		entry, err := e.peek(t.Context(), name)
		require.NoError(t, err)
		twin := entry.Record.Twin
		assert.Equal(t, testlake.ParquetIDs(t, want), testlake.ParquetIDs(t, s.plaintext(adopt.Twin{Location: twin.Location, Key: twin.Key})))
		assert.EqualValues(t, 40, twin.Rows)
		assert.True(t, s.latest().Files().IsUncommitted(t.Context(), s.latest().Files().Path(twin.Location)))
	}
	s.assertRefused(e.Begin(), "data/outlined.parquet", "only once")
	require.NoError(t, s.cleanAfter(100*365*24*time.Hour))
	assert.Equal(t, []string{"metadata/v1.metadata.json"}, s.stored(""))
}
