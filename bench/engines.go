package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"icefs/kms"
)

const oneRowCommits = 50

// timeInserts takes a catalog.json, a new table's name, a Parquet file, how many of its rows to insert, and how often.
const timeInserts = `
import json
from readers import connect_duckdb
catalog, (table, source, rows, times) = json.load(open(sys.argv[1])), sys.argv[2:]
db = connect_duckdb("httpfs")
db.execute("set enable_progress_bar = false")
db.execute(f"attach '' as lake (type iceberg, endpoint '{catalog['uri']}', token '{catalog['token']}')")
db.execute("create schema if not exists lake.db; use lake.db")
db.execute(f"create table {table} (id bigint, zone varchar, ts timestamp, note varchar) with ('format-version' = '3')")
insert = f"insert into {table} " + ("values (1, 'z1', '2026-01-01', 'one')" if rows == "1" else f"from read_parquet('{source}') where id < {rows}")
start = time.perf_counter()
for _ in range(int(times)):
    db.execute(insert)
end = time.perf_counter()
result = db.sql(f"select count(*) from {table}").fetchone()[0]
start += time.perf_counter() - end  # the count is not timed
`

// inserts is what DuckDB does to a new table.
type inserts struct {
	source      string
	rows, times int
}

func benchEngines(ctx context.Context, e *env, r *report) error {
	const bytesPerRow = 76
	large := inserts{filepath.Join(e.scratch, "input.parquet"), 2 * e.mebibytes * mib / bytesPerRow, 1}
	defer func() { _ = os.Remove(large.source) }()
	write := fmt.Sprintf(`copy (select range as id, 'z' || hash(range) %% 1000 as zone, make_timestamp(range * 1000) as ts, sha256(range::text) as note
		from range(%d)) to ? (format parquet)`, large.rows)
	if _, err := e.duckDB(ctx, write, large.source)(); err != nil {
		return err
	}
	info, err := os.Stat(large.source)
	if err != nil {
		return err
	}
	r.notes = append(r.notes, fmt.Sprintf("DuckDB inserts a Parquet file of %d MiB, or one row %d times, into a new table on a disk. "+
		"The plain table is behind Iceberg's REST servlet, which has been warmed up; the mount is fresh. Only icefs syncs what it stores.", info.Size()/mib, oneRowCommits))

	plain, stop, err := e.startServlet(ctx)
	defer stop()
	if err != nil {
		return err
	}
	small, quarter := inserts{rows: 1, times: oneRowCommits}, inserts{large.source, large.rows / 4, 1}
	if _, err := plain.insert(ctx, e, small)(); err != nil {
		return err
	}
	memory := row{measure: "The daemon's peak memory in the large INSERT", unit: "MiB", peerName: "a quarter of the rows", atMost: 1.25}
	bulk := r.add(row{measure: "DuckDB, a large INSERT", unit: "s", peerName: "plain table", atMost: 1.5})
	if err := bulk.alternate(e.runs, e.insertThroughMount(ctx, large, &memory.icefs), plain.insert(ctx, e, large)); err != nil {
		return err
	}
	commits := r.add(row{measure: fmt.Sprintf("DuckDB, %d commits of one row", oneRowCommits), unit: "s", peerName: "plain table", atMost: 1.5})
	if err := commits.alternate(e.runs, e.insertThroughMount(ctx, small, new([]float64)), plain.insert(ctx, e, small)); err != nil {
		return err
	}
	for range e.runs {
		if _, err := e.insertThroughMount(ctx, quarter, &memory.peer)(); err != nil {
			return err
		}
	}
	r.add(memory)
	return nil
}

func (i inserts) time(ctx context.Context, e *env, catalogJSON, table string) (float64, error) {
	settle()
	seconds, count, err := e.python(ctx, timeInserts, catalogJSON, table, i.source, strconv.Itoa(i.rows), strconv.Itoa(i.times))
	if err == nil && count != strconv.Itoa(i.rows*i.times) {
		err = fmt.Errorf("the table has %s rows, not %d", count, i.rows*i.times)
	}
	return seconds, err
}

// insertThroughMount adds the daemon's peak memory to peaks.
func (e *env) insertThroughMount(ctx context.Context, work inserts, peaks *[]float64) measurement {
	return func() (seconds float64, err error) {
		warehouse, err := os.MkdirTemp(e.scratch, "warehouse-")
		if err != nil {
			return 0, err
		}
		defer func() { _ = os.RemoveAll(warehouse) }()
		keyFile := warehouse + ".keys.json"
		if err := kms.AddKey(keyFile, masterKeyID); err != nil {
			return 0, err
		}
		mount := e.icefsMount(warehouse, "-r", "--rw", "--key-id", masterKeyID, "--key-file", keyFile, "--rest-addr", "127.0.0.1:0")
		err = mount.with(ctx, func(dir string, pid int) error {
			if seconds, err = work.time(ctx, e, filepath.Join(dir, ".icefs/catalog.json"), "t"); err != nil {
				return err
			}
			peak, err := peakRSS(pid)
			*peaks = append(*peaks, peak/mib)
			return err
		})
		return seconds, err
	}
}

// servlet is Iceberg's own REST catalog, of plain tables in a folder.
type servlet struct {
	folder, catalogJSON string
	tables              int
}

func (e *env) startServlet(ctx context.Context) (_ *servlet, stop func(), err error) {
	ctx, stop = context.WithCancel(ctx)
	folder, err := os.MkdirTemp(e.scratch, "servlet-")
	if err != nil {
		return nil, stop, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, stop, err
	}
	address := free.Addr().(*net.TCPAddr)
	s := &servlet{folder: folder, catalogJSON: filepath.Join(folder, "catalog.json")}
	settings := fmt.Appendf(nil, `{"uri": "http://%s", "token": "unused"}`, address)
	server := exec.CommandContext(ctx, filepath.Join(e.root, "interop/rest/run"), folder, strconv.Itoa(address.Port))
	_, pipeErr := server.StdinPipe() // it runs until this is closed
	if err := errors.Join(pipeErr, free.Close(), os.WriteFile(s.catalogJSON, settings, 0o600), server.Start()); err != nil {
		return nil, stop, err
	}
	exited := make(chan error, 1)
	go func() { exited <- server.Wait() }()
	for {
		if connection, err := net.Dial("tcp", address.String()); err == nil {
			return s, stop, connection.Close()
		}
		select {
		case err := <-exited:
			return nil, stop, fmt.Errorf("interop/rest/run, which needs JDK 17 and Maven, did not start: %w", err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (s *servlet) insert(ctx context.Context, e *env, work inserts) measurement {
	return func() (float64, error) {
		s.tables++
		table := fmt.Sprint("t", s.tables)
		folder := filepath.Join(s.folder, "db", table)
		defer func() { _ = os.RemoveAll(folder) }()
		if err := os.MkdirAll(filepath.Join(folder, "data"), 0o700); err != nil { // DuckDB does not
			return 0, err
		}
		return work.time(ctx, e, s.catalogJSON, table)
	}
}
