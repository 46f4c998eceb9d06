package main

import (
	"time"

	"github.com/spf13/cobra"

	"icefs/internal/table"
	"icefs/internal/write/mend"
)

func newRollbackCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rollback TABLE [SNAPSHOT]",
		Short: "Point main at an earlier snapshot",
		Long: `Rollback makes a retained snapshot the current one, and says which commits that
undoes. Give SNAPSHOT, or --as-of in its place.

` + snapshotHelp + "\n\n" + planHelp,
		Example: `  icefs rollback warehouse/orders before-load --key-file keys.json
  icefs rollback warehouse/orders --as-of '2026-03-01 14:00' --key-file keys.json --apply`,
	}
	f, planned := addTableFlags(command, commits), addPlanFlags(command)
	var asOf *time.Time
	addAsOfFlag(command, &asOf, "in place of SNAPSHOT, the one that was current at")
	command.Args = func(command *cobra.Command, args []string) error {
		if command.Flags().Changed("as-of") {
			return needs("TABLE")(command, args)
		}
		return needs("TABLE", "SNAPSHOT")(command, args)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		t, err := f.open(ctx, args[0])
		if err != nil {
			return err
		}
		var target table.Selection
		if len(args) == 1 {
			target, err = t.History().ResolveTime(ctx, *asOf)
		} else {
			target, err = t.History().Resolve(args[1])
		}
		if err != nil {
			return err
		}
		plan, err := mend.Rollback(ctx, t, target.Snapshot)
		if err != nil {
			return err
		}
		return planned.follow(command, args[0], plan)
	}
	return command
}
