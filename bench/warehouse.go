package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

func benchWarehouse(ctx context.Context, e *env, r *report) error {
	const overhead = 150e6
	r.notes = append(r.notes, "Each table is a copy of one that Java wrote, with three snapshots. Reading one means its `.icefs/rows/current.jsonl`. "+
		"Goroutines and descriptors are counted after the first 100 tables, when as many are open as ever stay so, and after the last.")
	lake, sizes := filepath.Join(e.root, "testdata/lake"), []int{100, 1000}
	flags := []string{"--key-file", filepath.Join(lake, "keys.json"), "--cache-size", fmt.Sprintf("%dMiB", cacheSize/mib)}
	folderOf := func(size int) string { return filepath.Join(e.scratch, fmt.Sprint("warehouse-", size)) }
	nameOf := func(i int) string { return fmt.Sprintf("db%d/table%d", i/50, i) }
	for _, size := range sizes {
		for i := range size {
			if err := os.CopyFS(filepath.Join(folderOf(size), nameOf(i)), os.DirFS(filepath.Join(lake, "warehouse/parquet_basic"))); err != nil {
				return err
			}
		}
	}
	settle()
	mount := func(args ...string) measurement {
		return func() (float64, error) {
			mountpoint, err := os.MkdirTemp(e.scratch, "mount-")
			if err != nil {
				return 0, err
			}
			t, err := timed(ctx, "", e.icefs, slices.Concat([]string{"mount", "--log-file", os.DevNull}, args, []string{mountpoint}, flags)...)
			return t.seconds, errors.Join(err, run(context.WithoutCancel(ctx), e.icefs, "unmount", mountpoint))
		}
	}
	returns := r.add(row{measure: "`mount -r` of 1,000 tables returns", unit: "s", peerName: "one table", atMost: 2})
	if err := returns.alternate(e.runs, mount("-r", folderOf(1000)), mount(filepath.Join(folderOf(1000), nameOf(0)))); err != nil {
		return err
	}
	growth := r.add(row{measure: "Reading them all", unit: "s", peerName: "100 tables", atMost: 10})
	memory := r.add(row{measure: "Peak memory", unit: "MiB", peerName: "cache size + 150 MB", peer: []float64{(cacheSize + overhead) / mib}, atMost: 1})
	goroutines := r.add(row{measure: "Goroutines after", peerName: "before, and 2 spare", atMost: 1})
	descriptors := r.add(row{measure: "Descriptors after", peerName: "before", atMost: 1})
	readAll := func(size int) measurement {
		return func() (seconds float64, _ error) {
			err := e.icefsMount(folderOf(size), append([]string{"-r"}, flags...)...).with(ctx, func(dir string, pid int) error {
				read := func(from, to int) (err error) {
					start := time.Now()
					for i := from; i < to && err == nil; i++ {
						_, err = drain(filepath.Join(dir, nameOf(i), ".icefs/rows/current.jsonl"), mib)
					}
					seconds += time.Since(start).Seconds()
					return err
				}
				if err := read(0, 100); err != nil || size == 100 {
					return err
				}
				goroutinesBefore, descriptorsBefore, err := idleCounts(dir, pid)
				if err = errors.Join(err, read(100, size)); err != nil {
					return err
				}
				peak, peakErr := peakRSS(pid)
				goroutinesAfter, descriptorsAfter, err := idleCounts(dir, pid)
				memory.icefs = append(memory.icefs, peak/mib)
				goroutines.icefs, goroutines.peer = append(goroutines.icefs, goroutinesAfter), append(goroutines.peer, goroutinesBefore+2)
				descriptors.icefs, descriptors.peer = append(descriptors.icefs, descriptorsAfter), append(descriptors.peer, descriptorsBefore)
				return errors.Join(peakErr, err)
			})
			return seconds, err
		}
	}
	return growth.alternate(e.runs, readAll(1000), readAll(100))
}
