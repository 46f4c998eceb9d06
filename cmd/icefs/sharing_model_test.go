package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

// A sharedModel has writers, renamers and readers meet on two mounts of one table.
type sharedModel struct {
	t      *testing.T
	seed   uint64
	mounts [2]*testMount

	changers, readers sync.WaitGroup
	actors            uint64
	ended             atomic.Bool
	versions          atomic.Int64
}

var changesPerActor = testlake.Sample(8, 25)

// versionBytes returns content that tells its own number, and through that its own size.
func versionBytes(number int64) []byte {
	lines := []int{1, 300, 5000, 70_000, 2}[number%5]
	return bytes.Repeat(fmt.Appendf(nil, "%015d\n", number), lines)
}

// readVersion reads a file in two parts, and fails unless it is one whole version of the size that fstat gives.
func readVersion(path string, between func()) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	start := make([]byte, 15)
	if _, err := io.ReadFull(file, start); err != nil {
		return 0, fmt.Errorf("%s is short: %w", path, err)
	}
	between()
	info, statErr := file.Stat()
	rest, err := io.ReadAll(file)
	if err := cmp.Or(err, statErr); err != nil {
		return 0, err
	}
	number, _ := strconv.ParseInt(string(start), 10, 64)
	if want := versionBytes(number); !bytes.Equal(want, slices.Concat(start, rest)) || info.Size() != int64(len(want)) {
		return 0, fmt.Errorf("%s begins as version %d, and has %d other bytes (fstat says %d)", path, number, len(start)+len(rest), info.Size())
	}
	return number, nil
}

func (m *sharedModel) random() *rand.Rand {
	m.actors++
	return rand.New(rand.NewPCG(m.seed, m.actors))
}

// change repeats a step a fixed number of times, on a goroutine of its own.
func (m *sharedModel) change(what string, step func(random *rand.Rand) error) {
	random := m.random()
	m.changers.Go(func() {
		for range changesPerActor {
			if !assert.NoError(m.t, step(random), what) {
				return
			}
		}
	})
}

// watch reads a file until the changes end. No open may give an older version than oldest did before it.
func (m *sharedModel) watch(mount *testMount, name string, oldest func() int64) {
	random := m.random()
	sometimesWait := func() { // until another version has been written
		for seen := m.versions.Load(); random.IntN(2) == 0 && seen == m.versions.Load() && !m.ended.Load(); {
			_, _ = os.Stat(mount.path(name))
		}
	}
	m.readers.Go(func() {
		for !m.ended.Load() {
			floor := oldest()
			number, err := readVersion(mount.path(name), sometimesWait)
			if !assert.NoError(m.t, err) || !assert.GreaterOrEqual(m.t, number, floor, "an open of %s after a close", name) {
				return
			}
		}
	})
}

func (m *sharedModel) write(path string, random *rand.Rand) (number int64, err error) {
	number = m.versions.Add(1)*5 + random.Int64N(5)
	return number, os.WriteFile(path, versionBytes(number), 0o600)
}

// rewriteInPlace has one mount rewrite a file that the other reads.
func (m *sharedModel) rewriteInPlace(writer, reader *testMount, name string) {
	var closed atomic.Int64
	step := func(random *rand.Rand) error {
		number, err := m.write(writer.path(name), random)
		closed.Store(number)
		return err
	}
	require.NoError(m.t, step(m.random()))
	m.change("rewrite "+name, step)
	m.watch(reader, name, closed.Load)
	m.watch(reader, name, closed.Load)
}

// replaceByRename has both mounts rename drafts over a file that both read.
func (m *sharedModel) replaceByRename() {
	require.NoError(m.t, errorOf(m.write(m.mounts[0].path("config"), m.random())))
	for i, mount := range m.mounts {
		draft := mount.path(fmt.Sprint("draft", i))
		m.change("replace config", func(random *rand.Rand) error {
			_, err := m.write(draft, random)
			return cmp.Or(err, syscall.Rename(draft, mount.path("config")))
		})
		m.watch(mount, "config", func() int64 { return 0 })
	}
}

// appendInTurn has the mounts append to a log that an idle reader keeps open, and returns what it must hold.
func (m *sharedModel) appendInTurn() *strings.Builder {
	writeTestFile(m.t, m.mounts[0].path("log"), "")
	var turn sync.Mutex
	var want strings.Builder
	for i, mount := range m.mounts {
		openUntilEnd(m.t, mount.path("log"))
		m.change("append to log", func(random *rand.Rand) error {
			turn.Lock()
			defer turn.Unlock()
			line := fmt.Sprintln(i, random.Int())
			want.WriteString(line)
			file, err := os.OpenFile(mount.path("log"), os.O_WRONLY|os.O_APPEND, 0)
			if err != nil {
				return err
			}
			return cmp.Or(errorOf(file.WriteString(line)), file.Close())
		})
	}
	return &want
}

// renameUnderAWriter has one mount rename a file and a folder while the other writes
// them. It returns the version of each new file that was acknowledged.
func (m *sharedModel) renameUnderAWriter() map[string]int64 {
	renamer, writer := m.mounts[0], m.mounts[1]
	unlessGone := func(err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	m.change("rewrite ping", func(random *rand.Rand) error {
		if _, err := m.write(writer.path("ping"), random); !errors.Is(err, syscall.ESTALE) { // the name may move twice during one open
			return err
		}
		return nil
	})
	m.change("rename ping", func(*rand.Rand) error {
		return cmp.Or(unlessGone(syscall.Rename(renamer.path("ping"), renamer.path("pong"))), unlessGone(syscall.Rename(renamer.path("pong"), renamer.path("ping"))))
	})

	var current atomic.Int64
	folder := func(n int64) string { return fmt.Sprint("folder", n) }
	require.NoError(m.t, os.Mkdir(renamer.path(folder(0)), 0o700))
	acknowledged := map[string]int64{}
	m.change("fill the folder", func(random *rand.Rand) error {
		name := fmt.Sprint("new", random.Int())
		number, err := m.write(writer.path(folder(current.Load()), name), random)
		if err == nil {
			acknowledged[name] = number
		}
		return unlessGone(err)
	})
	m.change("rename the folder", func(random *rand.Rand) error {
		if random.IntN(5) > 0 {
			return errorOf(os.ReadDir(renamer.path(folder(current.Load()))))
		}
		defer current.Add(1)
		return syscall.Rename(renamer.path(folder(current.Load())), renamer.path(folder(current.Load()+1)))
	})
	return acknowledged
}

func TestSharingModel(t *testing.T) {
	t.Parallel()
	for seed := range max(modelSeeds, 1) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onDiskAndS3(t, func(t *testing.T, site *writeSite) {
				m := &sharedModel{t: t, seed: seed, mounts: [2]*testMount{site.mount("--rw"), site.mount("--rw")}}
				m.rewriteInPlace(m.mounts[0], m.mounts[1], "first")
				m.rewriteInPlace(m.mounts[1], site.mount(), "second")
				m.replaceByRename()
				log, acknowledged := m.appendInTurn(), m.renameUnderAWriter()
				m.changers.Wait()
				m.ended.Store(true)
				m.readers.Wait()

				assert.Equal(t, log.String(), site.cat("log"))
				runIcefs(t, 0, site.args("verify")...) // a file that has parted from its key is an error
				paths, err := filepath.Glob(site.mount().path("folder*", "new*"))
				require.NoError(t, err)
				found := map[string]int64{}
				for _, path := range paths {
					found[filepath.Base(path)], err = readVersion(path, func() {})
					assert.NoError(t, err)
				}
				assert.NotEmpty(t, acknowledged)
				assert.Equal(t, acknowledged, found)
			})
		})
	}
}
