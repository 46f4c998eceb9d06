package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	orderFiles, customers = 8, 400_000
	wantedCustomer        = "customer-4242"
	customerFilter        = "from read_parquet(?) where customer = '" + wantedCustomer + "'"
)

// orders are the same rows in an encrypted table and in plain files.
type orders struct {
	table, keyFile string
	plain          string // a glob
	matches        int    // the rows of wantedCustomer
}

func (e *env) writeOrders(ctx context.Context, rowsEach int) (_ *orders, err error) {
	var o orders
	o.table, o.keyFile, err = e.emptyTable("id long", "customer string", "item string", "price decimal(9,2)", "weight double", "at timestamptz")
	if err != nil {
		return nil, err
	}
	plain, err := os.MkdirTemp(e.scratch, "plain-")
	if err != nil {
		return nil, err
	}
	var writes string
	for i := range orderFiles {
		writes += fmt.Sprintf(`copy (select range as id, 'customer-' || hash(range) %% %d as customer, 'item ' || hash(range + 1) %% 500 as item,
			(hash(range + 2) %% 100000 / 100)::decimal(9, 2) as price, hash(range + 3) %% 1000000 / 997 as weight, to_timestamp(1.7e9 + range / 7) as "at"
			from range(%d, %d)) to '%s/%d.parquet' (format parquet, compression zstd);`, customers, i*rowsEach, (i+1)*rowsEach, strings.ReplaceAll(plain, "'", "''"), i)
	}
	o.plain = filepath.Join(plain, "*.parquet")
	_, count, err := e.python(ctx, timeQuery, writes+"select count(*) "+customerFilter, o.plain)
	if err != nil {
		return nil, err
	}
	for i := range orderFiles {
		if err := run(ctx, e.icefs, "append", o.table, filepath.Join(plain, fmt.Sprint(i, ".parquet")), "--key-file", o.keyFile); err != nil {
			return nil, err
		}
	}
	_, err = fmt.Sscanf(count, "[(%d,)]", &o.matches)
	return &o, err
}

// withFiles returns the table as it was when it had so many.
func (o *orders) withFiles(count int) string {
	return fmt.Sprintf("%s/metadata/v%d.metadata.json", o.table, count+1)
}

func benchRows(ctx context.Context, e *env, r *report) error {
	const rowsEach = 500_000
	r.notes = append(r.notes, "DuckDB wrote 4 million rows of six columns into eight zstd files, and `icefs append` encrypted them. "+
		"icefs's time is that of its whole process, printing into a pipe. DuckDB's is that of its query alone, on the plain files, writing to `/dev/null`.")
	o, err := e.writeOrders(ctx, rowsEach)
	if err != nil {
		return err
	}
	memory := row{measure: "`icefs rows`, peak memory", unit: "MiB", peerName: "an eighth of the rows"}
	rows := e.command(ctx, orderFiles*rowsEach, &memory.icefs, "rows", o.table, "--key-file", o.keyFile)
	asJSON := e.duckDB(ctx, "copy (from read_parquet(?)) to '/dev/null' (format json, use_tmp_file false)", o.plain)
	if err := r.add(row{measure: "`icefs rows`", unit: "s", peerName: "DuckDB, as JSON", atMost: 0.5}).alternate(e.runs, rows, asJSON); err != nil {
		return err
	}
	if _, err := e.command(ctx, rowsEach, &memory.peer, "rows", o.withFiles(1), "--key-file", o.keyFile)(); err != nil {
		return err
	}
	r.add(memory)
	find := e.command(ctx, o.matches, nil, "find", o.table, "customer="+wantedCustomer, "--json", "--key-file", o.keyFile)
	return r.add(row{measure: "`icefs find` on a text column", unit: "s", peerName: "DuckDB's filter", atMost: 1}).alternate(e.runs, find, e.duckDB(ctx, customerFilter, o.plain))
}

func benchLoad(ctx context.Context, e *env, r *report) error {
	const partitions, bytesPerRow = 1000, 76
	input, output := filepath.Join(e.scratch, "input.parquet"), filepath.Join(e.scratch, "partitioned")
	defer func() { _ = os.Remove(input) }()
	write := fmt.Sprintf(`copy (select range::int as id, 'z' || hash(range) %% %d as zone, make_timestamp_ns(range * 1000000) as "at", sha256(range::text) as note
		from range(%d)) to ? (format parquet)`, partitions, 2*e.mebibytes*mib/bytesPerRow)
	if _, err := e.duckDB(ctx, write, input)(); err != nil {
		return err
	}
	info, err := os.Stat(input)
	if err != nil {
		return err
	}
	r.notes = append(r.notes, fmt.Sprintf("One Parquet file of %d MiB has rows of 1,000 partitions in random order, and two of its four columns need converting. "+
		"Both write zstd. icefs also encrypts, checks what it wrote, and syncs each file.", info.Size()/mib))
	memory := row{measure: "Its peak memory", unit: "MiB", peerName: "the file", peer: []float64{float64(info.Size()) / mib}}
	ours := func() (float64, error) {
		table, keyFile, err := e.emptyTable("id long", "zone string", "at timestamp", "note string")
		if err != nil {
			return 0, err
		}
		defer func() { _ = os.RemoveAll(table) }()
		settle()
		return e.command(ctx, 1, &memory.icefs, "append", table, input, "--key-file", keyFile)()
	}
	theirs := func() (float64, error) {
		defer func() { _ = os.RemoveAll(output) }()
		settle()
		return e.duckDB(ctx, `copy (select id::long as id, zone, "at"::timestamp as "at", note from read_parquet($1))
			to $2 (format parquet, compression zstd, partition_by zone, write_partition_columns)`, input, output)()
	}
	err = r.add(row{measure: "A converting `icefs append`", unit: "s", peerName: "DuckDB, plain", atMost: 2}).alternate(e.runs, ours, theirs)
	r.add(memory)
	return err
}
