package mend

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

const mayPassWords = "a failure that may pass"

var kindsOfFile = []string{"data", "manifest", "manifest-list", "deletion-vector", "equality-deletes"}

// editListings changes what listings say of a file.
func (f *fixture) editListings(file testlake.File, edit func(entry string) string) {
	entries := regexp.MustCompile(`(?s)<Contents>.*?</Contents>`)
	f.proxy.Inject(testserver.On("LIST", ""), testserver.Always, testserver.After(func(answer *httptest.ResponseRecorder) {
		body := entries.ReplaceAllStringFunc(answer.Body.String(), func(entry string) string {
			if strings.Contains(entry, path.Base(file.Location)) {
				return edit(entry)
			}
			return entry
		})
		answer.Header().Del("Content-Length")
		answer.Body.Reset()
		answer.Body.WriteString(body)
	}))
}

func TestAListingThatLagsHarmsNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "deletes").toS3()
	for _, kind := range kindsOfFile {
		for _, edit := range []func(string) string{
			func(string) string { return "" },
			func(entry string) string { return regexp.MustCompile(`<Size>\d+`).ReplaceAllString(entry, "<Size>10") },
		} {
			f.proxy.Heal()
			f.editListings(f.Live(kind)[0], edit)
			f.requireNothingToDo()
		}
	}
}

func TestAProxysAnswerHarmsNothing(t *testing.T) {
	t.Parallel()
	const page = "<html>No backend is available</html>"
	tagged := func(status int, header ...string) testserver.Fault {
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			w.Header().Set("ETag", `"own"`)
			for i := 0; i < len(header); i += 2 {
				w.Header().Set(header[i], header[i+1])
			}
			testserver.Answer(status, "text/plain", page)(w, r, next)
		}
	}
	for name, wrong := range map[string]testserver.Fault{
		"404":            testserver.Answer(404, "text/html", page),
		"403":            testserver.Answer(403, "text/html", page),
		"200":            testserver.Answer(200, "text/html", page),
		"200 with a tag": tagged(200),
		"206 with a tag": tagged(206, "Content-Range", fmt.Sprintf("bytes 0-%d/%d", len(page)-1, len(page))),
		"S3's words":     testserver.S3Error(404, "NoSuchKey"),
		"no bucket":      testserver.S3Error(404, "NoSuchBucket"),
		"a cut body":     testserver.CutBody,
		"a cut body with a length to fit": testserver.After(func(answer *httptest.ResponseRecorder) {
			answer.Code = http.StatusOK
			answer.Body.Truncate(answer.Body.Len() / 2)
			answer.Header().Del("Content-Range")
			answer.Header().Set("Content-Length", fmt.Sprint(answer.Body.Len()))
		}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "deletes")
			f.writeVersion(2, f.ReadMetadata(t))
			f.toS3()
			for _, kind := range kindsOfFile {
				f.proxy.Heal()
				f.proxy.Inject(testserver.On("GET", path.Base(f.Live(kind)[0].Location)), testserver.Always, wrong)
				assert.Nil(t, f.refuse(dropping, mayPassWords).Next, kind)
			}
			f.proxy.Heal()
			f.proxy.Inject(testserver.On("GET", "v2.metadata.json"), testserver.Always, wrong)
			_, err := f.tryOpen()
			assert.Error(t, err, "the commit before it is no stand-in for a metadata file that may be sound")
		})
	}
}

func TestAFailureMustRepeat(t *testing.T) {
	t.Parallel()
	flip := testserver.After(func(answer *httptest.ResponseRecorder) { answer.Body.Bytes()[60] ^= 1 })
	for _, kind := range []string{"data", "manifest"} {
		f := newFixture(t, "parquet_basic").toS3()
		f.proxy.Inject(testserver.On("GET", path.Base(f.newest(kind).Location)), 1, flip)
		plan := f.plan(dropping)
		assert.False(t, plan.Changes(), wordsOf(plan))
		f.requireNothingToDo()
	}
}

func TestNothingIsDroppedWhileItsFolderCannotBeListed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	f.remove(f.newest("data"))
	f.toS3()
	inData := func(q testserver.Request) bool { return strings.Contains(q.Query.Get("prefix"), "/data/") }
	f.proxy.Inject(inData, testserver.Always, testserver.SlowDown)
	f.refuse(dropping, mayPassWords)
}

func TestLossesAreProvenInABucketThatIsNeverListed(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"removed", "a flip"} {
		f := newFixture(t, "parquet_basic")
		waysToLose[way](f, f.newest("data"))
		f.toS3()
		f.options.Name += "/metadata/v1.metadata.json"
		f.proxy.Inject(testserver.On("LIST", ""), testserver.Always, testserver.S3Error(405, "MethodNotAllowed"))
		plan := f.plan(dropping)
		assert.True(t, plan.Changes(), wordsOf(plan))
	}
}

func TestNothingBehindASymlinkIsDropped(t *testing.T) {
	t.Parallel()
	for _, linked := range []string{"data", "a file", "a manifest"} {
		for _, target := range []string{"inside", "outside", "outside, by a relative path", "not mounted", "not mounted inside"} {
			t.Run(linked+" "+target, func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, "parquet_basic")
				link := map[string]string{
					"data": filepath.Join(f.Folder, "data"), "a file": f.Stored(f.newest("data").Location), "a manifest": f.Stored(f.newest("manifest").Location),
				}[linked]
				moved := filepath.Join(f.Lake, "moved")
				if strings.HasSuffix(target, "inside") {
					moved = filepath.Join(f.Folder, "moved")
				}
				require.NoError(t, os.Rename(link, moved))
				if strings.HasPrefix(target, "not mounted") {
					require.NoError(t, os.RemoveAll(moved))
				}
				if strings.HasSuffix(target, "inside") || strings.HasSuffix(target, "relative path") {
					moved, _ = filepath.Rel(filepath.Dir(link), moved)
				}
				require.NoError(t, os.Symlink(moved, link))
				if target == "inside" {
					f.requireNothingToDo()
				} else {
					assert.Contains(t, wordsOf(f.refuse(dropping, mayPassWords)), "symlink")
				}
			})
		}
	}
}

func TestAWrongMapDropsNothing(t *testing.T) {
	t.Parallel()
	t.Run("on a copy", func(t *testing.T) {
		f := newFixture(t, "parquet_basic")
		own := f.options.Mappings
		for _, wrong := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent")} {
			f.options.Mappings = append(own[:1:1], store.NewMapping(f.Expected.Location+"/data", wrong))
			f.refuse(dropping, mayPassWords)
		}
	})
	t.Run("on the table itself", func(t *testing.T) {
		f := newFixture(t, "parquet_basic").toS3()
		f.remove(f.newest("data"))
		f.options.Mappings = []store.Mapping{store.NewMapping(f.Expected.Location+"/data", filepath.Join(f.Folder, "data"))}
		assert.Contains(t, wordsOf(f.refuse(dropping, mayPassWords)), "leave out that --map")
	})
}

func TestAFileOutsideTheFolderCanBeDropped(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "history")
	for _, file := range f.Live("data") {
		if !strings.HasPrefix(file.Location, f.Expected.Location+"/") {
			f.remove(file)
			f.repair(dropping)
			assert.Len(t, f.rows(), int(f.Current.RowCount-file.RecordCount))
			return
		}
	}
	t.Fatal("the table has no such file")
}

// Whatever a parser says of a file, it is not lost while its bytes are those that were written.
func TestAWholeFileIsNeverLost(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"deletes", "upgraded", "avro_data", "parquet_in_ags1", "v4", "v4_plain"} {
		f := newFixture(t, name)
		p := &prover{table: f.open()}
		for _, location := range f.Current.Files {
			file, err := p.table.Files().Lookup(t.Context(), f.Path(location))
			require.NoError(t, err)
			for _, status := range []fault.Status{fault.Corrupt, fault.Truncated, fault.Missing, fault.Unsupported, fault.Unreadable, fault.Unmapped, fault.NoKey} {
				assert.Error(t, p.objection(t.Context(), file, fault.New(status, "said a parser")), "%s: %s", location, status)
			}
		}
	}
}

func TestOnlyAKeyThatWasNeverRecordedIsLost(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	p := &prover{table: f.open()}
	file, err := p.table.Files().Lookup(t.Context(), f.Path(f.newest("data").Location))
	require.NoError(t, err)
	for key, lost := range map[string]bool{"": true, "another encryption manager's": false} {
		file.KeyMetadata = key
		_, problem := p.table.Files().OpenFile(t.Context(), file)
		require.Equal(t, fault.NoKey, fault.Of(problem))
		assert.Equal(t, lost, p.objection(t.Context(), file, problem) == nil, key)
	}
}

func TestAManifestInAnUnknownCodecIsKept(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "plain_v3")
	stored := f.Stored(f.Live("manifest")[0].Location)
	f.write(stored, bytes.Replace(testlake.ReadFile(t, stored), []byte("deflate"), []byte("future7"), 1))
	assert.Nil(t, f.refuse(dropping, "icefs cannot parse it").Next)
}

func TestQuickCallsNothingSound(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	waysToLose["a flip"](f, f.newest("data"))
	plan := f.plan(RepairOptions{Quick: true, DropUnreadable: true})
	assert.False(t, plan.Changes())
	assert.Contains(t, wordsOf(plan), "as far as --quick can tell")
}
