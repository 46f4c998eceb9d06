package main

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"
)

func benchVerify(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, fmt.Sprintf("Each table has one data file of %d MiB, in the page cache. Times are of the whole process. "+
		"`icefs verify` uses every core; sha256sum reads the same stored files on one.", e.mebibytes))
	if err := compareVerify(ctx, e, r, "AGS1", "avro"); err != nil {
		return err
	}
	return compareVerify(ctx, e, r, "Parquet", "parquet")
}

func compareVerify(ctx context.Context, e *env, r *report, label, format string) error {
	table, err := e.bigTable(ctx, format)
	if err != nil {
		return err
	}
	var stored []string
	var size int64
	err = filepath.WalkDir(table.folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		n, err := drain(path, mib) // which also brings it into the page cache
		stored, size = append(stored, path), size+n
		return err
	})
	if err != nil {
		return err
	}
	speedOf := func(program string, args ...string) (float64, error) {
		start := time.Now()
		err := run(ctx, program, args...)
		return float64(size) / mib / time.Since(start).Seconds(), err
	}
	speed := r.add(row{measure: label + ", verify", unit: "MiB/s", peerName: "sha256sum", atLeast: 1})
	for range e.runs { // the two take turns, so that a busy spell slows both
		ours, err := speedOf(e.icefs, "verify", table.folder, "--key-file", table.keyFile)
		if err != nil {
			return err
		}
		theirs, err := speedOf("sha256sum", stored...)
		if err != nil {
			return err
		}
		speed.icefs, speed.peer = append(speed.icefs, ours), append(speed.peer, theirs)
	}
	return nil
}
