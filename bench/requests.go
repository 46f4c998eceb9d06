package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"icefs/internal/testkit/testserver"
)

const dailyCommits = 300

// writeDays takes a folder and the number of files to write there.
const writeDays = `
import os, pyarrow as pa, pyarrow.parquet as pq
start, result = time.perf_counter(), None
for day in range(int(sys.argv[2])):
    rows = {"id": range(2000), "zone": [f"z{day}"] * 2000, "note": [os.urandom(50).hex() for _ in range(2000)]}
    pq.write_table(pa.table(rows), f"{sys.argv[1]}/{day}.parquet")
`

// scanWithPyIceberg takes a filter, a table, and properties or else a command that mounts it.
const scanWithPyIceberg = `
import subprocess, pyarrow.dataset, pyiceberg.io.pyarrow
from pyiceberg.table import StaticTable
where, table, *rest = sys.argv[1:]
is_plain = table.startswith("s3:")
start = time.perf_counter()
if not is_plain:
    subprocess.run(rest, check=True, stderr=subprocess.DEVNULL)
result = StaticTable.from_metadata(table, dict(pair.split("=") for pair in rest if is_plain)).scan(where).to_arrow().num_rows
`

func benchRequests(ctx context.Context, e *env, r *report) error {
	server, stop, err := startSlowS3(ctx)
	if err != nil {
		return err
	}
	defer stop()
	log.Print("requests: writing the table")
	table, keyFile, err := e.dailyTable(ctx)
	if err != nil {
		return err
	}
	plain := table + "-plain"
	if err := run(ctx, e.icefs, "export", table, plain, "--all-snapshots", "--key-file", keyFile, "--location", "s3://lake/plain"); err != nil {
		return err
	}
	encrypted, err := server.mount(ctx, e, table, keyFile)
	if err == nil {
		err = server.copyFolder(ctx, plain, "s3://lake/plain")
	}
	if err != nil {
		return err
	}
	r.notes = append(r.notes, fmt.Sprintf("Each of %d commits adds one file of 2,000 rows, in a partition and a manifest of its own, and gofakes3 adds %v to each request. "+
		"PyIceberg reads the plain copy from it directly, and icefs's time includes `icefs mount`.", dailyCommits, s3Latency))
	for _, query := range []struct {
		measure, filter string
		rows            int
		atMost          float64
		mostRequests    float64
	}{{"Mount and query one partition", "zone = 'z7'", 2000, 1.4, 15}, {"Mount and read all of it", "true", 2000 * dailyCommits, 0.8, 0}} {
		requests := row{measure: "Its requests", peerName: "plain copy"}
		scan := func(counts *[]float64, args ...string) (float64, error) {
			server.requests.Store(0)
			seconds, rows, err := e.python(ctx, scanWithPyIceberg, append([]string{query.filter}, args...)...)
			if *counts = append(*counts, float64(server.requests.Load())); err == nil && rows != fmt.Sprint(query.rows) {
				err = fmt.Errorf("%s has %s rows, not %d", args[0], rows, query.rows)
			}
			return seconds, err
		}
		ours := func() (float64, error) {
			dir, err := os.MkdirTemp(e.scratch, "mount-")
			if err != nil {
				return 0, err
			}
			defer func() { _ = run(context.WithoutCancel(ctx), e.icefs, "unmount", dir) }()
			mount := slices.DeleteFunc(slices.Clone(encrypted.mount), func(word string) bool { return word == "-f" })
			return scan(&requests.icefs, slices.Concat([]string{dir + "/.icefs/table"}, mount, []string{dir, "--log-file", os.DevNull})...)
		}
		theirs := func() (float64, error) {
			return scan(&requests.peer, "s3://lake/plain", "s3.endpoint="+server.URL, "s3.region=us-east-1",
				"s3.access-key-id="+testserver.AccessKey, "s3.secret-access-key="+testserver.SecretKey)
		}
		if err := r.add(row{measure: query.measure, unit: "s", peerName: "plain copy", atMost: query.atMost}).alternate(e.runs, ours, theirs); err != nil {
			return err
		}
		if query.mostRequests > 0 {
			requests.peerName, requests.peer, requests.atMost = "the most allowed", []float64{query.mostRequests}, 1
		}
		r.add(requests)
	}
	return countRequests(ctx, e, r, server)
}

func (e *env) dailyTable(ctx context.Context) (table, keyFile string, err error) {
	days, err := os.MkdirTemp(e.scratch, "days-")
	if err == nil {
		_, _, err = e.python(ctx, writeDays, days, fmt.Sprint(dailyCommits))
	}
	if err == nil {
		table, keyFile, err = e.emptyTable("id long", "zone string", "note string")
	}
	if err == nil {
		err = mergeNoManifests(table)
	}
	for day := 0; day < dailyCommits && err == nil; day++ {
		err = run(ctx, e.icefs, "append", table, filepath.Join(days, fmt.Sprint(day, ".parquet")), "--key-file", keyFile)
	}
	return table, keyFile, err
}

// mergeNoManifests leaves an empty table's commits a manifest each, as streaming writers do.
func mergeNoManifests(table string) error {
	path := filepath.Join(table, "metadata/v1.metadata.json")
	metadata, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	const properties = `"properties":{`
	return os.WriteFile(path, bytes.Replace(metadata, []byte(properties), []byte(properties+`"commit.manifest-merge.enabled":"false",`), 1), 0o600)
}

func countRequests(ctx context.Context, e *env, r *report, server *slowS3) error {
	count := func(fs filesystem, script string) (requests float64, _ error) {
		err := fs.with(ctx, func(dir string, _ int) error {
			shell := exec.CommandContext(ctx, "sh", "-ec", script)
			shell.Dir, shell.Stdout, shell.Stderr = dir, io.Discard, os.Stderr
			server.requests.Store(0)
			err := shell.Run()
			time.Sleep(2 * s3Latency) // prefetches may still be waiting their turn
			requests = float64(server.requests.Load())
			return err
		})
		return requests, err
	}
	lake := filepath.Join(e.root, "testdata/lake")
	rich, err := server.mount(ctx, e, filepath.Join(lake, "warehouse/parquet_rich"), filepath.Join(lake, "keys.json"))
	if err != nil {
		return err
	}
	readAll := func(dir string) measurement {
		return func() (float64, error) { return count(rich, "find "+dir+" -type f -exec cat {} +") }
	}
	json := r.add(row{measure: "Requests for `.icefs/json`", peerName: "reading the files", atMost: 2})
	if err := json.alternate(1, readAll(".icefs/json/data"), readAll("data")); err != nil {
		return err
	}
	const written = 100
	writable := filesystem{append(slices.Clone(rich.mount), "--rw"), rich.unmount}
	if _, err := count(writable, fmt.Sprintf("mkdir one many; echo a > one/0; for i in $(seq 0 %d); do echo a > many/$i; done", written)); err != nil {
		return err
	}
	listed := r.add(row{measure: "Requests for `ls -l` of 100 more written files", peerName: "one each", atMost: 1})
	return listed.alternate(1, func() (float64, error) {
		// A longer listing waits for more of the table's manifests. Reading them all first keeps them out of the difference.
		const readManifests = "ls .icefs/json/data; "
		many, err := count(rich, readManifests+"ls -l many")
		if err != nil {
			return 0, err
		}
		one, err := count(rich, readManifests+"ls -l one")
		return many - one, err
	}, func() (float64, error) { return written, nil })
}
