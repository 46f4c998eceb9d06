package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"icefs/internal/base/demo"
)

const writtenSize = 1 << 30

func benchWrite(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, "One thread writes a new 1 GiB file from start to end on a fresh mount. The time includes fsync and close. "+
		"Each file is then read back and compared. Memory is the highest of all runs, before that read.")
	lake, err := os.MkdirTemp(e.scratch, "lake-")
	if err != nil {
		return err
	}
	table, keyFile, err := demo.Unpack(lake)
	if err != nil {
		return err
	}
	gocryptfs, _, err := e.newGocryptfs(ctx)
	if err != nil {
		return err
	}
	icefs := e.icefsMount(table, "--rw", "--key-file", keyFile)
	var ourPeaks, theirPeaks []float64
	for _, size := range []int{mib, 128 << 10} {
		log.Printf("write: timing writes of %d KiB", size>>10)
		chunk := make([]byte, size)
		_, _ = rand.Read(chunk) // never fails
		speed := r.add(row{measure: fmt.Sprintf("1 GiB with fsync, %d KiB at a time", size>>10), unit: "MiB/s", peerName: "gocryptfs", atLeast: 1})
		for range e.runs { // the two take turns, so that a busy spell slows both
			ours, ourPeak, err := measureWrite(ctx, icefs, chunk)
			if err != nil {
				return err
			}
			theirs, theirPeak, err := measureWrite(ctx, gocryptfs, chunk)
			if err != nil {
				return err
			}
			speed.icefs, speed.peer = append(speed.icefs, ours), append(speed.peer, theirs)
			ourPeaks, theirPeaks = append(ourPeaks, ourPeak), append(theirPeaks, theirPeak)
		}
	}
	r.add(row{
		measure: "Peak memory", unit: "MiB", peerName: "gocryptfs",
		icefs: []float64{slices.Max(ourPeaks) / mib}, peer: []float64{slices.Max(theirPeaks) / mib},
	})
	return nil
}

// measureWrite returns MiB/s, and the daemon's peak memory in bytes.
func measureWrite(ctx context.Context, fs filesystem, chunk []byte) (speed, peak float64, err error) {
	settle() // the previous run's work must not fall into this one
	err = fs.with(ctx, func(dir string, pid int) error {
		path, start := filepath.Join(dir, "written"), time.Now()
		if err := writeRepeated(path, chunk); err != nil {
			return err
		}
		speed = writtenSize / mib / time.Since(start).Seconds()
		peak, err = peakRSS(pid)
		return errors.Join(err, checkRepeated(path, chunk), os.Remove(path))
	})
	return speed, peak, err
}

func writeRepeated(path string, chunk []byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	for written := 0; written < writtenSize && err == nil; written += len(chunk) {
		_, err = file.Write(chunk)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

func checkRepeated(path string, chunk []byte) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	buffer := make([]byte, len(chunk))
	for off := 0; off < writtenSize; off += len(chunk) {
		if _, err := io.ReadFull(file, buffer); err != nil {
			return err
		}
		if !bytes.Equal(buffer, chunk) {
			return fmt.Errorf("%s has other bytes at %d than were written", path, off)
		}
	}
	return nil
}
