package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"icefs/kms"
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
	list := r.add(row{measure: "`icefs ls`", unit: "s", peerName: "Java's planning", atMost: 0.25})
	memory := r.add(row{measure: "`icefs ls`, peak memory", unit: "MiB", peerName: "200 MB", peer: []float64{200e6 / mib}, atMost: 1})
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
	return e.timeMending(ctx, r, list.icefs, folder, keyFile)
}

func (e *env) timeMending(ctx context.Context, r *report, listings []float64, folder, keyFile string) error {
	bothKeys := filepath.Join(e.scratch, "both-keys.json")
	keys, err := os.ReadFile(keyFile)
	if err = errors.Join(err, os.WriteFile(bothKeys, keys, 0o600), kms.AddKey(bothKeys, "next")); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(filepath.Join(folder, "detached")) }()
	for _, job := range []struct {
		measure string
		args    []string
	}{
		{"`icefs repair`'s plan to drop them all", []string{"repair", "--drop-unreadable"}},
		{"`icefs expire`'s plan", []string{"expire", "--keep", "1", "--older-than", "0s"}},
		{"`icefs rekey`", []string{"rekey", "--to-key-id", "next", "--apply", "--detached"}},
	} {
		times := r.add(row{measure: job.measure, unit: "s", peerName: "`icefs ls`", peer: listings, atMost: 2})
		for range e.runs {
			t, err := timed(ctx, "", e.icefs, append(job.args, folder, "--key-file", bothKeys)...)
			if times.icefs = append(times.icefs, t.seconds); err != nil {
				return err
			}
		}
	}
	return nil
}
