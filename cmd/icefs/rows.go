package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/scan"
	"icefs/internal/table"
)

const conditionHelp = `COND is COLUMN OP VALUE, with =, !=, <, <=, >, >=, or ~ for a substring; or
COLUMN is [not] null. VALUE is the rest of the argument, without quotes. Nested
columns take dots. All conditions must hold. For SQL, point DuckDB at
.icefs/table in a mount.`

func newRowsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rows TABLE",
		Short: "Print a snapshot's rows, with deletes applied",
		Long: `Rows prints the live rows of the current snapshot, or of another: as a table on
a terminal, and otherwise as JSON lines. Their order is the same in every run.

` + conditionHelp + "\n\n" + tableHelp,
		Example: `  icefs rows warehouse/orders --key-file keys.json --limit 10
  icefs rows warehouse/orders --key-file keys.json --as-of '2026-03-01 14:00' --where 'amount>100' --columns id,amount
  icefs rows warehouse/orders --key-file keys.json --salvage > saved.jsonl`,
		Args: needs("TABLE"),
	}
	f := addTableFlags(command, reads)
	f.addSnapshotFlag(command)
	var query scan.Query
	flags := command.Flags()
	flags.StringSliceVar(&query.Columns, "columns", nil, "show only these `COLUMNS`, separated by commas")
	flags.StringArrayVar(&query.Where, "where", nil, "show only the rows for which `COND` holds (repeatable)")
	flags.BoolVar(&query.Lineage, "lineage", false, "add _file, _pos, _row_id and _last_updated_sequence_number")
	limit := flags.Int64("limit", 0, "stop after `N` rows")
	salvage := flags.Bool("salvage", false, "pass over what is damaged, and list the losses")
	asJSON := flags.Bool("json", false, "print JSON lines on a terminal too")
	_ = command.RegisterFlagCompletionFunc("columns", f.completing(columnsInList)) // it fails only for an unknown flag
	_ = command.RegisterFlagCompletionFunc("where", f.completing(columnsInCondition))
	command.RunE = func(command *cobra.Command, args []string) error {
		if *limit < 0 {
			return fault.Usagef("--limit must not be negative")
		} else if flags.Changed("limit") {
			query.Limit = limit
		}
		t, err := f.open(command.Context(), args[0])
		if err != nil {
			return err
		}
		var chosen *table.Selection
		if selected, err := t.History().Selected(); err == nil {
			chosen = &selected
		} else if !errors.Is(err, table.ErrEmpty) {
			return err
		}
		var lost losses
		if *salvage {
			query.Salvage = lost.report
		}
		out := newResults()
		asGrid := !*asJSON && isTerminal(os.Stdout)
		if asGrid {
			err = scan.Lines(command.Context(), t, chosen, query, func(row scan.Line) error { return out.addRow(cellsOf(row.Cells)) })
		} else {
			err = scan.Rows(command.Context(), out, t, chosen, query)
		}
		err = out.finish(err)
		switch {
		case isA[*scan.Loss](err):
			parts := partsOf(err) // the doubts follow
			parts[0] = fmt.Errorf("%w; --salvage prints the rows that can be read", parts[0])
			return errors.Join(parts...)
		case (err == nil || inDoubt(err)) && lost.count > 0:
			report(err, command)
			summarize("Saved %s; lost %s.", text.Count(out.lines, "row"), lost.rowsLost())
			suggest(command, args[0], "verify")
			return exitStatus(exitFailed)
		case err == nil && asGrid:
			summarize("%s.", text.Count(out.lines, "row"))
		}
		return err
	}
	return command
}

// losses names on stderr what a scan could not read.
type losses struct {
	count, rows int64
	uncounted   bool
	// damaged is set if any is one that verify can say more of.
	damaged bool
}

func (l *losses) report(loss *scan.Loss) {
	l.count++
	l.rows += max(loss.Rows, 0)
	l.uncounted = l.uncounted || loss.Rows < 0
	l.damaged = l.damaged || fault.Of(loss) != fault.Unsupported
	tell("%s: %v", fault.Of(loss), loss)
}

func (l *losses) rowsLost() string {
	var parts []string
	if l.rows > 0 || !l.uncounted {
		parts = append(parts, "up to "+text.Count(l.rows, "row"))
	}
	if l.uncounted {
		parts = append(parts, "rows that cannot be counted")
	}
	return strings.Join(parts, ", and ")
}
