package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/inspect/snapshotlog"
	"icefs/internal/inspect/survey"
	"icefs/internal/inspect/verify"
	"icefs/internal/table"
)

func newLogCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "log TABLE",
		Short: "List snapshots, and whether each can be read",
		Long: `Log lists a table's snapshots, newest first. A snapshot is ok if its manifests
authenticate and each file that it needs is there, whole, with its key. --deep
also checks the data, as verify does. It exits with 1 if the metadata file is not
what the catalog committed, or if --history cannot read all that it needs.

A snapshot is marked (rolled back) if it was on main until main was set back, and
(staged) if it never was and no branch or tag leads to it.

` + tableHelp,
		Example: `  icefs log warehouse/orders --key-file keys.json
  icefs log warehouse/orders --key-file keys.json --history --json`,
		Args: needs("TABLE"),
	}
	f := addTableFlags(command, examines)
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each snapshot")
	deep := command.Flags().Bool("deep", false, "read the data too, to find damage inside files")
	f.addNoKeyFlag(command, "deep")
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		t, err := f.openToExamine(ctx, args[0])
		if err != nil {
			return err
		}
		defer t.Close()
		bar := newProgress("verifying", true)
		bar.Expect(t.Files().Index().Progress().Bytes)
		log, err := snapshotlog.Read(ctx, t, verify.Options{Quick: !*deep, Advance: bar.Advance})
		bar.Close()
		if err != nil {
			return err
		}
		verify.WarnOfDoubts(ctx, t, slices.DeleteFunc(slices.Clone(t.History().Snapshots()), func(s table.Snapshot) bool { return s.Expired })...)
		if *asJSON {
			return cmp.Or(printJSONLines(log.Entries), failOnMismatch(t), t.History().Doubt())
		}
		if err := printLog(log.Entries, t); err != nil {
			return err
		}
		if err := failOnMismatch(t); err != nil {
			return err
		}
		sentences, path := log.Summary()
		for _, sentence := range sentences {
			summarize("%s", sentence)
		}
		if survey.IsPlaintext(t) {
			summarize(notEncrypted)
		}
		if !*deep && t.Keys().Err() == nil && len(log.Entries) > 0 {
			summarize("The data was not read: --deep finds damage inside it.")
		}
		if path != "" {
			suggest(command, args[0], "explain", asArgument(path))
		} else {
			suggest(command, args[0], "verify")
		}
		if t.Keys().Err() == nil && slices.ContainsFunc(log.Entries, func(e snapshotlog.Entry) bool {
			return e.Current && e.Status.IsDamage() || !e.Expired && e.Status == fault.NoKey
		}) {
			suggestRepair(command, args[0])
		}
		return t.History().Doubt()
	}
	return command
}

func printJSONLines[T any](items []T) error {
	encoder := text.NewJSONEncoder(os.Stdout)
	for _, item := range items {
		if err := encoder.Encode(item); err != nil {
			return err
		}
	}
	return nil
}

func printLog(entries []snapshotlog.Entry, t *table.Table) error {
	g := newGrid("", "SNAPSHOT", "TIME (UTC)", "OPERATION", "REFS", "STATUS")
	g.style = func(row []string, column int) colour {
		status, _, _ := strings.Cut(row[4], ":")
		return []colour{noColour, noColour, noColour, cyan, statusColour(fault.Status(status))}[column]
	}
	for _, e := range entries {
		refs, status := strings.Join(e.Refs, ","), string(e.Status)
		if mark := e.Mark(); mark != "" {
			refs = strings.TrimSpace(refs + " (" + mark + ")")
		}
		switch {
		case e.CleanedUp():
			status = "cleaned up"
		case e.Status == fault.NoKey && t.Keys().Err() != nil:
			status = "not checked"
		case e.Path != nil:
			status += ": " + *e.Path
		case t.Meta().Encrypted() && !e.Encrypted:
			status += " (not encrypted)"
		}
		for _, doubt := range e.Doubts {
			status += ", " + string(doubt)
		}
		_ = g.add(fmt.Sprint(e.ID), e.Time.Format(time.DateTime), cmp.Or(e.Operation, "-"), cmp.Or(refs, "-"), status) // flush reports a failure
	}
	return g.flush()
}
