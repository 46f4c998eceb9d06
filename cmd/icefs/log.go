package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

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

ADDED and DELETED count rows, as the commit's summary has them: a row that was
rewritten is in both. Equality deletes are counted as keys. A TIME, given to
--as-of, selects its snapshot.

` + snapshotHelp + "\n\n" + tableHelp,
		Example: `  icefs log warehouse/orders --key-file keys.json -n 5
  icefs log warehouse/orders --key-file keys.json --history --json`,
		Args: needs("TABLE"),
	}
	f := addTableFlags(command, examines)
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each snapshot")
	deep := command.Flags().Bool("deep", false, "read the data too, to find damage inside files")
	f.addNoKeyFlag(command, "deep")
	f.addRecursiveFlag(command)
	command.Flags().IntVarP(&f.options.Newest, "limit", "n", 0, "list and check only the newest `N` snapshots")
	command.RunE = func(command *cobra.Command, args []string) error {
		if command.Flags().Changed("limit") && f.options.Newest < 1 {
			return fault.Usagef("-n must be at least 1")
		}
		return f.forTables(command.Context(), args[0], func(at target, t *table.Table) error {
			log, err := readLog(command.Context(), t, *deep)
			if err != nil {
				return err
			}
			if *asJSON {
				return cmp.Or(printLogAsJSON(log.Entries, at), failOnMismatch(t), t.History().Doubt())
			}
			at.writeHeading(os.Stdout)
			if err := cmp.Or(printLog(log.Entries, t), failOnMismatch(t)); err != nil {
				return err
			}
			adviseAfterLog(command, at.name, t, log, *deep)
			return t.History().Doubt()
		})
	}
	return command
}

func readLog(ctx context.Context, t *table.Table, deep bool) (*snapshotlog.Log, error) {
	if err := prepareToExamine(ctx, t); err != nil {
		return nil, err
	}
	bar := newProgress("verifying", true)
	bar.Expect(t.Files().Index().Progress().Bytes)
	log, err := snapshotlog.Read(ctx, t, verify.Options{Quick: !deep, Advance: bar.Advance})
	bar.Close()
	if err == nil {
		verify.WarnOfDoubts(ctx, t, slices.DeleteFunc(slices.Clone(t.History().Snapshots()), func(s table.Snapshot) bool { return s.Expired })...)
	}
	return log, err
}

func adviseAfterLog(command *cobra.Command, name string, t *table.Table, log *snapshotlog.Log, deep bool) {
	sentences, path := log.Summary()
	say := summarize
	if path != "" {
		say = caution
	}
	for _, sentence := range sentences {
		say("%s", sentence)
	}
	if survey.IsPlaintext(t) {
		summarize(notEncrypted)
	}
	if t.Keys().Err() != nil {
		return
	}
	if !deep && len(log.Entries) > 0 {
		summarize("The data was not read: --deep finds damage inside it.")
	}
	if path != "" {
		suggest(command, name, "explain", asArgument(path))
	} else if slices.ContainsFunc(log.Entries, func(e snapshotlog.Entry) bool { return !e.Readable && !e.CleanedUp() }) {
		suggest(command, name, "verify")
	}
	if slices.ContainsFunc(log.Entries, func(e snapshotlog.Entry) bool {
		return e.Current && e.Status.IsDamage() || !e.Expired && e.Status == fault.NoKey
	}) {
		suggestRepair(command, name)
	}
}

func printLogAsJSON(entries []snapshotlog.Entry, at target) error {
	type line struct {
		Table string `json:"table,omitempty"`
		snapshotlog.Entry
	}
	var lines []line
	for _, entry := range entries {
		lines = append(lines, line{at.path, entry})
	}
	return printJSONLines(lines)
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
	g := newGrid("lllrr", "SNAPSHOT", "TIME (UTC)", "OPERATION", "ADDED", "DELETED", "REFS", "STATUS")
	g.style = func(row []string, column int) colour {
		status, _, _ := strings.Cut(row[6], ":")
		return []colour{noColour, noColour, noColour, noColour, noColour, cyan, statusColour(fault.Status(status))}[column]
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
		deleted := orDash(e.Deleted)
		if e.EqualityDeletes != nil && *e.EqualityDeletes > 0 {
			deleted += " + " + text.Count(*e.EqualityDeletes, "key")
		}
		_ = g.add(fmt.Sprint(e.ID), e.Time.Format(table.TimeLayout), cmp.Or(e.Operation, "-"), orDash(e.Added), deleted, cmp.Or(refs, "-"), status) // flush reports a failure
	}
	return g.flush()
}
