package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table"
)

const formatJSON, formatCSV, formatParquet = "json", "csv", "parquet"

var (
	rowFormats      = []string{formatJSON, formatCSV, formatParquet}
	formatsBySuffix = map[string]string{".csv": formatCSV, ".parquet": formatParquet, ".parq": formatParquet, ".pq": formatParquet}
	// otherSuffixes promise what rows does not write.
	otherSuffixes = []string{".xlsx", ".xls", ".ods", ".tsv", ".avro", ".orc", ".arrow", ".gz", ".zst", ".zip"}
)

// A rowsOutput is where rows go, and in which format. An empty format is a grid.
type rowsOutput struct{ format, path string }

// settle applies the defaults, and refuses what cannot work.
func (o *rowsOutput) settle(asJSON bool) error {
	o.format = strings.ToLower(o.format)
	suffix := strings.ToLower(filepath.Ext(o.path))
	if o.path == "-" || isStdout(o.path) {
		o.path = ""
	}
	toTerminal := o.path == "" && isTerminal(os.Stdout)
	switch {
	case o.format != "" && !slices.Contains(rowFormats, o.format):
		return fault.Usagef("--format is json, csv or parquet, and not %q", o.format)
	case asJSON && o.format != "" && o.format != formatJSON:
		return fault.Usagef("--json contradicts --format %s: leave one out", o.format)
	case o.format == formatParquet && toTerminal:
		return fault.Usagef("Parquet is not for a terminal: add -o FILE")
	case o.format != "":
	case asJSON:
		o.format = formatJSON
	case formatsBySuffix[suffix] != "":
		o.format = formatsBySuffix[suffix]
	case slices.Contains(otherSuffixes, suffix):
		return fault.Usagef("rows cannot write %s: end the name in .csv, .parquet or .jsonl, or add --format", suffix)
	case !toTerminal:
		o.format = formatJSON
	}
	return nil
}

// isStdout knows /dev/stdout, and the file that the shell has opened for it.
func isStdout(path string) bool {
	stdout, err := os.Stdout.Stat()
	return err == nil && leadsTo(path, stdout)
}

func leadsTo(path string, file fs.FileInfo) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, file)
}

// write has fill write to the output, which is a file only if isFile. That appears, in place of
// any other, once fill returns nil. precious are the files that it must not replace.
func (o *rowsOutput) write(ctx context.Context, t *table.Table, precious []string, fill func(dst io.Writer, isFile bool) error) error {
	if o.path == "" {
		return fill(guardedStdout(), false)
	}
	switch old, err := os.Stat(o.path); {
	case strings.HasSuffix(o.path, "/") || err == nil && old.IsDir():
		return fault.Usagef("-o %s is a folder: name a file", o.path)
	case err != nil:
	case !old.Mode().IsRegular(): // a pipe or a device must stay one
		stream, err := os.OpenFile(o.path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(fill(stream, false), stream.Close())
	case slices.ContainsFunc(precious, func(path string) bool { return leadsTo(path, old) }):
		return fault.Usagef("-o %s would replace a file that the table is opened with: name another", o.path)
	}
	location := store.Absolute(o.path)
	if table.IsInFolder(t, location) {
		return fault.Usagef("-o %s is inside the table's folder, which must stay untouched: name a file outside it", o.path)
	}
	dir, name := store.Split(location)
	folder, err := t.Options().Dialer.Open(ctx, dir)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", o.path, err)
	}
	_, err = store.Write(ctx, folder, name, store.CreateOptions{Replace: true, Private: true}, func(dst io.Writer) error { return fill(dst, true) })
	return err
}
