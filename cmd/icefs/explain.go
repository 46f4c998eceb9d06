package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/inspect/explain"
	"icefs/keymeta"
)

func newExplainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "explain TABLE PATH",
		Short: "Show a file's chain of keys, and the link that fails",
		Long: `Explain follows a file's chain from the master key, reads the file, and says which
snapshots add and remove it. It exits with 1 if a link fails. It shows no key.

PATH is a path in the mount, or a location as the table records it.
` + tableHelp,
		Example: "  icefs explain warehouse/orders data/00000-0.parquet --key-file keys.json",
		Args:    needs("TABLE", "PATH"),
	}
	f := addTableFlags(command, examines)
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		files, err := f.openTree(ctx, args[0])
		if err != nil {
			return err
		}
		t := files.Table()
		if err := prepareToExamine(ctx, t); err != nil {
			return err
		}
		path, err := files.LocateStored(ctx, pathInTable(ctx, t.Meta().UUID, args[1]))
		if err != nil {
			return fmt.Errorf("%s: %w", args[1], err)
		}
		bar := newProgress("authenticating", true)
		report, err := explain.File(ctx, t, path, bar)
		bar.Close()
		if err != nil {
			return fmt.Errorf("%s: %w", args[1], err)
		}
		if err := printExplanation(report); err != nil {
			return err
		}
		if err := failOnMismatch(t); err != nil {
			return err
		}
		switch {
		case report.Failure == nil:
			return nil
		case report.HistoryMayHelp() && !f.options.History:
			suggest(command, args[0], "explain", asArgument(path), "--history")
		default:
			suggest(command, args[0], "log", "--deep")
		}
		if status := fault.Of(report.Failure.Err); (status.IsBroken()) && !isA[*keymeta.MasterKeyError](report.Failure.Err) {
			suggestRepair(command, args[0])
		}
		return exitStatus(exitFailed)
	}
	return command
}

func printExplanation(report *explain.Report) error {
	g := newGrid("")
	g.style = func(row []string, column int) colour {
		if column == 0 {
			return statusColour(fault.Status(row[0]))
		}
		return noColour
	}
	for _, link := range report.Chain {
		name := link.Name
		if link.Detail != "" {
			name += " (" + link.Detail + ")"
		}
		_ = g.add(link.Status, link.Role, name) // flush reports a failure
	}
	if err := g.flush(); err != nil {
		return err
	}
	notes := report.Notes
	if failure := report.Failure; failure != nil {
		notes = append([]string{fmt.Sprintf("The chain fails at the %s %s: %v", failure.Role, failure.Name, failure.Err)}, notes...)
	}
	fmt.Println()
	for _, note := range notes {
		fmt.Println(text.Escape(note))
	}
	return nil
}
