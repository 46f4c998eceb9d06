package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// A report reads a few columns, as most queries do. Hashing every value is the
// worst case: each byte is decrypted, and the engine does little with it.
var aggregates = []struct{ measure, query string }{
	{"DuckDB, report by group", "select name, count(distinct id), sum(quantity), max(price), max(ts) from iceberg_scan(?) group by name order by name"},
	{"DuckDB, hash of every column", "select count(*), sum(hash(id, name, quantity, price, ts, payload)) from iceberg_scan(?)"},
}

// timeQuery takes the folder of readers.py, a query and its parameter. It prints the seconds, then the result.
const timeQuery = `
import sys, time
sys.path.insert(0, sys.argv[1])
from readers import connect_duckdb
db = connect_duckdb()
db.execute("set enable_progress_bar = false")
db.execute("select ?", ["the first parameter loads Python modules"])
start = time.perf_counter()
rows = db.execute(sys.argv[2], [sys.argv[3]]).fetchall()
print(time.perf_counter() - start, rows)
`

func benchDuckDB(ctx context.Context, e *env, r *report) error {
	table, err := e.bigTable(ctx, "parquet")
	if err != nil {
		return err
	}
	exported := filepath.Join(e.scratch, "exported")
	defer func() { _ = os.RemoveAll(exported) }()
	log.Print("duckdb: exporting the table")
	if err := run(ctx, e.icefs, "export", table.folder, exported, "--key-file", table.keyFile); err != nil {
		return err
	}
	settle() // writing the copy back must not overlap the timing

	r.notes = append(r.notes, fmt.Sprintf("DuckDB queries a %d MiB Parquet table, in a new process each time. The report reads five of "+
		"six columns, but not the random payload that makes up most of the file. "+
		"The mount is fresh; the ciphertext and the exported copy are in the page cache.", e.mebibytes))
	for _, aggregate := range aggregates {
		times := r.add(row{measure: aggregate.measure, unit: "s", peerName: "exported copy", atMost: 1.5})
		if err := e.compareAggregate(ctx, times, aggregate.query, table, exported); err != nil {
			return err
		}
	}
	return nil
}

func (e *env) compareAggregate(ctx context.Context, times *row, query string, table *bigTable, exported string) error {
	for range e.runs { // the two take turns, so that a busy spell slows both
		if err := warm(exported); err != nil {
			return err
		}
		seconds, want, err := e.timeAggregate(ctx, query, exported)
		if err != nil {
			return err
		}
		times.peer = append(times.peer, seconds)

		if err := warm(table.folder); err != nil {
			return err
		}
		err = e.icefsMount(table.folder, "--key-file", table.keyFile).with(ctx, func(dir string, _ int) error {
			seconds, got, err := e.timeAggregate(ctx, query, filepath.Join(dir, ".icefs", "table"))
			if err == nil && got != want {
				return fmt.Errorf("the mount gave %s, and the exported copy %s", got, want)
			}
			times.icefs = append(times.icefs, seconds)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// timeAggregate runs the query with the DuckDB that interop/run pins.
func (e *env) timeAggregate(ctx context.Context, query, table string) (seconds float64, result string, err error) {
	interop := filepath.Join(e.root, "interop")
	python := exec.CommandContext(ctx, filepath.Join(interop, "run"), "python", "-c", timeQuery,
		filepath.Join(interop, "engines"), query, table)
	python.Stderr = os.Stderr
	said, err := python.Output()
	if err != nil {
		return 0, "", fmt.Errorf("querying %s with DuckDB: %w", table, err)
	}
	elapsed, result, _ := strings.Cut(strings.TrimSpace(string(said)), " ")
	seconds, err = strconv.ParseFloat(elapsed, 64)
	return seconds, result, err
}
