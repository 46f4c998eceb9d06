package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

func benchRandom(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, fmt.Sprintf("One thread reads 4 KiB once in every second MiB of a %d MiB file, in random order, on a fresh mount, "+
		"so each read misses every cache but that of the ciphertext. To authenticate 4 KiB, icefs must decrypt a whole "+
		"AGS1 block or Parquet page, of 1 MiB; rclone's blocks have 64 KiB, and gocryptfs's 4 KiB.", e.mebibytes))
	if err := compareRandom(ctx, e, r, "AGS1", "avro"); err != nil {
		return err
	}
	return compareRandom(ctx, e, r, "Parquet", "parquet")
}

func compareRandom(ctx context.Context, e *env, r *report, label, format string) error {
	table, err := e.bigTable(ctx, format)
	if err != nil {
		return err
	}
	ours := subject{e.icefsMount(table.folder, "--key-file", table.keyFile), table.folder, table.path, table.file.Size()}
	for _, peer := range []struct {
		name   string
		make   func(context.Context) (filesystem, string, error)
		target float64
	}{{"rclone crypt", e.newLocalCrypt, 3}, {"gocryptfs", e.newGocryptfs, 0}} {
		theirs := subject{path: "plaintext", size: ours.size}
		if theirs.fs, theirs.cipherDir, err = peer.make(ctx); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(theirs.cipherDir) }()
		if err := errors.Join(checkAndCopy(ctx, ours, theirs, table.file), warm(theirs.cipherDir)); err != nil {
			return err
		}
		rate := r.add(row{measure: label + ", random 4 KiB reads", unit: "reads/s", peerName: peer.name, atLeast: peer.target})
		err := rate.takeTurns(ctx, e.runs, ours.fs, theirs.fs, func(dir string, isOurs bool) (float64, error) {
			if isOurs {
				return randomReads(filepath.Join(dir, ours.path), ours.size)
			}
			return randomReads(filepath.Join(dir, theirs.path), theirs.size)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func randomReads(path string, size int64) (perSecond float64, err error) {
	const stride, page = 2 * mib, 4096
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	random, buffer := rand.New(rand.NewPCG(1, 1)), make([]byte, page)
	order := random.Perm(int(size / stride))
	start := time.Now()
	for _, i := range order {
		if _, err := file.ReadAt(buffer, int64(i)*stride+page*(1+random.Int64N(255))); err != nil {
			return 0, err
		}
	}
	return float64(len(order)) / time.Since(start).Seconds(), nil
}

// newLocalCrypt makes an empty rclone crypt volume on the disk, with default settings.
func (e *env) newLocalCrypt(ctx context.Context) (fs filesystem, cipherDir string, err error) {
	program, err := e.peer(ctx, "rclone", "rclone")
	if err != nil {
		return fs, "", err
	}
	if cipherDir, err = os.MkdirTemp(e.scratch, "rclone-"); err != nil {
		return fs, "", err
	}
	password, err := exec.CommandContext(ctx, program, "obscure", "benchmark").Output()
	mount := []string{program, "mount", "--config", "", "--crypt-remote", cipherDir, "--crypt-password", string(bytes.TrimSpace(password)), ":crypt:"}
	return filesystem{mount, []string{fusermount(), "-u"}}, cipherDir, err
}
