package main

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/scan"
	"icefs/internal/scan/parquetsink"
	"icefs/internal/table"
)

const conditionHelp = `COND is SQL's WHERE for columns and constants: =, !=, <, <=, >, >=, in, like,
ilike, between, is [not] null, and, or, not, 'text' and "column". ~ finds a
substring. A single comparison needs no quotes: region=são paulo. Nested columns
take dots.`

func newRowsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rows TABLE",
		Short: "Print a snapshot's rows, with deletes applied",
		Long: `Rows prints the live rows of the current snapshot, or of another: as a table on
a terminal, and otherwise as JSON lines. Their order is the same in every run.

With -o, FILE appears whole or not at all, and only its owner can read it. Its
suffix implies the format. Append takes the Parquet back. In CSV, text that a
spreadsheet would run as a formula gets a leading apostrophe.

` + conditionHelp + "\n\n" + tableHelp,
		Example: `  icefs rows warehouse/orders --key-file keys.json --limit 10
  icefs rows warehouse/orders --key-file keys.json --as-of '2026-03-01 14:00' --where 'amount>100' --columns id,amount
  icefs rows warehouse/orders --key-file keys.json --where "customer = 'c-17'" -o request.csv
  icefs rows warehouse/orders --key-file keys.json --salvage -o saved.parquet`,
		Args: needs("TABLE"),
	}
	f := addTableFlags(command, reads)
	f.addSnapshotFlag(command)
	var query scan.Query
	flags := command.Flags()
	columns := flags.StringArray("columns", nil, "show only these `COLUMNS`, separated by commas")
	flags.StringArrayVar(&query.Where, "where", nil, "show only the rows for which `COND` holds (repeatable)")
	flags.BoolVar(&query.Lineage, "lineage", false, "add _file, _pos, _row_id and _last_updated_sequence_number")
	limit := flags.Int64("limit", 0, "stop after `N` rows")
	salvage := flags.Bool("salvage", false, "pass over what is damaged, and list the losses")
	asJSON := flags.Bool("json", false, "print JSON lines on a terminal too")
	var output rowsOutput
	flags.StringVar(&output.format, "format", "", "the `FORMAT`: json, csv or parquet")
	flags.StringVarP(&output.path, "output", "o", "", "write to `FILE`, in place of any that exists")
	_ = command.RegisterFlagCompletionFunc("columns", f.completing(columnsInList)) // it fails only for an unknown flag
	_ = command.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(rowFormats, cobra.ShellCompDirectiveNoFileComp))
	_ = command.RegisterFlagCompletionFunc("where", f.completing(columnsInCondition))
	command.RunE = func(command *cobra.Command, args []string) error {
		if *limit < 0 {
			return fault.Usagef("--limit must not be negative")
		} else if flags.Changed("limit") {
			query.Limit = limit
		}
		if err := output.settle(*asJSON); err != nil {
			return err
		}
		t, err := f.open(command.Context(), args[0])
		if err != nil {
			return err
		}
		query.Columns = splitColumns(t, *columns)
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
		var rows int64
		var scanErr error
		isKept := false
		precious := slices.Concat(f.options.KeyFiles, f.confFiles, args)
		err = output.write(command.Context(), t, precious, func(dst io.Writer, isFile bool) error {
			// A stream has its rows already. A file outlives the exit code, so it takes --salvage to keep one in doubt.
			isWhole := func(err error) bool { return err == nil || inDoubt(err) && (*salvage || !isFile) }
			rows, scanErr = rowsJob{t, chosen, query, isFile, isWhole}.write(command.Context(), dst, output.format)
			isKept = isWhole(scanErr)
			if isKept {
				return nil
			}
			return scanErr
		})
		switch {
		case isA[*scan.Loss](err):
			parts := partsOf(err) // the doubts follow
			parts[0] = fmt.Errorf("%w; --salvage prints the rows that can be read", parts[0])
			return errors.Join(parts...)
		case inDoubt(err) && !isKept:
			return errors.Join(err, fmt.Errorf("%s was not written; --salvage writes the rows in spite of that", output.path))
		case err != nil:
			return err
		case lost.count > 0:
			report(scanErr, command)
			caution("Saved %s; lost %s.", text.Count(rows, "row"), lost.rowsLost())
			suggest(command, args[0], "verify")
			return exitStatus(exitFailed)
		case output.path != "":
			summarize("Wrote %s to %s.", text.Count(rows, "row"), output.path)
		case output.format == "" && scanErr == nil:
			summarize("%s.", text.Count(rows, "row"))
		}
		return scanErr
	}
	return command
}

// splitColumns takes lists such as `id, "a,b" ,note`. Spaces count only in a name that the table has with them.
func splitColumns(t *table.Table, lists []string) (columns []string) {
	if len(lists) == 0 {
		return nil
	}
	known, _ := scan.ColumnNames(t) // the scan fails with the same error
	reader := csv.NewReader(strings.NewReader(spaceAfterQuote.ReplaceAllString(strings.Join(lists, ","), `"$1`)))
	reader.TrimLeadingSpace, reader.LazyQuotes, reader.FieldsPerRecord = true, true, -1
	lines, _ := reader.ReadAll() // these settings leave nothing to refuse
	for _, name := range slices.Concat(lines...) {
		if _, isKnown := slices.BinarySearch(known, name); !isKnown {
			name = strings.TrimSpace(name)
		}
		if name != "" {
			columns = append(columns, name)
		}
	}
	return columns
}

var spaceAfterQuote = regexp.MustCompile(`" +(,|$)`)

// A rowsJob is a query on its way to an output.
type rowsJob struct {
	table  *table.Table
	chosen *table.Selection
	query  scan.Query
	isFile bool
	// isWhole says whether the output counts, though the scan ended with an error.
	isWhole func(error) bool
}

func (j rowsJob) write(ctx context.Context, dst io.Writer, format string) (rows int64, err error) {
	out := newResultsTo(dst)
	switch format {
	case "":
		err = scan.Lines(ctx, j.table, j.chosen, j.query, func(row scan.Line) error { return out.addRow(cellsOf(row.Cells)) })
		return out.lines, out.finish(err)
	case formatJSON:
		err = scan.Rows(ctx, out, j.table, j.chosen, j.query)
		return out.lines, out.finish(err)
	}
	s, err := scan.Open(ctx, j.table, j.chosen, j.query)
	if err != nil {
		return 0, err
	}
	defer s.Close()
	if format == formatParquet {
		rows, err = parquetsink.Write(ctx, out.out, s, j.isWhole)
		return rows, out.finish(err)
	}
	if j.isFile {
		_, _ = out.out.WriteString("\uFEFF") // without it, Excel garbles all but ASCII. finish reports any error
	}
	counts, err := scan.CSV(ctx, out.out, s)
	if counts.Formulas > 0 && (j.isWhole(err) || !j.isFile) {
		caution("Put an apostrophe before %s that a spreadsheet would run as a formula. JSON and Parquet keep text as it is.", text.Count(counts.Formulas, "cell"))
	}
	return counts.Rows, out.finish(err)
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
