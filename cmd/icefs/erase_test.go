package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/erase"
)

// The first two share more than a bound keeps.
const (
	erasedEmail = "christopher.alexander@a.example"
	twinEmail   = "christopher.alexander@b.example"
	isErased    = "email=" + erasedEmail
)

// peopleFile takes an id, an email and a region for each row.
func peopleFile(t *testing.T, values ...any) string {
	var rows []string
	for row := range slices.Chunk(values, 3) {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"email":%q,"region":%q}`, row...))
	}
	text := arrow.BinaryTypes.String
	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "email", Type: text}, {Name: "region", Type: text}}, nil)
	parsed, err := array.TableFromJSON(memory.DefaultAllocator, schema, []string{"[" + strings.Join(rows, ",") + "]"})
	require.NoError(t, err)
	var data bytes.Buffer
	require.NoError(t, pqarrow.WriteTable(parsed, &data, 100, nil, pqarrow.DefaultWriterProps()))
	return writeTestFile(t, filepath.Join(t.TempDir(), "people.parquet"), data.Bytes())
}

// withPeople returns a new table beside the site's. Only its second snapshot has erasedEmail.
func (s *writeSite) withPeople(flags ...string) *writeSite {
	people := new(*s)
	people.location += "-people"
	people.fill(flags...)
	return people
}

func (s *writeSite) fill(flags ...string) {
	s.run(0, "create", append(flags, "--key-id", testlake.MasterKeyID, "--from", peopleFile(s.t, 1, "ada@example.org", "us"))...)
	s.run(0, "append", peopleFile(s.t, 2, erasedEmail, "eu", 3, twinEmail, "us"))
}

func newPeople(t *testing.T, flags ...string) *writeSite {
	return newWriteSite(t, "disk", "empty").withPeople(flags...)
}

func (s *writeSite) run(code int, command string, more ...string) icefsResult {
	s.t.Helper()
	return runIcefs(s.t, code, s.args(command, more...)...)
}

// identities returns each row of a ref with its row id, and without its place.
func (s *writeSite) identities(flags ...string) (rows []string) {
	for _, row := range parseJSONLines[map[string]any](s.t, s.run(0, "rows", append(flags, "--json", "--lineage")...).stdout) {
		delete(row, "_file")
		delete(row, "_pos")
		rows = append(rows, fmt.Sprint(row))
	}
	slices.Sort(rows)
	return rows
}

// erase requires success, and that neither find nor verify then has anything to say.
func (s *writeSite) erase(condition ...string) erase.Receipt {
	s.t.Helper()
	receipt := filepath.Join(s.t.TempDir(), "receipt")
	s.run(0, "erase", append(condition, "--apply", "--receipt", receipt)...)
	require.Empty(s.t, s.run(0, "find", append(condition, "--json")...).stdout)
	s.run(0, "verify", "--rows")
	return onlyReceipt(s.t, receipt)
}

func onlyReceipt(t *testing.T, path string) erase.Receipt {
	t.Helper()
	receipts := parseJSONLines[erase.Receipt](t, testlake.ReadFile(t, path))
	require.Len(t, receipts, 1)
	return receipts[0]
}

func (s *writeSite) newestMetadata() (path string, meta *tablemeta.Metadata) {
	version := testlake.ReadFile(s.t, filepath.Join(s.location, "metadata/version-hint.text"))
	path = filepath.Join(s.location, fmt.Sprintf("metadata/v%s.metadata.json", version))
	meta, err := tablemeta.Parse(testlake.ReadFile(s.t, path))
	require.NoError(s.t, err)
	return path, meta
}

// amend changes the newest metadata file in place.
func (s *writeSite) amend(updates ...update.Update) {
	path, meta := s.newestMetadata()
	data, err := (&update.Transaction{Updates: updates}).Apply(meta, "", meta.LastUpdatedMS)
	require.NoError(s.t, err)
	writeTestFile(s.t, path, data)
}

func TestEraseFinishesThoughOthersBeginAlike(t *testing.T) {
	t.Parallel()
	for _, spec := range []string{"bucket(1,id)", "email", "truncate(6,email)"} {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			onDiskAndS3(t, func(t *testing.T, site *writeSite) {
				s := site.withPeople("--partition-by", spec)
				kept, before := s.identities("--where", "id!=2"), s.names()
				assert.Contains(t, s.run(0, "erase", isErased).stdout, "Expire 1 snapshot with a match, and keep 1")
				require.Equal(t, before, s.names())

				receipt := s.erase(isErased)
				assert.Equal(t, kept, s.identities())
				assert.Equal(t, 2, verifiedSnapshots(t, s))
				assert.EqualValues(t, 1, receipt.RowsErased)
				var deleted []string
				for _, file := range receipt.FilesDeleted {
					deleted = append(deleted, file.Path)
				}
				after := s.names()
				assert.ElementsMatch(t, slices.DeleteFunc(before, func(name string) bool { return slices.Contains(after, name) }), deleted)
				assert.NotContains(t, strings.Join(after, " "), "40a.example")

				assert.Empty(t, s.erase(isErased).FilesDeleted)
				assert.Equal(t, after, s.names())
			})
		})
	}
}

func TestEraseFinishesThoughTwoRowsMeetAConditionTogether(t *testing.T) {
	t.Parallel()
	for _, spec := range []string{"bucket(1,id)", "id,region"} {
		s := newPeople(t, "--partition-by", spec)
		s.run(0, "append", peopleFile(t, 7, "a", "eu", 7, "b", "us", 8, "c", "eu"))
		assert.EqualValues(t, 1, s.erase("id=7", "region=eu").RowsErased)
		assert.Len(t, s.identities(), 5)
	}
}

func TestEraseKeepsOtherRowsDeleted(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ table, kind string }{{"deletes", "equality-delete"}, {"position_deletes", "position-delete"}, {"plain_v3", "row"}} {
		t.Run(c.table, func(t *testing.T) {
			t.Parallel()
			s := newWriteSite(t, "disk", c.table).committable()
			one := filepath.Join(t.TempDir(), "one.parquet")
			s.run(0, "rows", "--limit", "1", "--format", "parquet", "-o", one)
			s.run(0, "append", one) // which gives all rows their ids
			type hit struct {
				Kind string
				Row  struct{ ID int64 }
			}
			hits := parseJSONLines[hit](t, s.run(0, "find", "id>=0", "--json").stdout)
			id := hits[slices.IndexFunc(hits, func(h hit) bool { return h.Kind == c.kind })].Row.ID
			kept := s.identities("--where", fmt.Sprint("id!=", id))
			s.erase(fmt.Sprint("id=", id))
			assert.Equal(t, kept, s.identities())
			assert.Empty(t, slices.DeleteFunc(s.names(), func(name string) bool { return !strings.HasSuffix(name, ".stats") }))
		})
	}
}

func TestEraseTakesAPartitionsNameOutOfSharedVectors(t *testing.T) {
	t.Parallel()
	s := newWriteSite(t, "disk", "deletes").committable()
	inFooter := regexp.MustCompile(`"path":"[^"]*puffin".*"value":"(\w+)"`).FindStringSubmatch(s.run(0, "find", "zone>a", "--json").stdout)
	require.NotNil(t, inFooter)
	partition := "zone=" + inFooter[1]
	kept := s.identities("--where", "zone!="+inFooter[1])
	s.erase(partition)
	assert.Equal(t, kept, s.identities())
	assert.NoDirExists(t, filepath.Join(s.location, "data", partition))
	for _, name := range s.names() {
		if !strings.HasSuffix(name, ".parquet") {
			assert.NotContains(t, s.cat(name), partition, name)
		}
	}
}

func TestEraseKeepsEachRefAsItIs(t *testing.T) {
	t.Parallel()
	s := newWriteSite(t, "disk", "parquet_rich").committable()
	_, before := s.newestMetadata()
	s.amend(update.SetRef{Name: "first-load", Type: update.Tag, SnapshotID: before.Refs["first-load"].SnapshotID, MaxRefAgeMS: new(int64(1 << 50))})
	id := parseJSONLines[struct{ ID int64 }](t, s.run(0, "rows", "--json", "--snapshot", "first-load").stdout)[0].ID
	kept := map[string][]string{}
	for ref := range before.Refs {
		kept[ref] = s.identities("--snapshot", ref, "--where", fmt.Sprint("id!=", id))
	}
	receipt := s.erase(fmt.Sprint("id=", id))
	for ref, rows := range kept {
		assert.Equal(t, rows, s.identities("--snapshot", ref), ref)
	}
	_, after := s.newestMetadata()
	assert.Contains(t, string(after.Raw), fmt.Sprint(`"max-ref-age-ms":`, int64(1<<50)))
	assert.Equal(t, update.Tag, after.Refs["first-load"].Type)
	assert.Empty(t, after.MetadataLog)
	assert.Len(t, slices.DeleteFunc(receipt.FilesDeleted, func(f erase.DeletedFile) bool { return !strings.HasSuffix(f.Path, ".parquet") }), 1)
}

func TestEraseReachesWhatNoSnapshotNames(t *testing.T) {
	t.Parallel()
	s := newPeople(t, "--partition-by", "email")
	s.run(0, "append", peopleFile(t, 4, erasedEmail, "eu"), "--detached")
	folder := filepath.Join(s.location, "data/email=christopher.alexander%40a.example")
	writeTestFile(t, filepath.Join(s.location, "data/plain.parquet"), testlake.ReadFile(t, peopleFile(t, 5, erasedEmail, "eu")))
	writeTestFile(t, filepath.Join(folder, "day=1/.gone.parquet.crc"), "crc")
	unknown := writeTestFile(t, filepath.Join(folder, "unknown.parquet"), "PARE....PARE")

	said := s.run(exitFailed, "erase", isErased, "--apply").stderr
	assert.Contains(t, said, "erased 3 stored rows, but not everything")
	assert.Contains(t, said, "a commit under way may need")
	require.NoError(t, os.Chtimes(unknown, time.Time{}, time.Unix(1e9, 0)))
	s.erase(isErased)
	assert.NoDirExists(t, folder)
	assert.NotRegexp(t, "detached|plain", s.names())
	assert.Len(t, s.identities(), 2)
}

func TestEraseNamesWhatItCannotReach(t *testing.T) {
	t.Parallel()
	for path, leave := range map[string]func(*writeSite){
		"notes.csv": func(s *writeSite) { writeTestFile(s.t, filepath.Join(s.location, "notes.csv"), erasedEmail) },
		"written": func(s *writeSite) {
			m := s.mount("--rw")
			writeTestFile(s.t, m.path("written"), erasedEmail)
			m.unmount()
		},
		"metadata/v": func(s *writeSite) {
			s.amend(update.SetProperties{Updates: map[string]string{"comment": "hold for " + erasedEmail}})
		},
	} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			s := newPeople(t)
			leave(s)
			for _, erased := range []int64{1, 0} {
				file := filepath.Join(t.TempDir(), "receipt")
				assert.Contains(t, s.run(exitFailed, "erase", isErased, "--apply", "--receipt", file).stderr, "out of reach: "+path)
				receipt := onlyReceipt(t, file)
				assert.Equal(t, []int64{erased, 1}, []int64{receipt.RowsErased, *receipt.Remaining})
				assert.Contains(t, strings.Join(receipt.OutOfReach, " "), path)
			}
			assert.Len(t, s.identities(), 2)
		})
	}
}

func TestEraseDeletesNothingOutsideTheTable(t *testing.T) {
	t.Parallel()
	s := newWriteSite(t, "s3", "history")
	server := catalogtest.Hive(t, s.table.Expected.CurrentMetadata)
	outside := testlake.Bucket + "warehouse/history_external"
	s.s3.Upload(t, s.table.Stored(outside), outside)
	s.s3.Delete(t, s.location+"/expected.json")
	s.location, s.flags = catalogtest.Name, slices.Concat(s.flags, testserver.ConfFlags(server.Properties), []string{"--catalog", "hive", "--map", outside + "=" + outside})
	file := s.table.Live("data")[slices.IndexFunc(s.table.Live("data"), func(f testlake.File) bool { return strings.HasPrefix(f.Location, outside) })]
	rows := parseJSONLines[map[string]any](t, s.run(0, "rows", "--json", "--lineage").stdout)
	row := rows[slices.IndexFunc(rows, func(row map[string]any) bool {
		return strings.HasSuffix(fmt.Sprint(row["_file"]), filepath.Base(file.Location))
	})]
	before := s.s3.Keys(t, outside)
	assert.Contains(t, s.run(exitFailed, "erase", fmt.Sprint("id=", row["id"]), "--apply").stderr, "it lies outside the table's folders")
	assert.Subset(t, s.s3.Keys(t, outside), before)
	assert.Len(t, s.identities(), len(rows)-1)
}

func TestEraseRemovesASummaryWithTheValue(t *testing.T) {
	t.Parallel()
	s := newPeople(t)
	path, meta := s.newestMetadata()
	writeTestFile(t, path, strings.ReplaceAll(string(meta.Raw), `"engine-name"`, `"ticket":"for grace@example.org","engine-name"`))
	assert.Len(t, s.erase("email=grace@example.org").SnapshotsExpired, 2)
	_, meta = s.newestMetadata()
	assert.NotContains(t, string(meta.Raw), "grace")
	assert.Len(t, s.identities(), 3)
}

func TestEraseRefuses(t *testing.T) {
	t.Parallel()
	s := newPeople(t)
	refused := func(code int, says string, args ...string) {
		t.Helper()
		before := testlake.Fingerprint(t, s.location)
		assert.Contains(t, s.run(code, "erase", append(args, "--apply")...).stderr, says)
		assert.Equal(t, before, testlake.Fingerprint(t, s.location))
	}
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(filepath.Join(s.location, "data"), link))
	refused(exitUsage, "cannot lie in the table's folder", isErased, "--receipt", filepath.Join(link, "receipt"))
	refused(exitFailed, "--receipt cannot be written", isErased, "--receipt", filepath.Join(t.TempDir(), "absent/receipt"))
	refused(exitUsage, "--detached deletes nothing", isErased, "--detached")
	refused(exitUsage, "mail", "mail=x")
	for _, blank := range []string{"email~", "email~ ", "email=", "email!=", "email>", "email~''", "id=1 or email like '%%'", "email ilike '%'"} {
		refused(exitUsage, "lacks a value", blank)
	}
	refused(exitUsage, "several lines", isErased+"\nother@example.com")
	refused(exitUsage, "in ('a b', '"+erasedEmail+"')", "Email=a b", "id>0", isErased)
	refused(exitUsage, "id in ('1', '2')", "id=1", "id = '2'")
	for _, meant := range [][]string{
		{"email = ''"}, {"email is not null"}, {"email=YQ=="}, {"email like '%a%'"}, {"email = 'a\nb'"}, {"id = 1\nor id = 2"},
		{"id=1", "id = '1'"}, {"id>1", "id<3"}, {"id=1", isErased}, {"id = 1 or id = 2", "id=2"}, {"id = 1 and id = 2"},
	} {
		s.run(0, "erase", meant...)
	}
	assert.Contains(t, s.run(0, "erase", "id>0").stdout, "EVERY ROW")
	assert.NotContains(t, s.run(0, "erase", "id>1").stdout, "EVERY ROW")

	s.amend(update.SetProperties{Updates: map[string]string{"gc.enabled": "false"}})
	refused(exitFailed, "gc.enabled", isErased)
	s.amend(update.RemoveProperties{Removals: []string{"gc.enabled"}})
	files, err := filepath.Glob(filepath.Join(s.location, "data/*.parquet"))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(files[0], 10))
	refused(exitFailed, "could not be searched", isErased)
}

func TestEraseInAWarehouseAddsToTheReceipt(t *testing.T) {
	t.Parallel()
	s := newPeople(t)
	require.NoError(t, os.Remove(filepath.Join(s.table.Folder, "expected.json")))
	receipt := filepath.Join(t.TempDir(), "receipt")
	require.NoError(t, os.WriteFile(receipt, []byte(`{"table":"earlier"}`), 0o644))
	values := writeTestFile(t, filepath.Join(t.TempDir(), "values"), strings.ToUpper(erasedEmail)+"\r\nada@example.org\r\n")
	args := append([]string{"erase", "-r", filepath.Dir(s.location), "email", "-i", "--values-from", values, "--apply", "--receipt", receipt}, s.flags...)
	assert.Contains(t, runIcefs(t, 0, args...).stderr, "is passed over")
	lines := parseJSONLines[erase.Receipt](t, testlake.ReadFile(t, receipt))
	require.Len(t, lines, 2)
	assert.Equal(t, []string{"earlier", s.location}, []string{lines[0].Table, lines[1].Table})
	assert.EqualValues(t, 2, lines[1].RowsErased)
	info, err := os.Stat(receipt)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	assert.Len(t, s.identities(), 1)
}

func TestEraseWhileAnotherWriterCommits(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		args       []string
		code, rows int
	}{
		"another's row":  {[]string{"append", peopleFile(t, 4, "new", "eu")}, 0, 3},
		"a matching row": {[]string{"append", peopleFile(t, 4, erasedEmail, "eu")}, exitFailed, 3},
		"a compaction":   {[]string{"compact", "--apply"}, 0, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWriteSite(t, "s3", "empty").withPeople()
			reached, release := make(chan struct{}), make(chan struct{})
			s.proxy.Inject(testserver.On("PUT", ".parquet"), 1, testserver.Before(func(*http.Request) {
				close(reached)
				<-release
			}))
			p := newIcefs(t, s.args("erase", isErased, "--apply")...).start()
			select {
			case <-reached:
			case <-p.ended:
				t.Fatal(p.stderr.String())
			}
			func() {
				defer close(release)
				s.run(0, c.args[0], c.args[1:]...)
			}()
			said := p.finish(c.code).stderr
			assert.Equal(t, c.code != 0, strings.Contains(said, "written meanwhile"), said)
			assert.Len(t, s.identities(), c.rows)
			assert.Empty(t, s.run(0, "find", "id=2", "--json").stdout)
			s.erase(isErased)
		})
	}
}

func TestEraseThroughCatalogs(t *testing.T) {
	t.Parallel()
	s := newWriteSite(t, "disk", "empty")
	hive, flags := emptyHive(t)
	folder, plain := filepath.Join(t.TempDir(), "t"), s.flags
	s.location, s.flags = catalogtest.Name, slices.Concat(plain, flags)
	s.fill("--location", folder)
	assert.EqualValues(t, 1, s.erase(isErased).RowsErased)
	assert.Len(t, s.identities(), 2)

	rest := catalogtest.REST(t, hive.State().Parameters["metadata_location"])
	serveCommits(t, rest, folder)
	s.flags = slices.Concat(plain, testserver.ConfFlags(rest.Properties), []string{"--catalog", "rest", "--key-id", testlake.MasterKeyID})
	said := s.run(0, "erase", "id=3", "--apply").stderr
	assert.Contains(t, said, "a REST catalog cannot cut")
	s.flags = s.flags[:len(s.flags)-2]
	assert.Len(t, s.identities(), 1)
	metadata, err := filepath.Glob(filepath.Join(folder, "metadata/*.json"))
	require.NoError(t, err)
	assert.Len(t, metadata, 1)
}

// serveCommits has a REST catalog apply commits to a table on a disk.
func serveCommits(t *testing.T, rest *catalogtest.Catalog, folder string) {
	current := func(state *catalogtest.State) []byte {
		return testlake.ReadFile(t, filepath.Join(folder, "metadata", filepath.Base(state.Parameters["metadata_location"])))
	}
	version := 100
	commit := func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPost {
			return false
		}
		rest.With(func(state *catalogtest.State) {
			var tx update.Transaction
			body, _ := io.ReadAll(r.Body)
			assert.NoError(t, json.Unmarshal(body, &tx))
			base, err := tablemeta.Parse(state.Metadata)
			assert.NoError(t, err)
			state.Metadata, err = tx.Apply(base, state.Parameters["metadata_location"], time.Now().UnixMilli())
			assert.NoError(t, err)
			version++
			location := writeTestFile(t, filepath.Join(folder, fmt.Sprintf("metadata/%05d-rest.metadata.json", version)), []byte(state.Metadata))
			state.Parameters["metadata_location"] = location
			_ = json.NewEncoder(w).Encode(map[string]any{"metadata-location": location, "metadata": state.Metadata})
		})
		return true
	}
	rest.With(func(state *catalogtest.State) { state.Metadata, state.Intercept = current(state), commit })
}

func TestCrashOfErase(t *testing.T) {
	crashAtEveryWrite(t, "empty", func(t *testing.T, c *crash) {
		s := c.withPeople("--partition-by", "truncate(23,email)")
		before, receipt := s.names(), filepath.Join(t.TempDir(), "receipt")
		args := s.args("erase", isErased, "--apply", "--receipt", receipt)
		c.finish(c.start(newIcefs(t, args...)))
		assert.Contains(t, []int64{2, 3}, s.rowCount())
		runIcefs(t, 0, args...)
		assert.EqualValues(t, 2, s.rowCount())

		after, hashed, rows := s.names(), map[string]bool{}, int64(0)
		assert.Len(t, slices.DeleteFunc(slices.Clone(after), func(name string) bool { return !strings.HasSuffix(name, ".metadata.json") }), 1)
		assert.NotContains(t, strings.Join(after, " "), "%40a")
		for _, line := range parseJSONLines[erase.Receipt](t, testlake.ReadFile(t, receipt)) {
			assert.Equal(t, line.IsNotice(), line.Remaining == nil)
			rows = max(rows, line.RowsErased+line.RowsToErase)
			for _, file := range slices.Concat(line.FilesDeleted, line.FilesToDelete) {
				hashed[file.Path] = file.SHA256 != ""
			}
		}
		assert.EqualValues(t, 1, rows)
		for _, name := range before {
			assert.True(t, slices.Contains(after, name) || hashed[name], "%s is not among %v", name, slices.Collect(maps.Keys(hashed)))
		}
	})
}
