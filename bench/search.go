package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func benchSearch(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, "The orders are those of `rows`. icefs's time is that of its whole process, and includes syncing the file that it writes. "+
		"DuckDB's is that of its query alone, on the plain files. Both write Parquet with Snappy. The wide tables have 100 rows. "+
		"Each upsert commit adds a file and an equality delete, and merges no manifests, so the lists grow with the square of the commits.")
	o, err := e.writeOrders(ctx, e.scaled(500_000))
	if err != nil {
		return err
	}
	for _, measure := range []func(context.Context, *env, *report) error{o.findMany, o.findAny, o.export, benchWide, benchUpserts} {
		if err := measure(ctx, e, r); err != nil {
			return err
		}
	}
	return nil
}

// scaled makes a count follow -mib.
func (e *env) scaled(count int) int { return max(count*e.mebibytes/defaultMebibytes, 2) }

func (o *orders) findMany(ctx context.Context, e *env, r *report) error {
	const count = 100_000
	var values strings.Builder
	for i := range count - 1 {
		fmt.Fprintf(&values, "customer-%d\n", customers+i) // no row has it, so both print the same
	}
	find := func(name, lines string) (measurement, error) {
		path := filepath.Join(e.scratch, name)
		return e.command(ctx, o.matches, nil, "find", o.table, "customer", "--values-from", path, "--json", "--key-file", o.keyFile),
			os.WriteFile(path, []byte(lines), 0o600)
	}
	many, err := find("many.txt", values.String()+wantedCustomer)
	if err != nil {
		return err
	}
	one, err := find("one.txt", wantedCustomer)
	if err != nil {
		return err
	}
	return r.add(row{measure: "`icefs find` with 100,000 values", unit: "s", peerName: "one value", atMost: 2}).alternate(e.runs, many, one)
}

// findAny looks for a number, since text would leave the columns of numbers unread. It lies within their bounds, and no row has it.
func (o *orders) findAny(ctx context.Context, e *env, r *report) error {
	const filter = "from read_parquet(?) where contains(customer, '512.3456789') or contains(item, '512.3456789') or weight = 512.3456789"
	find := e.command(ctx, 0, nil, "find", o.table, "--any", "512.3456789", "--json", "--key-file", o.keyFile)
	return r.add(row{measure: "`icefs find --any`", unit: "s", peerName: "DuckDB's filter", atMost: 2}).alternate(e.runs, find, e.duckDB(ctx, filter, o.plain))
}

func (o *orders) export(ctx context.Context, e *env, r *report) error {
	for _, format := range []string{"csv", "parquet"} {
		file := filepath.Join(e.scratch, "rows."+format)
		memory := row{measure: "Its peak memory", unit: "MiB", peerName: "half the rows"}
		ours := e.command(ctx, 0, &memory.icefs, "rows", o.table, "-o", file, "--key-file", o.keyFile)
		theirs := e.duckDB(ctx, "copy (from read_parquet($1)) to $2 (format "+format+")", o.plain, file)
		if err := r.add(row{measure: "`icefs rows --format " + format + "`", unit: "s", peerName: "DuckDB", atMost: 1}).alternate(e.runs, ours, theirs); err != nil {
			return err
		}
		if _, err := e.command(ctx, 0, &memory.peer, "rows", o.withFiles(orderFiles/2), "-o", file, "--key-file", o.keyFile)(); err != nil {
			return err
		}
		r.add(memory)
	}
	return nil
}

// writeWide takes a file and its number of columns, whose names are in upper case.
const writeWide = `
import pyarrow, pyarrow.parquet
start, result = time.perf_counter(), ""
pyarrow.parquet.write_table(pyarrow.table({f"COLUMN_{i}": range(100) for i in range(int(sys.argv[2]))}), sys.argv[1])
`

// wideAppend returns what appends 100 rows to a table of so many columns, matching their names by case.
func (e *env) wideAppend(ctx context.Context, count int) (appendRows, printRows measurement, err error) {
	columns := make([]string, count)
	for i := range columns {
		columns[i] = fmt.Sprintf("column_%d long", i)
	}
	table, keyFile, err := e.emptyTable(columns...)
	if err != nil {
		return nil, nil, err
	}
	if _, _, err := e.python(ctx, writeWide, table+".parquet", fmt.Sprint(count)); err != nil {
		return nil, nil, err
	}
	appendRows = e.command(ctx, 1, nil, "append", table, table+".parquet", "--key-file", keyFile)
	_, err = appendRows()
	return appendRows, e.command(ctx, 100, nil, "rows", table+"/metadata/v2.metadata.json", "--key-file", keyFile), err
}

func benchWide(ctx context.Context, e *env, r *report) (err error) {
	var appends, rows [3]measurement
	for i, count := range []int{1000, 4000, 8000} {
		appends[i], rows[i], err = e.wideAppend(ctx, e.scaled(count))
		if err != nil {
			return err
		}
	}
	if err := r.add(row{measure: "`icefs rows` of 8,000 columns", unit: "s", peerName: "1,000 columns", atMost: 8}).alternate(e.runs, rows[2], rows[0]); err != nil {
		return err
	}
	return r.add(row{measure: "`icefs append` of 4,000 columns, matched by case", unit: "s", peerName: "1,000 columns", atMost: 4}).alternate(e.runs, appends[1], appends[0])
}

func benchUpserts(ctx context.Context, e *env, r *report) error {
	var finds [2]measurement
	for i, commits := range []int{e.scaled(750), e.scaled(1500)} {
		metadata, err := e.writeUpserts(commits)
		if err != nil {
			return err
		}
		finds[i] = func() (float64, error) {
			t, err := timed(ctx, "", e.icefs, "find", metadata, "id=1", "--json")
			if err == nil && t.lines == 0 {
				err = fmt.Errorf("icefs find printed nothing of %s", metadata)
			}
			return t.seconds, err
		}
	}
	return r.add(row{measure: "`icefs find` in 1,500 upsert commits", unit: "s", peerName: "750 commits", atMost: 2}).alternate(e.runs, finds[1], finds[0])
}
