package main

import (
	"cmp"
	"context"
	"io"
	"log"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"icefs/keymeta"
)

// A shape is one way for a table to be large. tenths is 1 or 10.
type shape struct {
	name    string
	fill    func(s *synthetic, tenths int) error
	measure func(s *synthetic) (timing, error)
}

func benchGrowth(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, "Linear growth is a ratio of 10, and start-up makes it less. Each of the snapshots has a list, a manifest and a file of its own. "+
		"The large metadata.json is nearly all keys. The Parquet file is read from start to end through a fresh mount, "+
		"into memory that has just been used.")
	command := func(name string) func(*synthetic) (timing, error) {
		return func(s *synthetic) (timing, error) {
			return timed(ctx, "", e.icefs, name, s.folder, "--key-file", s.keyFile)
		}
	}
	largeFile := func(s *synthetic, tenths int) error {
		return s.add("data/0", "PARQUET", func(dst io.Writer, key keymeta.Metadata) error { return writeParquet(dst, int64(tenths)*500e6, &key) })
	}
	mountedRead := func(flags int) func(*synthetic) (timing, error) {
		return func(s *synthetic) (timing, error) { return e.timeMountedRead(ctx, s, flags) }
	}
	for _, shape := range []shape{
		{"`icefs log` of 10,000 snapshots", func(s *synthetic, tenths int) error { return s.overwrite(ctx, 1000*tenths) }, command("log")},
		{"`icefs ls` with a 40 MB metadata.json", func(s *synthetic, tenths int) error {
			const entrySize = 202
			key, err := keymeta.Generate(16)
			for i := 0; i < tenths*4e6/entrySize && err == nil; i++ {
				err = s.seal(ctx, key)
			}
			return cmp.Or(err, s.addBytes("data/0", nil))
		}, command("ls")},
		{"Reading a 5 GB Parquet file", largeFile, mountedRead(0)},
		{"Reading it with `O_DIRECT`", largeFile, mountedRead(syscall.O_DIRECT)},
	} {
		if err := compareSizes(ctx, e, r, shape); err != nil {
			return err
		}
	}
	return nil
}

func compareSizes(ctx context.Context, e *env, r *report, shape shape) error {
	log.Print("growth: ", shape.name)
	var seconds, peaks [2][]float64
	for i, tenths := range []int{10, 1} {
		table, err := e.synthesize(ctx, func(s *synthetic) error { return shape.fill(s, tenths) })
		if err != nil {
			return err
		}
		settle()
		for range e.runs {
			t, err := shape.measure(table)
			if err != nil {
				return err
			}
			seconds[i], peaks[i] = append(seconds[i], t.seconds), append(peaks[i], t.peakMiB)
		}
		table.remove()
	}
	const peer = "a tenth of the size"
	r.add(row{measure: shape.name, unit: "s", peerName: peer, icefs: seconds[0], peer: seconds[1], atMost: 10})
	r.add(row{measure: "Its peak memory", unit: "MiB", peerName: peer, icefs: peaks[0], peer: peaks[1], atMost: 10})
	return nil
}

func (e *env) timeMountedRead(ctx context.Context, s *synthetic, flags int) (t timing, err error) {
	if err := warm(s.folder); err != nil {
		return t, err
	}
	err = e.icefsMount(s.folder, "--key-file", s.keyFile).with(ctx, func(dir string, pid int) error {
		path := filepath.Join(dir, "data/0")
		info, err := os.Stat(path)
		if err == nil {
			err = touchMemory(info.Size())
		}
		if err != nil {
			return err
		}
		start := time.Now()
		if _, err := drainWith(path, mib, flags); err != nil {
			return err
		}
		t.seconds = time.Since(start).Seconds()
		peak, err := peakRSS(pid)
		t.peakMiB = peak / mib
		return err
	})
	return t, err
}
