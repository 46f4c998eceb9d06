package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

// loseAnswer lets the next such request take effect, runs meanwhile, and hangs up. The function that it returns says whether that happened.
func (s *writeSite) loseAnswer(match testserver.Match, meanwhile func()) func() bool {
	var lost atomic.Bool
	s.proxy.Inject(match, 1, testserver.After(func(*httptest.ResponseRecorder) {
		meanwhile()
		lost.Store(true)
		panic(http.ErrAbortHandler)
	}))
	return lost.Load
}

func TestAnUploadWhoseAnswerIsLost(t *testing.T) {
	t.Parallel()
	site := newWriteSite(t, "s3", "empty")
	a, b := site.mount("--rw"), site.mount("--rw")
	want, small := map[string]string{}, []byte("from a")
	ways := map[string]func(name string) (data []byte, store func() error){
		"new": func(name string) ([]byte, func() error) {
			return small, func() error { return os.WriteFile(a.path(name), small, 0o600) }
		},
		"again": func(name string) ([]byte, func() error) {
			writeTestFile(t, a.path(name), "first")
			return small, func() error { return os.WriteFile(a.path(name), small, 0o600) }
		},
		"by-rename": func(name string) ([]byte, func() error) {
			writeTestFile(t, a.path("draft"), small)
			return small, func() error { return syscall.Rename(a.path("draft"), a.path(name)) }
		},
	}
	for way, prepare := range ways {
		for _, meanwhile := range []string{"nothing", "replaced", "renamed", "removed"} {
			name := way + "-" + meanwhile
			data, store := prepare(name)
			lost := site.loseAnswer(testserver.On("PUT", "files/"+name), func() {
				switch meanwhile {
				case "nothing":
					want[name] = testlake.SHA256(data)
				case "replaced":
					assert.NoError(t, os.WriteFile(b.path(name), []byte("from b"), 0o600))
					want[name] = testlake.SHA256([]byte("from b"))
				case "renamed":
					assert.NoError(t, syscall.Rename(b.path(name), b.path("moved-"+name)))
					want["moved-"+name] = testlake.SHA256(data)
				case "removed":
					assert.NoError(t, syscall.Unlink(b.path(name)))
				}
			})
			require.NoError(t, store(), name)
			require.True(t, lost(), name)
		}
	}

	completes := func(r testserver.Request) bool {
		return testserver.On("POST", "files/large")(r) && r.Query.Has("uploadId")
	}
	lost := site.loseAnswer(completes, func() { assert.NoError(t, os.WriteFile(b.path("large"), []byte("from b"), 0o600)) })
	writeTestFile(t, a.path("large"), noise(1, 9*mebibyte))
	require.True(t, lost())
	want["large"] = testlake.SHA256([]byte("from b"))
	assert.Equal(t, want, writtenFiles(t, site))
}

func TestAnUploadThatFailsIsNotSentAgainUnderItsKey(t *testing.T) {
	t.Parallel()
	site := newWriteSite(t, "s3", "empty")
	m := site.mount("--rw")
	var mu sync.Mutex
	bodies := map[string]bool{}
	site.proxy.Inject(testserver.On("PUT", "files/f"), 3, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		bodies[r.Header.Get("Content-MD5")] = true
		testserver.InternalError(w, r, next)
	})
	writeTestFile(t, m.path("f"), "text")
	assert.Equal(t, "text", string(m.read("f")))
	assert.Equal(t, "text", site.cat("f"))
	mu.Lock()
	defer mu.Unlock()
	assert.Len(t, bodies, 3)
}

func TestADeleteWhoseAnswerIsLostSparesANewFile(t *testing.T) {
	t.Parallel()
	site := newWriteSite(t, "s3", "empty")
	a, b := site.mount("--rw"), site.mount("--rw")
	for name, remove := range map[string]func(string) error{
		"unlinked": syscall.Unlink,
		"renamed":  func(path string) error { return syscall.Rename(path, a.path("elsewhere")) },
	} {
		writeTestFile(t, a.path(name), "from a")
		lost := site.loseAnswer(testserver.On("DELETE", "files/"+name), func() { assert.NoError(t, os.WriteFile(b.path(name), []byte("from b"), 0o600)) })
		require.NoError(t, remove(a.path(name)))
		require.True(t, lost())
		assert.Equal(t, "from b", site.cat(name))
	}
}

func TestAFolderThatALateCloseBringsBack(t *testing.T) {
	t.Parallel()
	onDiskAndS3(t, func(t *testing.T, site *writeSite) {
		a, b := site.mount("--rw"), site.mount("--rw")
		require.NoError(t, os.MkdirAll(a.path("p/sub"), 0o700))
		file := openToWrite(t, b.path("p/sub/late"), os.O_CREATE)
		require.NoError(t, errorOf(file.WriteString("late")))
		require.NoError(t, syscall.Rename(a.path("p"), a.path("q")))
		require.NoError(t, file.Close())
		require.NoError(t, syscall.Rename(a.path("p"), a.path("r")))
		assert.Equal(t, "late", site.cat("r/sub/late"))
		runInBash(t, 0, a.dir, "rm -r r")
	})
}

func TestReadsWhileAnotherMountRenamesFolders(t *testing.T) {
	t.Parallel()
	onDiskAndS3(t, func(t *testing.T, site *writeSite) {
		renamer, reader := site.mount("--rw"), site.mount()
		for _, dir := range []string{"p", "q"} {
			writeTestFile(t, renamer.path(dir, "sub/f"), "whole")
		}
		inside, err := os.OpenRoot(reader.path("p"))
		require.NoError(t, err)
		defer func() { _ = inside.Close() }()
		reads := map[string]func() ([]byte, error){
			"by path":       func() ([]byte, error) { return os.ReadFile(reader.path("p/sub/f")) },
			"by path too":   func() ([]byte, error) { return os.ReadFile(reader.path("p/sub/f")) },
			"from a folder": func() ([]byte, error) { return inside.ReadFile("sub/f") },
			"a listing":     func() ([]byte, error) { return []byte("whole"), errorOf(os.ReadDir(reader.path("p/sub"))) },
			"after a listing": func() ([]byte, error) {
				_, _ = os.ReadDir(reader.dir)
				return os.ReadFile(reader.path("q/sub/f"))
			},
		}
		var ended atomic.Bool
		var readers sync.WaitGroup
		for how, read := range reads {
			readers.Go(func() {
				for !ended.Load() {
					data, err := read()
					if !errors.Is(err, fs.ErrNotExist) && !assert.True(t, err == nil && bytes.Equal(data, []byte("whole")), fmt.Sprint(how, ": ", err)) {
						return
					}
				}
			})
		}
		for range map[bool]int{true: 40, false: 4}[site.s3 == nil] {
			for _, names := range [][2]string{{"p", "aside"}, {"q", "p"}, {"aside", "q"}} {
				assert.NoError(t, syscall.Rename(renamer.path(names[0]), renamer.path(names[1])))
			}
		}
		ended.Store(true)
		readers.Wait()
	})
}
