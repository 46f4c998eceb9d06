package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

func benchMillion(ctx context.Context, e *env, r *report) error {
	const snapshots, filesEach = 500, 2000
	r.notes = append(r.notes, "Java wrote the table's manifests: 500 snapshots add 2,000 files each, with statistics for 20 columns. "+
		"The data files themselves are absent. Java's time is that of a process that plans a scan of the current snapshot.")
	lake, err := e.javaLake(ctx, "million", "WriteMany", fmt.Sprint(snapshots), fmt.Sprint(filesEach))
	if err != nil {
		return err
	}
	folder, keyFile := filepath.Join(lake, "warehouse/many"), filepath.Join(lake, "keys.json")
	metadata, err := filepath.Glob(filepath.Join(folder, "metadata/*.metadata.json"))
	if err != nil || len(metadata) == 0 {
		return fmt.Errorf("%s has no metadata: remove it, and run again", lake)
	}
	mountpoint, err := os.MkdirTemp(e.scratch, "mount-")
	if err = errors.Join(err, warm(folder)); err != nil {
		return err
	}
	list := r.add(row{measure: "`icefs ls`", unit: "s", peerName: "Java's planning", atMost: 0.5})
	memory := r.add(row{measure: "`icefs ls`, peak memory", unit: "MiB", peerName: "500 MB", peer: []float64{500e6 / mib}, atMost: 1})
	mount := r.add(row{measure: "`icefs mount` returns", unit: "s", peerName: "Java's planning", atMost: 0.1})
	for range e.runs {
		java, err := timed(ctx, "", filepath.Join(e.root, "interop/java/run"), "PlanFiles", lake, keyFile, slices.Max(metadata))
		if err != nil {
			return err
		}
		listed, err := timed(ctx, "", e.icefs, "ls", folder, "--key-file", keyFile)
		if err != nil {
			return err
		} else if listed.lines < snapshots*filesEach {
			return fmt.Errorf("icefs ls printed only %d lines", listed.lines)
		}
		mounted, err := timed(ctx, "", e.icefs, "mount", folder, mountpoint, "--key-file", keyFile, "--log-file", os.DevNull)
		if err != nil {
			return err
		}
		if err := run(context.WithoutCancel(ctx), e.icefs, "unmount", mountpoint); err != nil {
			return err
		}
		list.icefs, list.peer = append(list.icefs, listed.seconds), append(list.peer, java.seconds)
		mount.icefs, mount.peer = append(mount.icefs, mounted.seconds), list.peer
		memory.icefs = append(memory.icefs, listed.peakMiB)
	}
	return nil
}
