package main

import (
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
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

// A modelSide is a folder and the files that are open in it.
type modelSide struct {
	dir   string
	files [4]*os.File
}

func (s *modelSide) path(name string) string { return filepath.Join(s.dir, name) }

func (s *modelSide) close(slot int) (err error) {
	if s.files[slot] != nil {
		err, s.files[slot] = s.files[slot].Close(), nil
	}
	return err
}

// A model does the same random things to a real folder and to a mount.
type model struct {
	t             *testing.T
	random        *rand.Rand
	noise         []byte
	real, mounted modelSide
	history       []string
}

// do runs one operation on both sides, which must give the same result or the same errno.
func (m *model) do(what string, operation func(*modelSide) (any, error)) {
	m.t.Helper()
	outcome := func(side *modelSide) string {
		result, err := operation(side)
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			return errno.Error()
		}
		return fmt.Sprint(result, " ", err)
	}
	want, got := outcome(&m.real), outcome(&m.mounted)
	m.history = append(m.history, fmt.Sprintf("%s: %.60s", what, want))
	require.Equal(m.t, want, got, "the last of:\n%s", strings.Join(m.history[max(len(m.history)-40, 0):], "\n"))
}

func (m *model) try(what string, operation func(*modelSide) error) {
	m.t.Helper()
	m.do(what, func(s *modelSide) (any, error) { return nil, operation(s) })
}

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

// newName returns a name, taken or not, that is most often in a folder that exists.
func (m *model) newName() string {
	for {
		parent := m.oldName()
		if info, err := os.Stat(m.real.path(parent)); m.random.IntN(3) == 0 || strings.Count(parent, "/") > 1 {
			return pick(m, "a", "b.txt", "c d", "é+%2F")
		} else if err == nil && info.IsDir() || m.random.IntN(20) == 0 {
			return parent + "/" + pick(m, "a", "b.txt")
		}
	}
}

// oldName returns a name that most often exists.
func (m *model) oldName() string {
	names := []string{"a"}
	require.NoError(m.t, fs.WalkDir(os.DirFS(m.real.dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if name != "." {
			names = append(names, name)
		}
		return err
	}))
	return pick(m, names...)
}

// offset favours the edges of blocks.
func (m *model) offset() int64 {
	return max(pick[int64](m, 0, 0, 0, 0, 1, 1, 2, 5)*mebibyte+pick(m, 0, 0, -1, 1, m.random.Int64N(9000)-4500, m.random.Int64N(mebibyte)), 0)
}

func (m *model) data() []byte {
	size := 1 + m.random.IntN(pick(m, 10, 5000, 5000, 200_000, 2*mebibyte))
	if m.random.IntN(10) == 0 {
		size = mebibyte
	}
	return m.noise[m.random.IntN(len(m.noise)-size):][:size]
}

// modelEpoch is later than any time that the model sets.
var modelEpoch = time.Unix(1_000_000_000, 0)

func describeInfo(info fs.FileInfo, err error) (any, error) {
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return info.Mode(), nil
	case info.ModTime().Before(modelEpoch):
		return fmt.Sprint(info.Mode(), info.Size(), info.ModTime().UnixNano()), nil
	}
	return fmt.Sprint(info.Mode(), info.Size()), nil
}

func (m *model) stepOnName() {
	old, fresh, mode := m.oldName(), m.newName(), 0o700|m.random.Uint32N(0o100)
	switch m.random.IntN(12) {
	case 0, 1:
		m.try("mkdir "+fresh, func(s *modelSide) error { return syscall.Mkdir(s.path(fresh), mode) })
	case 2:
		m.try("rmdir "+old, func(s *modelSide) error { return syscall.Rmdir(s.path(old)) })
	case 3:
		m.try("unlink "+old, func(s *modelSide) error { return syscall.Unlink(s.path(old)) })
	case 4, 5, 6:
		m.try("rename "+old+" to "+fresh, func(s *modelSide) error { return syscall.Rename(s.path(old), s.path(fresh)) })
	case 7:
		m.try("chmod "+old, func(s *modelSide) error { return syscall.Chmod(s.path(old), mode) })
	case 8:
		at := time.Unix(0, m.random.Int64N(modelEpoch.UnixNano()))
		m.try("utimes "+old, func(s *modelSide) error { return os.Chtimes(s.path(old), at, at) })
	case 9:
		// Filesystems differ on whether truncating to the same size sets the time.
		size := m.offset()
		if info, err := os.Stat(m.real.path(old)); err == nil && info.Size() == size {
			size++
		}
		m.try(fmt.Sprint("truncate ", old, " ", size), func(s *modelSide) error { return os.Truncate(s.path(old), size) })
	case 10:
		data := m.data()
		m.try(fmt.Sprint("write all ", fresh, " ", len(data)), func(s *modelSide) error { return os.WriteFile(s.path(fresh), data, 0o644) })
	case 11:
		m.do("stat "+old, func(s *modelSide) (any, error) { return describeInfo(os.Stat(s.path(old))) })
	}
}

func (m *model) open(slot int) {
	name := pick(m, m.oldName(), m.oldName(), m.newName())
	flags := pick(m, os.O_RDWR, os.O_RDWR, os.O_RDWR, os.O_WRONLY, os.O_RDONLY) |
		pick(m, 0, os.O_CREATE, os.O_CREATE, os.O_CREATE|os.O_EXCL)
	if flags&syscall.O_ACCMODE != os.O_RDONLY {
		flags |= pick(m, 0, 0, os.O_TRUNC, os.O_APPEND)
	} else if info, err := os.Stat(m.real.path(name)); err == nil && info.IsDir() {
		return
	}
	m.try(fmt.Sprintf("open %s %#o as %d", name, flags, slot), func(s *modelSide) (err error) {
		s.files[slot], err = os.OpenFile(s.path(name), flags, 0o640)
		return err
	})
}

func (m *model) stepOnFile(slot int) {
	off, data := m.offset(), m.data()
	on := func(what string, operation func(*os.File) (any, error)) {
		m.do(fmt.Sprint(what, " ", slot, " at ", off, " length ", len(data)), func(s *modelSide) (any, error) { return operation(s.files[slot]) })
	}
	switch m.random.IntN(14) {
	case 0, 1, 2:
		on("pwrite", func(f *os.File) (any, error) { return syscall.Pwrite(int(f.Fd()), data, off) })
	case 3, 4:
		on("write", func(f *os.File) (any, error) { return f.Write(data) })
	case 5, 6, 7:
		on("read", func(f *os.File) (any, error) {
			dropPages(f)
			read, err := io.ReadAll(io.NewSectionReader(f, off, int64(len(data))))
			return fmt.Sprint(len(read), " ", testlake.SHA256(read)), err
		})
	case 8:
		on("ftruncate", func(f *os.File) (any, error) { return nil, f.Truncate(off) })
	case 9:
		on("fsync", func(f *os.File) (any, error) { return nil, f.Sync() })
	case 10:
		on("fstat", func(f *os.File) (any, error) { return describeInfo(f.Stat()) })
	case 11:
		on("fchmod", func(f *os.File) (any, error) { return nil, f.Chmod(0o600 | fs.FileMode(len(data))&0o177) })
	default:
		m.try(fmt.Sprint("close ", slot), func(s *modelSide) error { return s.close(slot) })
	}
}

// describeTree returns a line for everything beneath a folder.
func describeTree(dir string) (lines []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		var data []byte
		if !entry.IsDir() {
			data, err = os.ReadFile(filepath.Join(dir, name))
		}
		info, statErr := describeInfo(os.Stat(filepath.Join(dir, name)))
		lines = append(lines, fmt.Sprintln(name, info, testlake.SHA256(data)))
		return cmp.Or(err, statErr)
	})
	return lines, err
}

func (m *model) compareTrees() {
	m.do("compare the trees", func(s *modelSide) (any, error) { return describeTree(s.dir) })
}

func (m *model) closeAll() {
	for slot := range m.real.files {
		m.try(fmt.Sprint("close ", slot), func(s *modelSide) error { return s.close(slot) })
	}
}

// modelSeeds is read before TestMain clears the environment. Set it to try more seeds.
var modelSeeds, _ = strconv.ParseUint(os.Getenv("ICEFS_MODEL_SEEDS"), 10, 64)

func TestWriteModel(t *testing.T) {
	t.Parallel()
	for seed := range max(modelSeeds, 1) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onDiskAndS3(t, func(t *testing.T, site *writeSite) { runModel(t, site, seed) })
		})
	}
}

func runModel(t *testing.T, site *writeSite, seed uint64) {
	const stepsPerMount = 150
	mounts := testlake.Sample(2, 4)
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), noise: noise(seed, 3*mebibyte), real: modelSide{dir: t.TempDir()}}
	for round := 0; ; round++ {
		mount := site.mount("--rw")
		t.Cleanup(func() {
			for slot := range m.real.files {
				_, _ = m.real.close(slot), m.mounted.close(slot)
			}
		})
		m.mounted.dir = mount.path("model")
		require.NoError(t, os.MkdirAll(m.mounted.dir, 0o700))
		if m.compareTrees(); round == mounts {
			break
		}
		for range stepsPerMount {
			switch slot := m.random.IntN(len(m.real.files)); {
			case m.random.IntN(3) == 0:
				m.stepOnName()
			case m.real.files[slot] == nil:
				m.open(slot)
			default:
				m.stepOnFile(slot)
			}
		}
		m.compareTrees()
		m.closeAll()
		mount.unmount()
	}
	// One record for each file and folder, and nothing else, is left beside them.
	lines, err := describeTree(m.real.dir)
	require.NoError(t, err)
	hidden := slices.DeleteFunc(site.names(), func(name string) bool {
		return !strings.HasPrefix(name, "_icefs/") || strings.HasPrefix(name, "_icefs/files/") || name == "_icefs/lock"
	})
	require.Len(t, hidden, len(lines)+1)
}
