package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// writeNested takes a folder, and the rows for each of its four files.
const writeNested = `
from readers import connect_duckdb
start, result, rows = time.perf_counter(), "", int(sys.argv[2])
for i in range(4):
    connect_duckdb().execute(f"""copy (select range as id,
        struct_pack(name := 'customer-' || hash(range) % 400000, address := struct_pack(city := 'city ' || hash(range + 1) % 500, zip := (hash(range + 2) % 99999)::int)) as customer,
        ['tag' || hash(range + x) % 50 for x in range(range % 5)] as tags, map(['width', 'height'], [range % 100, range % 997]) as sizes,
        [struct_pack(sku := (hash(range + x) % 10000)::long, price := hash(range * x) % 10000 / 100) for x in range(range % 4)] as lines
        from range({i * rows}, {(i + 1) * rows})) to ? (format parquet, compression zstd)""", [f"{sys.argv[1]}/{i}.parquet"])
`

// compareJSON takes a glob of plain files and one of JSON lines, and fails unless they have the same rows.
const compareJSON = `
from readers import connect_duckdb
db = connect_duckdb()
db.execute("set enable_progress_bar = false")
start, result = time.perf_counter(), ""
plain = db.read_parquet(sys.argv[1])
printed = db.read_json(sys.argv[2], columns=dict(zip(plain.columns, map(str, plain.types))), format="newline_delimited")
sums = [rows.aggregate("count(*), sum(hash(*columns(*)))").fetchall() for rows in (plain, printed)]
assert sums[0] == sums[1], sums
`

// A jsonTable has the same rows in an encrypted table and in plain files.
type jsonTable struct {
	shape, table, keyFile string
	plain                 string // a glob
}

func benchJSON(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, "The flat table has 2 million of the orders of `rows`, and the nested one a million rows of structs, lists and a map. "+
		"`icefs rows` prints into a pipe, and `cat` from a fresh mount to `/dev/null`; DuckDB's time is that of its query alone, from the plain files to `/dev/null`.")
	rowsEach := e.scaled(250_000)
	o, err := e.writeOrders(ctx, rowsEach)
	if err != nil {
		return err
	}
	flat := jsonTable{"flat", o.table, o.keyFile, o.plain}
	folder, err := os.MkdirTemp(e.scratch, "plain-")
	if err != nil {
		return err
	}
	if _, _, err := e.python(ctx, writeNested, folder, fmt.Sprint(rowsEach)); err != nil {
		return err
	}
	nested := jsonTable{"nested", folder + "-table", o.keyFile, filepath.Join(folder, "*.parquet")}
	if err := run(ctx, e.icefs, "create", nested.table, "--from", folder, "--key-id", masterKeyID, "--key-file", o.keyFile); err != nil {
		return err
	}
	printRows := e.command(ctx, 4*rowsEach, nil, "rows", nested.table, "--key-file", o.keyFile)
	if err := nested.compare(ctx, e, r, "`icefs rows`", printRows); err != nil {
		return err
	}
	for _, t := range []jsonTable{flat, nested} {
		for _, files := range []string{".icefs/rows/current.jsonl", ".icefs/json/data/*.jsonl"} {
			if err := t.compareMounted(ctx, e, r, files); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t jsonTable) compare(ctx context.Context, e *env, r *report, job string, ours measurement) error {
	theirs := e.duckDB(ctx, "copy (from read_parquet(?)) to '/dev/null' (format json, use_tmp_file false)", t.plain)
	return r.add(row{measure: job + ", " + t.shape, unit: "s", peerName: "DuckDB, as JSON", atMost: 1}).alternate(e.runs, ours, theirs)
}

func (t jsonTable) compareMounted(ctx context.Context, e *env, r *report, files string) error {
	mount := e.icefsMount(t.table, "--key-file", t.keyFile)
	err := mount.with(ctx, func(dir string, _ int) error {
		_, _, err := e.python(ctx, compareJSON, t.plain, filepath.Join(dir, files))
		return err
	})
	if err != nil {
		return err
	}
	return t.compare(ctx, e, r, "`cat "+files+"`", func() (float64, error) {
		var cat timing
		err := mount.with(ctx, func(dir string, _ int) (err error) {
			cat, err = timed(ctx, dir, "sh", "-c", "cat "+files+" >/dev/null")
			return err
		})
		return cat.seconds, err
	})
}
