package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

const (
	folders, filesPerFolder = 100, 1000
	smallSize               = 4096
	// The files of ten folders, data/00 to data/09, are read.
	catScript, catFiles = "printf '%s\\0' data/0?/* | xargs -0 cat", 10 * filesPerFolder
)

func benchFiles(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, fmt.Sprintf("%d folders hold %d files each. Those that are read have about %d bytes, and the others no rows. "+
		"Each command runs on a fresh mount, so icefs's time includes reading the manifests. The ciphertext is in the page cache.",
		folders, filesPerFolder, smallSize))
	gocryptfs, cipherDir, err := e.newGocryptfs(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(cipherDir) }()
	log.Print("files: writing the files for gocryptfs")
	err = gocryptfs.with(ctx, func(dir string, _ int) error {
		made := ""
		return eachFile(noise(smallSize), nil, func(name string, data []byte) error {
			if dir := filepath.Dir(filepath.Join(dir, name)); dir != made {
				made = dir
				if err := os.MkdirAll(dir, 0o700); err != nil {
					return err
				}
			}
			return os.WriteFile(filepath.Join(dir, name), data, 0o600)
		})
	})
	if err != nil {
		return err
	}
	err = compareFiles(ctx, e, r, "AGS1", gocryptfs, func(s *synthetic) error { return eachFile(noise(smallSize), nil, s.addBytes) })
	if err != nil {
		return err
	}
	return compareFiles(ctx, e, r, "Parquet", gocryptfs, func(s *synthetic) error {
		small, smallErr := smallParquet(smallSize)
		empty, emptyErr := smallParquet(0)
		if err := errors.Join(smallErr, emptyErr); err != nil {
			return err
		}
		return eachFile(small, empty, s.addParquet)
	})
}

// eachFile writes small into the files that are read, and empty into those that are only listed.
func eachFile(small, empty []byte, write func(name string, data []byte) error) (err error) {
	for i := 0; i < folders*filesPerFolder && err == nil; i++ {
		if i == catFiles {
			small = empty
		}
		err = write(fmt.Sprintf("data/%02d/%05d-0-61b0ab1f-c6a0-41d8-acac-8f0d6790fb45", i/filesPerFolder, i), small)
	}
	return err
}

func compareFiles(ctx context.Context, e *env, r *report, label string, gocryptfs filesystem, fill func(*synthetic) error) error {
	log.Printf("files: writing the %s files", label)
	table, err := e.synthesize(ctx, fill)
	if err != nil {
		return err
	}
	defer table.remove()
	settle()
	icefs := e.icefsMount(table.folder, "--key-file", table.keyFile)
	for _, job := range []struct {
		measure, script string
		complete        func(timing) bool
	}{
		{"`ls -lR` of 100,000 files", "ls -lR data", func(t timing) bool { return t.lines > folders*filesPerFolder }},
		{"`cat` of 10,000 small files", catScript, func(t timing) bool { return t.bytes >= catFiles*smallSize }},
	} {
		times := r.add(row{measure: label + ", " + job.measure, unit: "s", peerName: "gocryptfs", atMost: 1})
		err := times.takeTurns(ctx, e.runs, icefs, gocryptfs, func(dir string, _ bool) (float64, error) {
			t, err := timed(ctx, dir, "sh", "-c", job.script)
			if err == nil && !job.complete(t) {
				err = fmt.Errorf("%s printed only %d bytes", job.script, t.bytes)
			}
			return t.seconds, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// takeTurns samples icefs and its peer alternately, each on a fresh mount, so that a busy spell slows both.
func (r *row) takeTurns(ctx context.Context, runs int, icefs, peer filesystem, measure func(dir string, ours bool) (float64, error)) error {
	for i := range 2 * runs {
		fs, samples := icefs, &r.icefs
		if i%2 == 1 {
			fs, samples = peer, &r.peer
		}
		err := fs.with(ctx, func(dir string, _ int) error {
			sample, err := measure(dir, i%2 == 0)
			*samples = append(*samples, sample)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
