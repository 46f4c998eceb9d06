package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"icefs/kms"
)

// emptyTable makes an encrypted table for `icefs append`. A column is "NAME TYPE"; it is partitioned by the one named zone.
func (e *env) emptyTable(columns ...string) (folder, keyFile string, err error) {
	if folder, err = os.MkdirTemp(e.scratch, "table-"); err != nil {
		return "", "", err
	}
	type object = map[string]any
	fields, partition := []object{}, []object{}
	for i, column := range columns {
		name, kind, _ := strings.Cut(column, " ")
		fields = append(fields, object{"id": i + 1, "name": name, "type": kind, "required": false})
		if name == "zone" {
			partition = append(partition, object{"name": name, "transform": "identity", "source-id": i + 1, "field-id": 1000})
		}
	}
	metadata, err := json.Marshal(object{
		"format-version": 3, "table-uuid": "00000000-0000-4000-8000-000000000000", "location": folder, "last-updated-ms": 1,
		"last-sequence-number": 0, "next-row-id": 0, "last-column-id": len(columns), "last-partition-id": 1000,
		"current-schema-id": 0, "schemas": []object{{"type": "struct", "schema-id": 0, "fields": fields}},
		"default-spec-id": 0, "partition-specs": []object{{"spec-id": 0, "fields": partition}},
		"default-sort-order-id": 0, "sort-orders": []object{{"order-id": 0, "fields": []object{}}},
		"properties": object{"encryption.key-id": masterKeyID},
	})
	if err == nil {
		err = os.Mkdir(filepath.Join(folder, "metadata"), 0o700)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(folder, "metadata/v1.metadata.json"), metadata, 0o600)
	}
	if err != nil {
		return "", "", err
	}
	return folder, folder + ".keys.json", kms.AddKey(folder+".keys.json", masterKeyID)
}

// timeQuery takes a query and its parameters.
const timeQuery = `
from readers import connect_duckdb
db = connect_duckdb()
db.execute("set enable_progress_bar = false")
db.execute("select ?", ["the first parameter loads Python modules"])
start = time.perf_counter()
result = db.execute(sys.argv[1], sys.argv[2:]).fetchall()
`

// python runs a script with the packages that interop/run pins. The script sets start and result.
func (e *env) python(ctx context.Context, script string, args ...string) (seconds float64, result string, err error) {
	interop := filepath.Join(e.root, "interop")
	script = "import sys, time\nsys.path.insert(0, sys.argv.pop(1))\n" + script + "\nprint(time.perf_counter() - start, result)"
	python := exec.CommandContext(ctx, filepath.Join(interop, "run"), append([]string{"python", "-c", script, filepath.Join(interop, "engines")}, args...)...)
	python.Stderr = os.Stderr
	said, err := python.Output()
	if err != nil {
		return 0, "", fmt.Errorf("running Python with %q: %w", args, err)
	}
	elapsed, result, _ := strings.Cut(strings.TrimSpace(string(said)), " ")
	seconds, err = strconv.ParseFloat(elapsed, 64)
	return seconds, result, err
}

// A measurement returns one sample.
type measurement func() (float64, error)

// alternate samples icefs and its peer in turn, so that a busy spell slows both.
func (r *row) alternate(runs int, icefs, peer measurement) error {
	for range runs {
		theirs, err := peer()
		if err != nil {
			return err
		}
		ours, err := icefs()
		if err != nil {
			return err
		}
		r.icefs, r.peer = append(r.icefs, ours), append(r.peer, theirs)
	}
	return nil
}

func (e *env) duckDB(ctx context.Context, query string, parameters ...string) measurement {
	return func() (float64, error) {
		seconds, _, err := e.python(ctx, timeQuery, append([]string{query}, parameters...)...)
		return seconds, err
	}
}

// command times icefs, which must print some lines. It adds its peak memory to peaks, unless that is nil.
func (e *env) command(ctx context.Context, lines int, peaks *[]float64, args ...string) measurement {
	return func() (float64, error) {
		t, err := timed(ctx, "", e.icefs, args...)
		if err == nil && t.lines != lines {
			err = fmt.Errorf("icefs %s printed %d lines, not %d", args[0], t.lines, lines)
		} else if peaks != nil {
			*peaks = append(*peaks, t.peakMiB)
		}
		return t.seconds, err
	}
}
