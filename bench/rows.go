package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

func benchRows(ctx context.Context, e *env, r *report) error {
	const files, rowsEach = 8, 500_000
	r.notes = append(r.notes, "DuckDB wrote 4 million rows of six columns into eight zstd files, and `icefs append` encrypted them. "+
		"icefs's time is that of its whole process, printing into a pipe. DuckDB's is that of its query alone, on the plain files, writing to `/dev/null`.")
	table, keyFile, err := e.emptyTable("id long", "customer string", "item string", "price decimal(9,2)", "weight double", "at timestamptz")
	if err != nil {
		return err
	}
	plain, err := os.MkdirTemp(e.scratch, "plain-")
	if err != nil {
		return err
	}
	for i := range files {
		write := fmt.Sprintf(`copy (select range as id, 'customer-' || hash(range) %% 400000 as customer, 'item ' || hash(range + 1) %% 500 as item,
			(hash(range + 2) %% 100000 / 100)::decimal(9, 2) as price, hash(range + 3) %% 1000000 / 997 as weight, to_timestamp(1.7e9 + range / 7) as "at"
			from range(%d, %d)) to ? (format parquet, compression zstd)`, i*rowsEach, (i+1)*rowsEach)
		if _, err := e.duckDB(ctx, write, filepath.Join(plain, fmt.Sprint(i, ".parquet")))(); err != nil {
			return err
		}
		if err := run(ctx, e.icefs, "append", table, filepath.Join(plain, fmt.Sprint(i, ".parquet")), "--key-file", keyFile); err != nil {
			return err
		}
	}
	const filter = "from read_parquet(?) where customer = 'customer-4242'"
	all, matches := filepath.Join(plain, "*.parquet"), 0
	if _, count, err := e.python(ctx, timeQuery, "select count(*) "+filter, all); err != nil {
		return err
	} else if _, err := fmt.Sscanf(count, "[(%d,)]", &matches); err != nil {
		return err
	}
	memory := row{measure: "`icefs rows`, peak memory", unit: "MiB", peerName: "an eighth of the rows"}
	rows := e.command(ctx, files*rowsEach, &memory.icefs, "rows", table, "--key-file", keyFile)
	asJSON := e.duckDB(ctx, "copy (from read_parquet(?)) to '/dev/null' (format json, use_tmp_file false)", all)
	if err := r.add(row{measure: "`icefs rows`", unit: "s", peerName: "DuckDB, as JSON", atMost: 1}).alternate(e.runs, rows, asJSON); err != nil {
		return err
	}
	if _, err := e.command(ctx, rowsEach, &memory.peer, "rows", table+"/metadata/v2.metadata.json", "--key-file", keyFile)(); err != nil {
		return err
	}
	r.add(memory)
	find := e.command(ctx, matches, nil, "find", table, "customer=customer-4242", "--json", "--key-file", keyFile)
	return r.add(row{measure: "`icefs find` on a text column", unit: "s", peerName: "DuckDB's filter", atMost: 3}).alternate(e.runs, find, e.duckDB(ctx, filter, all))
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
