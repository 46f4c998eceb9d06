package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"icefs"
)

// timeRecords takes a query and its parameter, and counts the rows of the Arrow records that it gives.
const timeRecords = `
from readers import connect_duckdb
db = connect_duckdb()
db.execute("set enable_progress_bar = false")
db.execute("select ?", ["the first parameter and record load Python modules"]).to_arrow_reader().read_all()
start = time.perf_counter()
result = sum(record.num_rows for record in db.execute(sys.argv[1], sys.argv[2:]).to_arrow_reader())
`

func benchLibrary(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, "The orders are those of `rows`. Both give Arrow records in a process that runs already. icefs's time includes opening the table.")
	rowsEach := e.scaled(500_000)
	o, err := e.writeOrders(ctx, rowsEach)
	if err != nil {
		return err
	}
	for _, job := range []struct {
		measure, where string
		rows           int
	}{
		{"`Table.Rows`", "id >= 0", orderFiles * rowsEach},
		{"`Table.Rows`, one id", fmt.Sprint("id = ", 5*rowsEach/2), 1},
	} {
		ours := func() (float64, error) {
			start := time.Now()
			rows, err := o.countRows(ctx, job.where)
			if err == nil && rows != job.rows {
				err = fmt.Errorf("%s gave %d rows, not %d", job.measure, rows, job.rows)
			}
			return time.Since(start).Seconds(), err
		}
		theirs := func() (float64, error) {
			seconds, _, err := e.python(ctx, timeRecords, "from read_parquet(?) where "+job.where, o.plain)
			return seconds, err
		}
		if err := r.add(row{measure: job.measure, unit: "s", peerName: "DuckDB, as Arrow", atMost: 1}).alternate(e.runs, ours, theirs); err != nil {
			return err
		}
	}
	return nil
}

func (o *orders) countRows(ctx context.Context, where string) (rows int, err error) {
	table, err := icefs.Open(ctx, o.table, icefs.Options{KeyFile: o.keyFile})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, table.Close()) }()
	for record, err := range table.Rows(ctx, icefs.Query{Where: []string{where}}) {
		if err != nil {
			return 0, err
		}
		rows += int(record.NumRows())
	}
	return rows, nil
}
