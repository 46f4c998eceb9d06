package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/connect"
	"icefs/internal/inspect/info"
	"icefs/internal/inspect/verify"
	"icefs/internal/table"
	"icefs/keymeta"
)

// A tally is how a command fared with the tables of a warehouse.
type tally struct {
	tables  int
	failing []string
}

func (t *tally) add(path string, failed bool) {
	t.tables++
	if failed {
		t.failing = append(t.failing, path)
	}
}

// exit returns what the command ends with, once it has told of each failure.
func (t *tally) exit(name string) error {
	switch {
	case t.tables == 0:
		return table.NewOpenError(fmt.Errorf("%s holds no Iceberg table: name a folder or namespace above the tables", name))
	case len(t.failing) > 0:
		return exitStatus(exitFailed)
	}
	return nil
}

// eachTable is -r: it runs a command on every table beneath name, in the order of their paths. If a table cannot be
// opened or run fails, it calls tellFailure and goes on. A run that has told of its own failure returns an exitStatus.
func (f *tableFlags) eachTable(ctx context.Context, name string, run func(path string, t *table.Table) error, tellFailure func(path string, err error) error) (outcome tally, err error) {
	tables, err := openWith(ctx, f, name, connect.FindTables)
	if err != nil {
		return outcome, err
	}
	defer func() { _ = tables.Close() }() // only the search has used these stores
	err = tables.Each(ctx, func(path string, t *table.Table, err error) error {
		if err == nil {
			err = run(path, t)
		}
		outcome.add(path, err != nil)
		if err == nil || isA[exitStatus](err) || ctx.Err() != nil {
			return ctx.Err()
		}
		return tellFailure(path, err)
	})
	return outcome, err
}

// A target is the table that a command is at.
type target struct {
	// name is what another command would take as TABLE.
	name string
	// path is the table's place in the warehouse, for the member "table" of JSON lines. It is "" without -r.
	path string
}

// writeHeading says, with -r, which table the lines that follow are about.
func (at target) writeHeading(out io.Writer) {
	if at.path != "" {
		_, _ = fmt.Fprintf(out, "\n%s:\n", text.Escape(at.name)) // those lines report a failure
	}
}

// A passedOver says why a command does not concern a table. With -r that is no failure.
type passedOver struct{ error }

// forTables runs a command on the table that name is, or with -r on each table beneath it.
func (f *tableFlags) forTables(ctx context.Context, name string, run func(at target, t *table.Table) error) error {
	if !f.recursive {
		t, err := f.open(ctx, name)
		if err != nil {
			return err
		}
		defer t.Close()
		return run(target{name: name}, t)
	}
	runAt := func(path string, t *table.Table) error {
		at := target{f.nameInWarehouse(name, path), path}
		err := run(at, t)
		if isA[passedOver](err) {
			tell("%s is passed over: %v", at.name, err)
			return nil
		}
		return err
	}
	outcome, err := f.eachTable(ctx, name, runAt, func(path string, err error) error {
		for _, part := range partsOf(err) {
			tell("%s: %v", f.nameInWarehouse(name, path), part)
		}
		return nil
	})
	if err == nil && len(outcome.failing) > 0 {
		caution("%d of %s failed%s.", len(outcome.failing), text.Count(outcome.tables, "table"), nameSome(outcome.failing))
	}
	return cmp.Or(err, outcome.exit(name))
}

// nameInWarehouse returns what commands take as TABLE for a path in the warehouse that the user named.
func (f *tableFlags) nameInWarehouse(warehouse, path string) string {
	if f.options.CatalogKind != "" {
		return path
	}
	return asArgument(strings.TrimPrefix(strings.TrimRight(warehouse, "/")+"/"+path, "./"))
}

// describeWarehouse prints what a mount has in .icefs/tables.jsonl. Unlike eachTable, it reads several tables at once.
func describeWarehouse(ctx context.Context, f *tableFlags, name string, asJSON bool) error {
	tables, err := openWith(ctx, f, name, connect.FindTables)
	if err != nil {
		return err
	}
	defer func() { _ = tables.Close() }() // nothing is written
	var outcome tally
	rows := newGrid("lllrrr", "TABLE", "STATUS", "MASTER KEY", "SNAPSHOTS", "ROWS", "SIZE", "REASON")
	err = tables.Describe(ctx, func(report *info.Report) error {
		outcome.add(report.Table, report.Status != fault.OK)
		if asJSON {
			return text.NewJSONEncoder(os.Stdout).Encode(report)
		}
		return rows.add(overviewOf(f.nameInWarehouse(name, report.Table), report)...)
	})
	if err == nil && !asJSON {
		err = rows.flush()
	}
	return cmp.Or(err, outcome.exit(name))
}

func overviewOf(name string, r *info.Report) []string {
	key, size := orDash(r.MasterKeyID), cmp.Or(r.Size, &info.Size{})
	if r.Encrypted != nil && !*r.Encrypted {
		key = "(not encrypted)"
	}
	return []string{name, string(r.Status), key, orDash(r.Snapshots), orDash(size.Records), bytesOrDash(size.Bytes), orDash(r.Reason)}
}

// verifyWarehouse gives a table that cannot be opened or checked a finding of its own, and goes on.
func verifyWarehouse(command *cobra.Command, f *tableFlags, name string, options verify.Options, asJSON bool) error {
	var plain []string
	check := func(path string, t *table.Table) error {
		if err := prepareToExamine(command.Context(), t); err != nil {
			return err
		}
		summary, err := printFindings(command, t, path, options, asJSON)
		if summary.Plaintext {
			plain = append(plain, path)
		}
		if err == nil && summary.Errors > 0 {
			return exitStatus(exitFailed)
		}
		return err
	}
	outcome, err := f.eachTable(command.Context(), name, check, func(path string, err error) error {
		status := fault.Of(err)
		if isA[*keymeta.MasterKeyError](err) || errors.Is(err, keymeta.ErrNoKeySource) {
			status = fault.NoKey
		}
		finding := verify.Finding{Code: verify.Code(status), Severity: verify.Error, Message: "the table cannot be checked: " + err.Error()}
		return tableFinding{path, finding}.print(os.Stdout, asJSON)
	})
	if err != nil {
		return err
	}
	if !asJSON && outcome.tables > 0 {
		summarize("Checked %s: %d with errors%s, %d not encrypted%s.",
			text.Count(outcome.tables, "table"), len(outcome.failing), nameSome(outcome.failing), len(plain), nameSome(plain))
	}
	return outcome.exit(name)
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
