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
default.

` + tableHelp,
		Example: `  icefs diff warehouse/orders eod/2026-03-02 --key-file keys.json
  icefs diff warehouse/orders 4306611982428730930 main --key-file keys.json --json`,
		Args: func(command *cobra.Command, args []string) error {
			return needs([]string{"TABLE", "FROM", "TO"}[:min(max(len(args), 2), 3)]...)(command, args)
		},
	}
	f := addTableFlags(command, reads)
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each row")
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
		cellsOf := func(line members) ([]string, []cell) {
			counts[line.get("change").String()]++
			return rowCells(append(line[:1], membersOf([]byte(line.get("row")))...))
		}
		out := newResults(*asJSON, cellsOf, func(row []string, _ int) colour { return map[string]colour{"insert": green, "delete": red}[row[0]] })
		err = out.finish(scan.Diff(command.Context(), out, t, from, to))
		if err == nil && !*asJSON {
			summarize("%s inserted and %d deleted, from %v to %v.", text.Count(counts["insert"], "row"), counts["delete"], from.Snapshot, to.Snapshot)
		}
		return err
	}
	return command
}
