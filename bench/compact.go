package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
)

// writeSmallFiles takes a folder, the number of files, and the rows in each.
const writeSmallFiles = `
from readers import connect_duckdb
folder, files, each = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
db, start, result = connect_duckdb(), 0, ""
for i in range(files):
    db.execute(f"""copy (select range as id, 'customer-' || hash(range) % 100000 as customer, 'item ' || hash(range + 1) % 500 as item,
        (hash(range + 2) % 100000 / 100)::decimal(9, 2) as price, to_timestamp(1.7e9 + range / 7) as "at", sha256(range::text) as note
        from range({i * each}, {(i + 1) * each})) to ? (format parquet, compression zstd)""", [f"{folder}/{i:04}.parquet"])
`

// timeSpark takes the folder of interop/spark, a scratch folder that has keys.json, a metadata file and the number of its data files.
// It undoes what the interop suites do to make Spark start sooner, which would slow it down here.
const timeSpark = `
import os
from pathlib import Path
sys.path.insert(0, sys.argv[1])
from session import start_spark
del os.environ["JAVA_TOOL_OPTIONS"]
os.environ["ICEBERG_SPARK_JAR"] = str(max(Path(sys.prefix).parent.glob("iceberg-spark-runtime-*.jar")))
spark = start_spark(Path(sys.argv[2]), Path(sys.argv[2]), {
    "spark.master": "local[*]", "spark.sql.codegen.wholeStage": True, "spark.sql.codegen.factoryMode": "FALLBACK", "spark.sql.adaptive.enabled": True})
spark.sql("create namespace lake.bench")
spark.sql("call lake.system.register_table('bench.t', ?)", [sys.argv[3]])
start = time.perf_counter()
result = spark.sql("call lake.system.rewrite_data_files('bench.t')").collect()[0][0]
assert result == int(sys.argv[4]), result
`

func benchCompact(ctx context.Context, e *env, r *report) error {
	const rowsEach = 24_000 // about 1 MiB
	files := max(1000*e.mebibytes/defaultMebibytes, 5)
	plain := filepath.Join(e.scratch, "small")
	table, keyFile, err := e.emptyTable("id long", "customer string", "item string", "price decimal(9,2)", "at timestamptz", "note string")
	if err = errors.Join(err, os.Mkdir(plain, 0o700)); err != nil {
		return err
	}
	defer func() { _, _ = os.RemoveAll(plain), os.RemoveAll(table) }()
	log.Print("compact: writing the table")
	if _, _, err := e.python(ctx, writeSmallFiles, plain, fmt.Sprint(files), fmt.Sprint(rowsEach)); err != nil {
		return err
	}
	if err := run(ctx, e.icefs, "append", table, plain, "--key-file", keyFile); err != nil {
		return err
	}
	r.notes = append(r.notes, fmt.Sprintf("DuckDB wrote %d zstd files of about 1 MiB and six columns, and `icefs append` encrypted them. All three write zstd. "+
		"icefs's time is that of its whole process. DuckDB's is that of its query on the plain files, and Spark's that of the call alone, on all cores.", files))
	memory := row{measure: "Its peak memory", unit: "MiB", peerName: "1 GiB", peer: []float64{1024}, atMost: 1}
	ours := undone(table, e.command(ctx, 1, &memory.icefs, "compact", table, "--apply", "--detached", "--key-file", keyFile))
	duckDB := undone(plain, e.duckDB(ctx, "copy (from read_parquet($1)) to $2 (format parquet, compression zstd)", plain+"/*.parquet", plain+"/all.out"))
	times := r.add(row{measure: "`icefs compact`", unit: "s", peerName: "DuckDB, plain", atMost: 1})
	if err := times.alternate(e.runs, ours, duckDB); err != nil {
		return err
	}
	defer r.add(memory)
	if err := run(ctx, filepath.Join(e.root, "interop/run"), "prepare"); err != nil {
		return err
	}
	spark := undone(table, func() (float64, error) { return e.timeSpark(ctx, table+"/metadata/v2.metadata.json", keyFile, files) })
	beside := r.add(row{measure: "`icefs compact`", unit: "s", icefs: times.icefs, peerName: "Spark's `rewrite_data_files`", atMost: 0.5})
	for range e.runs {
		seconds, err := spark()
		if err != nil {
			return err
		}
		beside.peer = append(beside.peer, seconds)
	}
	return nil
}

func (e *env) timeSpark(ctx context.Context, metadata, keyFile string, files int) (float64, error) {
	lake, err := os.MkdirTemp(e.scratch, "spark-")
	if err == nil {
		err = os.Link(keyFile, filepath.Join(lake, "keys.json"))
	}
	if err != nil {
		return 0, err
	}
	seconds, _, err := e.python(ctx, timeSpark, filepath.Join(e.root, "interop/spark"), lake, metadata, fmt.Sprint(files))
	return seconds, err
}

// undone removes the files that a measurement adds to a folder, so that each starts alike.
func undone(folder string, measure measurement) measurement {
	return func() (float64, error) {
		before, err := filesIn(folder)
		if err = errors.Join(err, warm(folder)); err != nil {
			return 0, err
		}
		settle()
		seconds, measureErr := measure()
		after, err := filesIn(folder)
		for _, path := range after {
			if !slices.Contains(before, path) {
				err = errors.Join(err, os.Remove(path))
			}
		}
		return seconds, errors.Join(measureErr, err)
	}
}

func filesIn(folder string) (paths []string, err error) {
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}
