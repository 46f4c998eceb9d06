package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"icefs/kms"
)

// bareDuckDB begins a script that needs no extension, and so can start sooner.
const bareDuckDB = `
start = time.perf_counter()
import duckdb
db = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
db.execute("set enable_progress_bar = false")
`

// writeNoise takes a folder, the number of files, and the bytes in each. DuckDB's pages are some fifteen times as large as pyarrow's.
const writeNoise = bareDuckDB + `
import os, pyarrow as pa, pyarrow.parquet as pq
folder, files, rows, result = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]) // 128, ""
ids = db.sql(f"from range({rows})").to_arrow_table()[0]
for i in range(files):
    noise = pa.Array.from_buffers(pa.binary(120), rows, [None, pa.py_buffer(os.urandom(120 * rows))])
    table = pa.table({"id": ids, "payload": noise.cast(pa.large_binary())})
    if files == 8:
        db.from_arrow(table).to_parquet(f"{folder}/{i}.parquet")
    else:
        pq.write_table(table, f"{folder}/{i}.parquet")
`

// compareRows takes two folders of Parquet files.
const compareRows = bareDuckDB + `
want, result = (db.sql("select count(*), sum(hash(id, payload)) from read_parquet(?)", params=[f + "/*.parquet"]).fetchall() for f in sys.argv[1:])
assert result == want, (result, want)
`

func benchCopy(ctx context.Context, e *env, r *report) error {
	r.notes = append(r.notes, "DuckDB wrote the eight files and pyarrow the others, of rows that do not compress. "+
		"Times are of whole processes, from the page cache to the disk; the peer copies the plain table. Each copy of large files follows one that is not timed.")
	total := e.mebibytes * mib
	const smallSize = 64 << 10
	for _, shape := range []struct{ files, size int }{{1, total}, {8, total / 8}, {total / 4 / smallSize, smallSize}} {
		if err := compareCopies(ctx, e, r, shape.files, shape.size); err != nil {
			return err
		}
	}
	return nil
}

func compareCopies(ctx context.Context, e *env, r *report, files, size int) error {
	label := fmt.Sprintf("%d × %d MiB", files, size/mib)
	if size < mib {
		label = fmt.Sprintf("%d × %d KiB", files, size>>10)
	}
	log.Print("copy: ", label)
	dir, err := os.MkdirTemp(e.scratch, "copy-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	input, keyFile := filepath.Join(dir, "input"), filepath.Join(dir, "keys.json")
	if err := errors.Join(os.Mkdir(input, 0o700), kms.AddKey(keyFile, masterKeyID)); err != nil {
		return err
	}
	if _, _, err := e.python(ctx, writeNoise, input, fmt.Sprint(files), fmt.Sprint(size)); err != nil {
		return err
	}
	source, plain := filepath.Join(dir, "created"), filepath.Join(dir, "plain")
	if err := run(ctx, e.icefs, "create", source, "--from", input, "--key-id", masterKeyID, "--key-file", keyFile); err != nil {
		return err
	}
	if err := run(ctx, e.icefs, "export", source, plain, "--key-file", keyFile); err != nil {
		return err
	}
	encrypt := r.add(row{measure: "`icefs encrypt`, " + label, unit: "s", peerName: "`cp` and `sync`", atMost: 1.2})
	export := r.add(row{measure: "`icefs export`, " + label, unit: "s", peerName: "`cp` and `sync`", atMost: 1.2})
	for i := range e.runs {
		outputs := filepath.Join(dir, fmt.Sprint(i))
		copied, encrypted, exported := outputs+"/copied", outputs+"/encrypted", outputs+"/exported"
		if err := os.Mkdir(outputs, 0o700); err != nil {
			return err
		}
		for _, step := range []struct {
			seconds        *[]float64
			source, output string
			command        []string
		}{
			{&encrypt.peer, plain, copied, []string{"sh", "-c", `cp -r --reflink=never "$0" "$1" && sync -f "$1"`, plain, copied}},
			{&encrypt.icefs, plain, encrypted, []string{e.icefs, "encrypt", plain, encrypted, "--key-id", masterKeyID, "--key-file", keyFile}},
			{&export.icefs, encrypted, exported, []string{e.icefs, "export", encrypted, exported, "--key-file", keyFile}},
		} {
			if err := errors.Join(warm(step.source), touchMemory(int64(2*files*size))); err != nil {
				return err
			}
			// On a virtual machine, pages that the host must supply triple the time of whichever step gets them. A rehearsal leaves used ones.
			if size >= mib {
				if err := errors.Join(run(ctx, step.command[0], step.command[1:]...), os.RemoveAll(step.output)); err != nil {
					return err
				}
			}
			settle()
			t, err := timed(ctx, "", step.command[0], step.command[1:]...)
			if err != nil {
				return err
			}
			*step.seconds = append(*step.seconds, t.seconds)
		}
		if i == 0 {
			if _, _, err := e.python(ctx, compareRows, input, exported+"/data"); err != nil {
				return err
			}
		}
		if size >= mib { // ext4 is slow to make files just after many were removed
			_ = os.RemoveAll(outputs)
		}
	}
	export.peer = encrypt.peer
	return nil
}
