package main

import (
	"github.com/spf13/cobra"

	"icefs/internal/base/text"
	"icefs/internal/scan"
)

func newDiffCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "diff TABLE FROM [TO]",
		Short: "Print the rows that differ between two snapshots",
		Long: `Diff prints the rows that TO has and FROM lacks as inserts, and the reverse as
deletes, with the columns of TO. An update is both, and a compaction is neither.
FROM and TO are snapshot ids, branches or tags. TO is the current snapshot by
default. With --where, each half of an update shows only if it matches.

` + conditionHelp + "\n\n" + tableHelp,
		Example: `  icefs diff warehouse/orders eod/2026-03-02 --key-file keys.json
  icefs diff warehouse/orders 4306611982428730930 main --key-file keys.json --where "region = 'eu'" --json`,
		Args: func(command *cobra.Command, args []string) error {
			return needs([]string{"TABLE", "FROM", "TO"}[:min(max(len(args), 2), 3)]...)(command, args)
		},
	}
	f := addTableFlags(command, reads)
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each row")
	where := command.Flags().StringArray("where", nil, "compare only the rows for which `COND` holds (repeatable)")
	_ = command.RegisterFlagCompletionFunc("where", f.completing(columnsInCondition)) // it fails only for an unknown flag
	command.RunE = func(command *cobra.Command, args []string) error {
		t, err := f.open(command.Context(), args[0])
		if err != nil {
			return err
		}
		from, err := t.History().Resolve(args[1])
		if err != nil {
			return err
		}
		to, err := t.History().Selected()
		if len(args) > 2 {
			to, err = t.History().Resolve(args[2])
		}
		if err != nil {
			return err
		}
		counts := map[string]int{}
		out := newResults()
		out.style = func(row []string, _ int) colour { return map[string]colour{"insert": green, "delete": red}[row[0]] }
		show := func(c scan.Change) error {
			if *asJSON {
				return out.addJSON(c.AppendJSON)
			}
			counts[c.Verb()]++
			return out.addRow(append([]cell{{column: "change", text: c.Verb()}}, cellsOf(c.Cells)...))
		}
		err = out.finish(scan.Diff(command.Context(), t, scan.Comparison{From: from, To: to, Where: *where, Cells: !*asJSON, OnChange: show}))
		if err == nil && !*asJSON {
			summarize("%s inserted and %d deleted, from %v to %v.", text.Count(counts["insert"], "row"), counts["delete"], from.Snapshot, to.Snapshot)
		}
		return err
	}
	return command
}
