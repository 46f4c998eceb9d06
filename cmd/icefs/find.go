package main

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/text"
	"icefs/internal/format/spell"
	"icefs/internal/scan"
)

func newFindCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "find TABLE COND...",
		Short: "Show every place where a table still holds matching data",
		Long: `Find searches every file of every snapshot, expired ones too, whether or not a
row has been deleted. For each row it says which commit added and deleted it,
and which snapshots and refs still have it. It also shows the delete files,
bounds and partition values that hold the value itself. A column goes by any
name that it ever had. Files that were written through a mount are searched too,
if they are text, Parquet or Avro.

It exits with 0 if the search was complete, found or not. Otherwise it names what
it could not search, or its doubt, and exits with 1.

` + conditionHelp + "\n\n" + tableHelp,
		Example: `  icefs find warehouse/orders customer_id=customer-0003 --key-file keys.json
  icefs find warehouse/customers 'email~@example.com' 'born<1990-01-01' --key-file keys.json --json`,
		Args: needs("TABLE", "COND..."),
	}
	f := addTableFlags(command, reads)
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each place")
	quick := command.Flags().Bool("quick", false, "skip the files that bounds and partition values rule out, though writers get those wrong")
	command.RunE = func(command *cobra.Command, args []string) error {
		f.options.History = true
		t, err := f.openIndexed(command.Context(), args[0])
		if err != nil {
			return err
		}
		var lost losses
		var orphans int
		var firstOrphan string
		var tally findTally
		out := newResults()
		out.style = findColour
		search := scan.Search{Where: args[1:], Quick: *quick, OnLoss: lost.report}
		search.OnOrphan = func(path string) {
			orphans++
			firstOrphan = cmp.Or(firstOrphan, path)
		}
		search.OnHit = func(hit scan.Hit) error {
			if *asJSON {
				return out.addJSON(hit.AppendJSON)
			}
			tally.add(hit)
			return out.addRow(hitCells(hit))
		}
		err = out.finish(scan.Find(command.Context(), t, search))
		if err != nil && !inDoubt(err) {
			return err
		}
		if orphans > 0 {
			tell("passed over %s that no snapshot names and no engine reads, such as %s: `icefs verify` lists them as orphans", text.Count(orphans, "file"), firstOrphan)
		}
		if !*asJSON {
			summarize("Found %s, of which a ref still has %d, and %s.", text.Count(tally.rows, "stored row"), tally.reachable, text.Count(out.lines-tally.rows, "other place"))
		}
		if lost.damaged {
			status := report(err, command)
			suggest(command, args[0], "verify")
			return exitStatus(status)
		}
		return err
	}
	return command
}

type findTally struct{ rows, reachable int64 }

func (tally *findTally) add(hit scan.Hit) {
	if hit.Fate == nil {
		return
	}
	tally.rows++
	if len(hit.Fate.Refs) > 0 {
		tally.reachable++
	}
}

func hitCells(hit scan.Hit) []cell {
	fate := cmp.Or(hit.Fate, &scan.Fate{})
	liveIn := "-"
	if hit.Fate != nil {
		liveIn = text.Count(len(fate.LiveIn), "snapshot")
	}
	var pos *int64
	data := string(hit.Row)
	if hit.Row == nil {
		data = "{" + spell.Key(hit.Column) + string(hit.Value) + "}"
	} else if hit.Pos >= 0 {
		pos = &hit.Pos
	}
	return []cell{
		{column: "KIND", text: string(hit.Kind)},
		{column: "ADDED BY", text: numberOrDash(fate.AddedBy)},
		{column: "DELETED BY", text: numberOrDash(fate.DeletedBy)},
		{column: "LIVE IN", text: liveIn},
		{column: "REFS", text: cmp.Or(strings.Join(fate.Refs, ","), "-")},
		{column: "PATH", text: hit.Path},
		{column: "POS", text: numberOrDash(pos), isNumber: pos != nil},
		{column: "DATA", text: data},
	}
}

func numberOrDash(n *int64) string {
	if n == nil {
		return "-"
	}
	return strconv.FormatInt(*n, 10)
}

const refsColumn = 4

func findColour(row []string, column int) colour {
	if column == refsColumn && row[column] != "-" {
		return cyan
	}
	return noColour
}
