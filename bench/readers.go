package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	readers = 64
	// Each reader's file is the same noise from another offset.
	readerSkew = 4099
)

func benchReaders(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, "Each of 64 threads reads a file of its own and checks every byte: half of them in order, and half "+
		"in 256 KiB pieces at random, which fills the cache. Goroutines and descriptors are counted before and after.")
	for _, cache := range []int{32 * mib, cacheSize} {
		if err := stress(ctx, e, r, cache); err != nil {
			return err
		}
	}
	return nil
}

func stress(ctx context.Context, e *env, r *report, cache int) error {
	size := 10 * cache / readers
	source := noise(size + readers*readerSkew)
	content := func(i int) []byte { return source[i*readerSkew:][:size] }
	table, err := e.synthesize(ctx, func(s *synthetic) (err error) {
		for i := 0; i < readers && err == nil; i++ {
			err = s.addBytes(fmt.Sprint("data/", i), content(i))
		}
		return err
	})
	if err != nil {
		return err
	}
	defer table.remove()
	label := fmt.Sprintf("%d MiB cache, ", cache/mib)
	return e.icefsMount(table.folder, "--key-file", table.keyFile, "--cache-size", fmt.Sprint(cache)).with(ctx, func(dir string, pid int) error {
		goroutines, descriptors, err := idleCounts(dir, pid)
		if err != nil {
			return err
		}
		var group errgroup.Group
		for i := range readers {
			group.Go(func() error { return checkFile(filepath.Join(dir, fmt.Sprint("data/", i)), content(i), i%2 == 0) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		peak, err := peakRSS(pid)
		if err != nil {
			return err
		}
		goroutinesAfter, descriptorsAfter, err := idleCounts(dir, pid)
		r.add(row{measure: label + "peak memory", unit: "MiB", peerName: "cache size + 100 MB", atMost: 1,
			icefs: []float64{peak / mib}, peer: []float64{(float64(cache) + memoryOverhead) / mib}})
		// go-fuse keeps a few spare readers of requests once it has been busy.
		r.add(row{measure: label + "goroutines after", peerName: "before, and 2 spare", atMost: 1, icefs: []float64{goroutinesAfter}, peer: []float64{goroutines + 2}})
		r.add(row{measure: label + "descriptors after", peerName: "before", atMost: 1, icefs: []float64{descriptorsAfter}, peer: []float64{descriptors}})
		return err
	})
}

func checkFile(path string, want []byte, inOrder bool) error {
	const piece = 256 << 10
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	buffer := make([]byte, piece)
	for next, shuffled := range rand.Perm(len(want) / piece) {
		if !inOrder {
			next = shuffled
		}
		if _, err := file.ReadAt(buffer, int64(next*piece)); err != nil {
			return err
		}
		if !bytes.Equal(buffer, want[next*piece:][:piece]) {
			return fmt.Errorf("%s has wrong bytes at offset %d", path, next*piece)
		}
	}
	return nil
}

func idleCounts(dir string, pid int) (goroutines, descriptors float64, err error) {
	time.Sleep(time.Second) // the kernel releases files after close returns
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	if err != nil {
		return 0, 0, fmt.Errorf("only root can count the daemon's descriptors: %w", err)
	}
	var status struct{ Goroutines float64 }
	data, err := os.ReadFile(filepath.Join(dir, ".icefs/status.json"))
	if err == nil {
		err = json.Unmarshal(data, &status)
	}
	return status.Goroutines, float64(len(open)), err
}
