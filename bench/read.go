package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"icefs/internal/testkit/testlake"
)

const (
	mib = 1 << 20

	cacheSize      = 256 * mib
	memoryOverhead = 100e6 // what the daemon may hold beyond its cache
)

func benchRead(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, fmt.Sprintf("One thread reads a %d MiB file from start to end. The first read is on a fresh mount, "+
		"with the ciphertext in the page cache; the second opens the file again on the same mount. "+
		"Before each first read, of either filesystem, as much memory as the file takes is used and freed. "+
		"gocryptfs holds the same plaintext. Memory is the highest of all runs, with `--cache-size %dMiB`.", e.mebibytes, cacheSize/mib))
	if err := compareReads(ctx, e, r, "AGS1", "avro"); err != nil {
		return err
	}
	return compareReads(ctx, e, r, "Parquet", "parquet")
}

func compareReads(ctx context.Context, e *env, r *report, label, format string) error {
	table, err := e.bigTable(ctx, format)
	if err != nil {
		return err
	}
	gocryptfs, cipherDir, err := e.newGocryptfs(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(cipherDir) }()
	icefs := e.icefsMount(table.folder, "--key-file", table.keyFile, "--cache-size", fmt.Sprintf("%dMiB", cacheSize/mib))
	ours := subject{icefs, table.folder, table.path, table.file.Size()}
	theirs := subject{gocryptfs, cipherDir, "plaintext", table.file.Size()}
	log.Printf("read: checking the %s bytes and copying them to gocryptfs", label)
	if err := checkAndCopy(ctx, ours, theirs, table.file); err != nil {
		return err
	}

	var peaks []float64
	for _, size := range []struct {
		name          string
		bytes, flags  int
		first, second float64 // the targets
	}{{"1 MiB at a time", mib, 0, 1.5, 2}, {"4 KiB at a time", 4096, 0, 1, 2}, {"1 MiB at a time with `O_DIRECT`", mib, syscall.O_DIRECT, 0, 0}} {
		log.Printf("read: timing %s, %s", label, size.name)
		speed := func(pass string, target float64) *row {
			measure := fmt.Sprintf("%s, %s read, %s", label, pass, size.name)
			return r.add(row{measure: measure, unit: "MiB/s", peerName: "gocryptfs", atLeast: target})
		}
		first, second := speed("first", size.first), speed("second", size.second)
		for range e.runs { // the two take turns, so that a busy spell slows both
			a, err := ours.measure(ctx, size.bytes, size.flags)
			if err != nil {
				return err
			}
			b, err := theirs.measure(ctx, size.bytes, size.flags)
			if err != nil {
				return err
			}
			first.icefs, first.peer = append(first.icefs, a.first), append(first.peer, b.first)
			second.icefs, second.peer = append(second.icefs, a.second), append(second.peer, b.second)
			peaks = append(peaks, a.peakRSS)
		}
	}
	r.add(row{
		measure: label + ", peak memory", unit: "MiB", peerName: "cache size + 100 MB", atMost: 1,
		icefs: []float64{slices.Max(peaks) / mib}, peer: []float64{(cacheSize + memoryOverhead) / mib},
	})
	return nil
}

// subject is one file in one encrypted filesystem.
type subject struct {
	fs        filesystem
	cipherDir string
	path      string
	size      int64
}

// checkAndCopy compares what icefs serves with what Java read, and stores it in the peer.
func checkAndCopy(ctx context.Context, ours, theirs subject, want testlake.File) error {
	// Neither collecting the plaintext nor writing it back may overlap the timing.
	defer settle()
	defer debug.FreeOSMemory()
	var plaintext []byte
	err := ours.fs.with(ctx, func(dir string, _ int) (err error) {
		plaintext, err = os.ReadFile(filepath.Join(dir, ours.path))
		return err
	})
	if err != nil {
		return err
	}
	if err := testlake.CheckPlaintext(plaintext, want); err != nil {
		return fmt.Errorf("icefs served wrong bytes for %s: %w", ours.path, err)
	}
	return theirs.fs.with(ctx, func(dir string, _ int) error {
		return os.WriteFile(filepath.Join(dir, theirs.path), plaintext, 0o600)
	})
}

type readSample struct {
	first, second float64 // MiB/s
	peakRSS       float64
}

func (s subject) measure(ctx context.Context, readSize, flags int) (sample readSample, err error) {
	if err := warm(s.cipherDir); err != nil {
		return sample, err
	}
	err = s.fs.with(ctx, func(dir string, pid int) error {
		if err := touchMemory(s.size); err != nil {
			return err
		}
		for _, speed := range []*float64{&sample.first, &sample.second} {
			start := time.Now()
			n, err := drainWith(filepath.Join(dir, s.path), readSize, flags)
			if err != nil {
				return err
			}
			*speed = float64(n) / mib / time.Since(start).Seconds()
			if n != s.size {
				return fmt.Errorf("read %d bytes of %s, want %d", n, s.path, s.size)
			}
		}
		sample.peakRSS, err = peakRSS(pid)
		return err
	})
	return sample, err
}

// warm brings every file under dir into the page cache.
func warm(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			_, err = drain(path, mib)
		}
		return err
	})
}

// drain reads a file to its end. io.Copy would choose its own read size.
func drain(path string, readSize int) (total int64, err error) { return drainWith(path, readSize, 0) }

func drainWith(path string, readSize, flags int) (total int64, err error) {
	file, err := os.OpenFile(path, os.O_RDONLY|flags, 0)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	buffer := make([]byte, readSize)
	for {
		n, err := file.Read(buffer)
		total += int64(n)
		if errors.Is(err, io.EOF) {
			return total, nil
		}
		if err != nil {
			return total, err
		}
	}
}
