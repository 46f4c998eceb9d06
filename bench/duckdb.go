package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

// A report reads a few columns, as most queries do. Hashing every value is the
// worst case: each byte is decrypted, and the engine does little with it.
var aggregates = []struct {
	measure, query string
	atMost         float64
}{
	{"DuckDB, report by group", "select name, count(distinct id), sum(quantity), max(price), max(ts) from iceberg_scan(?) group by name order by name", 1.5},
	{"DuckDB, hash of every column", "select count(*), sum(hash(id, name, quantity, price, ts, payload)) from iceberg_scan(?)", 2},
}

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
		times := r.add(row{measure: aggregate.measure, unit: "s", peerName: "exported copy", atMost: aggregate.atMost})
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
		seconds, want, err := e.python(ctx, timeQuery, query, exported)
		if err != nil {
			return err
		}
		times.peer = append(times.peer, seconds)

		if err := warm(table.folder); err != nil {
			return err
		}
		err = e.icefsMount(table.folder, "--key-file", table.keyFile).with(ctx, func(dir string, _ int) error {
			seconds, got, err := e.python(ctx, timeQuery, query, filepath.Join(dir, ".icefs", "table"))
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
