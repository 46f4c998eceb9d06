package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"icefs"
	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/inspect/info"
	"icefs/internal/inspect/verify"
	"icefs/internal/table"
	"icefs/internal/tree"
	"icefs/keymeta"
)

func errNoTables(name string) error {
	return table.NewOpenError(fmt.Errorf("%s holds no Iceberg table: name a folder or namespace above the tables", name))
}

// describeWarehouse prints what a mount has in .icefs/tables.jsonl.
func describeWarehouse(ctx context.Context, f *tableFlags, name string, asJSON bool) error {
	warehouse, err := f.openWarehouse(ctx, name)
	if err != nil {
		return err
	}
	defer func() { _ = warehouse.Close() }() // nothing is written
	file, err := warehouse.FS().Open(tree.SpecialDir + "/tables.jsonl")
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	lines, rows := bufio.NewReader(file), newGrid("lllrrr", "TABLE", "STATUS", "MASTER KEY", "SNAPSHOTS", "ROWS", "SIZE", "REASON")
	failure := errNoTables(name)
	for first := true; ; first = false {
		line, err := lines.ReadBytes('\n')
		if err == io.EOF {
			break
		}
		var report info.Report
		if err := cmp.Or(ctx.Err(), err, json.Unmarshal(line, &report)); err != nil {
			return err
		}
		if report.Status != fault.OK {
			failure = exitStatus(exitFailed)
		} else if first {
			failure = nil
		}
		if asJSON {
			_, err = os.Stdout.Write(line)
		} else {
			err = rows.add(overviewOf(report)...)
		}
		if err != nil {
			return err
		}
	}
	if asJSON {
		return failure
	}
	return cmp.Or(rows.flush(), failure)
}

func overviewOf(r info.Report) []string {
	key, size := orDash(r.MasterKeyID), cmp.Or(r.Size, &info.Size{})
	if r.Encrypted != nil && !*r.Encrypted {
		key = "(not encrypted)"
	}
	return []string{r.Table, string(r.Status), key, orDash(r.Snapshots), orDash(size.Records), bytesOrDash(size.Bytes), orDash(r.Reason)}
}

// verifyWarehouse gives a table that cannot be opened or checked a finding of its own, and goes on.
func verifyWarehouse(command *cobra.Command, f *tableFlags, name string, options verify.Options, asJSON bool) error {
	ctx := command.Context()
	warehouse, err := f.openWarehouse(ctx, name)
	if err != nil {
		return err
	}
	defer func() { _ = warehouse.Close() }() // nothing is written
	var count int
	var failing, plain []string
	err = warehouse.Each(ctx, func(path string, opened *icefs.Table, err error) error {
		count++
		var summary verify.Summary
		if err == nil {
			t := tree.Behind(opened.FS()).Table()
			if err = prepareToExamine(ctx, t); err == nil {
				summary, err = printFindings(command, t, path, options, asJSON)
			}
		}
		if summary.Plaintext {
			plain = append(plain, path)
		}
		if err != nil || summary.Errors > 0 {
			failing = append(failing, path)
		}
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		status := fault.Of(err)
		if isA[*keymeta.MasterKeyError](err) || errors.Is(err, keymeta.ErrNoKeySource) {
			status = fault.NoKey
		}
		finding := verify.Finding{Code: verify.Code(status), Severity: verify.Error, Message: "the table cannot be checked: " + err.Error()}
		return tableFinding{path, finding}.print(os.Stdout, asJSON)
	})
	if err != nil {
		return err
	} else if count == 0 {
		return errNoTables(name)
	}
	if !asJSON {
		summarize("Checked %s: %d with errors%s, %d not encrypted%s.", text.Count(count, "table"), len(failing), nameSome(failing), len(plain), nameSome(plain))
	}
	if len(failing) > 0 {
		return exitStatus(exitFailed)
	}
	return nil
}

func nameSome(paths []string) string {
	const most = 10
	switch {
	case len(paths) == 0:
		return ""
	case len(paths) > most:
		return " (" + strings.Join(paths[:most], ", ") + " and more)"
	}
	return " (" + strings.Join(paths, ", ") + ")"
}
