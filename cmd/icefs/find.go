package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/text"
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
		search := scan.Search{Where: args[1:], Quick: *quick, OnLoss: lost.report, OnOrphan: func(path string) { orphans, firstOrphan = orphans+1, cmp.Or(firstOrphan, path) }}
		var tally findTally
		out := newResults(*asJSON, tally.cellsOf, findColour)
		err = out.finish(scan.Find(command.Context(), out, t, search))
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

var findHeader = []string{"KIND", "ADDED BY", "DELETED BY", "LIVE IN", "REFS", "PATH", "POS", "DATA"}

const refsColumn = 4

func (tally *findTally) cellsOf(line members) ([]string, []cell) {
	var fate struct{ LiveIn, Refs []string }
	_, _ = json.Unmarshal([]byte(line.get("live_in")), &fate.LiveIn), json.Unmarshal([]byte(line.get("refs")), &fate.Refs) // only a row has them
	orDash := func(c cell) cell {
		if c == "" || c == "null" {
			return `"-"`
		}
		return c
	}
	quoted := func(s string) cell {
		encoded, _ := json.Marshal(cmp.Or(s, "-")) // no string fails
		return cell(encoded)
	}
	liveIn := ""
	if line.get("kind").String() == "row" {
		tally.rows, liveIn = tally.rows+1, text.Count(len(fate.LiveIn), "snapshot")
	}
	if len(fate.Refs) > 0 {
		tally.reachable++
	}
	data := line.get("row")
	if data == "" {
		data = cell(fmt.Sprintf("{%s:%s}", string(line.get("column")), string(line.get("value"))))
	}
	return findHeader, []cell{
		line.get("kind"), orDash(line.get("added_by")), orDash(line.get("deleted_by")), quoted(liveIn),
		quoted(strings.Join(fate.Refs, ",")), line.get("path"), orDash(line.get("pos")), data,
	}
}

func findColour(row []string, column int) colour {
	if column == refsColumn && row[column] != "-" {
		return cyan
	}
	return noColour
}
