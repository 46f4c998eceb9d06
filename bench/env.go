package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"icefs/internal/testkit/testlake"
)

// env is what every benchmark shares.
type env struct {
	root      string
	runs      int
	mebibytes int

	icefs   string // the binary under test
	cache   string // kept between runs: generated tables and installed peers
	scratch string // removed at exit; on the same disk as cache
}

func (e *env) makeFolders() error {
	userCache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	e.cache = filepath.Join(userCache, "icefs-bench")
	if err := os.MkdirAll(e.cache, 0o755); err != nil {
		return err
	}
	e.scratch, err = os.MkdirTemp(e.cache, "scratch-")
	return err
}

func (e *env) findIcefs(ctx context.Context) error {
	if e.icefs = os.Getenv("ICEFS"); e.icefs != "" {
		return nil
	}
	e.icefs = filepath.Join(e.scratch, "icefs")
	return run(ctx, "env", "CGO_ENABLED=0", "go", "build", "-C", e.root, "-o", e.icefs, "./cmd/icefs")
}

// peer finds a program on PATH, or else installs the conda-forge package spec into the cache.
func (e *env) peer(ctx context.Context, program, spec string) (string, error) {
	prefix := filepath.Join(e.cache, "peers", program)
	installed := filepath.Join(prefix, "bin", program)
	for _, candidate := range []string{program, installed} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	log.Printf("installing %s from conda-forge", spec)
	if err := run(ctx, "micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", spec); err != nil {
		return "", fmt.Errorf("put %s or micromamba on PATH: %w", program, err)
	}
	return installed, nil
}

// javaLake returns the folder that a program in interop/java writes, running it the first time only.
func (e *env) javaLake(ctx context.Context, name, program string, args ...string) (string, error) {
	lake := filepath.Join(e.cache, name)
	if _, err := os.Stat(lake); err == nil {
		return lake, nil
	}
	log.Printf("writing %s with Iceberg for Java, which needs JDK 17 and Maven", lake)
	partial := filepath.Join(e.scratch, name)
	if err := run(ctx, filepath.Join(e.root, "interop/java/run"), append([]string{program, partial}, args...)...); err != nil {
		return "", err
	}
	return lake, os.Rename(partial, lake)
}

// bigTable is an encrypted table with one large data file.
type bigTable struct {
	folder, keyFile string
	path            string // of the data file, from the table's folder
	file            testlake.File
}

// bigTable returns the table whose data is in the format "avro" or "parquet".
func (e *env) bigTable(ctx context.Context, format string) (*bigTable, error) {
	size := strconv.Itoa(e.mebibytes)
	lake, err := e.javaLake(ctx, "big-"+size, "WriteBig", size)
	if err != nil {
		return nil, err
	}
	folder := filepath.Join(lake, "warehouse", "big_"+format)
	text, err := os.ReadFile(filepath.Join(folder, "expected.json"))
	if err != nil {
		return nil, err
	}
	var expected testlake.Expected
	if err := json.Unmarshal(text, &expected); err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	for _, file := range expected.Files {
		if file.Kind == "data" {
			path := strings.TrimPrefix(file.Location, expected.Location+"/")
			return &bigTable{folder, filepath.Join(lake, "keys.json"), path, file}, nil
		}
	}
	return nil, fmt.Errorf("%s has no data file: remove %s and run again", folder, lake)
}

// run runs a program, and shows its output only if it fails.
func run(ctx context.Context, program string, args ...string) error {
	if said, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, said)
	}
	return nil
}
