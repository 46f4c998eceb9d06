package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// A filterJob is a command, and the query that gives the same rows. Each row has an id.
type filterJob struct {
	measure string
	table   *orders
	args    []string
	query   string
}

func benchFilters(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, "The orders are those of `rows`, and DuckDB also wrote 2 million nested rows and 400,000 rows of 500 columns. "+
		"icefs's time is that of its whole process, and DuckDB's that of its query alone, writing JSON to `/dev/null`.")
	rowsEach := e.scaled(500_000)
	o, err := e.writeOrders(ctx, rowsEach)
	if err != nil {
		return err
	}
	people, err := e.createFrom(ctx, e.scaled(2_000_000), `{'name': 'user-' || hash(range) % 400000, 'city': 'city ' || hash(range + 1) % 2000} as person,
		['t' || hash(range + 2) % 50, 't' || hash(range + 3) % 50] as tags, map(['a', 'b'], [range % 1000, range % 7]) as counts`)
	if err != nil {
		return err
	}
	columns := make([]string, 499)
	for i := range columns {
		columns[i] = fmt.Sprintf("(range * %d %% 251)::int as c%d", i+1, i)
	}
	wide, err := e.createFrom(ctx, e.scaled(400_000), strings.Join(columns, ", "))
	if err != nil {
		return err
	}
	beforeLast, err := currentSnapshot(o.withFiles(orderFiles - 1))
	if err != nil {
		return err
	}
	const all, weights = "from read_parquet(?)", "weight between 500 and 500.05"
	oneID := fmt.Sprint("id = ", 5*rowsEach/2)
	for _, job := range []filterJob{
		{"`icefs rows --where`, a range that no statistics prune", o, []string{"rows", "--where", weights}, all + " where " + weights},
		{"`icefs rows --where`, one id", o, []string{"rows", "--where", oneID}, all + " where " + oneID},
		{"`icefs find`, a substring", o, []string{"find", "customer~r-42424", "--json"}, all + " where contains(customer, 'r-42424')"},
		{"`icefs find`, a field of a struct", people, []string{"find", "person.name=user-4242", "--json"}, all + " where person.name = 'user-4242'"},
		{"`icefs rows`, 2 of 500 columns", wide, []string{"rows", "--columns", "id,c400"}, "select id, c400 " + all},
		{"`icefs diff` of an append", o, []string{"diff", beforeLast, "--json"}, fmt.Sprint(all, " where id >= ", (orderFiles-1)*rowsEach)},
	} {
		if err := job.compare(ctx, e, r); err != nil {
			return fmt.Errorf("%s: %w", job.measure, err)
		}
	}
	return nil
}

// createFrom makes a table of four files, whose rows have an id and some more columns.
func (e *env) createFrom(ctx context.Context, rows int, columns string) (*orders, error) {
	const files = 4
	plain, err := os.MkdirTemp(e.scratch, "plain-")
	if err != nil {
		return nil, err
	}
	var writes string
	for i := range files {
		writes += fmt.Sprintf("copy (select range as id, %s from range(%d, %d)) to '%s/%d.parquet' (format parquet, compression zstd);",
			columns, i*rows/files, (i+1)*rows/files, strings.ReplaceAll(plain, "'", "''"), i)
	}
	if _, err := e.duckDB(ctx, writes)(); err != nil {
		return nil, err
	}
	o := &orders{table: plain + "-table", keyFile: plain + ".keys.json", plain: filepath.Join(plain, "*.parquet")}
	if err := run(ctx, e.icefs, "keygen", "--key-id", masterKeyID, o.keyFile); err != nil {
		return nil, err
	}
	return o, run(ctx, e.icefs, "create", o.table, "--from", plain, "--key-id", masterKeyID, "--key-file", o.keyFile)
}

func currentSnapshot(metadataFile string) (string, error) {
	text, err := os.ReadFile(metadataFile)
	if err != nil {
		return "", err
	}
	var metadata struct {
		ID json.Number `json:"current-snapshot-id"`
	}
	err = json.Unmarshal(text, &metadata)
	return metadata.ID.String(), err
}

func (job filterJob) compare(ctx context.Context, e *env, r *report) error {
	args := append([]string{job.args[0], job.table.table, "--key-file", job.table.keyFile}, job.args[1:]...)
	printed, err := exec.CommandContext(ctx, e.icefs, args...).Output()
	if err != nil {
		return err
	}
	_, want, err := e.python(ctx, timeQuery, "select count(*), coalesce(sum(id), 0) from ("+job.query+")", job.table.plain)
	if err != nil {
		return err
	}
	if got := countAndSumIDs(printed); got != want {
		return fmt.Errorf("the count and the sum of the ids are %s, and DuckDB's %s", got, want)
	}
	ours := e.command(ctx, bytes.Count(printed, []byte("\n")), nil, args...)
	theirs := e.duckDB(ctx, "copy ("+job.query+") to '/dev/null' (format json, use_tmp_file false)", job.table.plain)
	return r.add(row{measure: job.measure, unit: "s", peerName: "DuckDB", atMost: 1}).alternate(e.runs, ours, theirs)
}

// countAndSumIDs gives them as Python prints a query's result.
func countAndSumIDs(printed []byte) string {
	count, sum := 0, 0
	for lines := bufio.NewScanner(bytes.NewReader(printed)); lines.Scan(); {
		if _, rest, isRow := strings.Cut(lines.Text(), `{"id":`); isRow {
			digits, _, _ := strings.Cut(rest, ",")
			id, _ := strconv.Atoi(digits) // a failure shows in the sum
			count, sum = count+1, sum+id
		}
	}
	return fmt.Sprintf("[(%d, %d)]", count, sum)
}
