package main

import (
	"github.com/spf13/cobra"

	"icefs/internal/table"
	"icefs/internal/write/mend"
)

func newRepairCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "repair TABLE",
		Short: "Make the current snapshot readable for engines again",
		Long: `Repair verifies the current snapshot, restores lost keys from the table's other
metadata files, and goes on from the last sound metadata file if the newest is
half written or fails Hive's hash. Damage in other snapshots is named and left.

It drops files only with --drop-unreadable, only those that it can prove lost,
and never deletes, whose rows would come back: for those it proposes a rollback.
If readers could still refuse the current snapshot, or there is a doubt about
it, it commits nothing and exits with 1.

` + planHelp,
		Example: `  icefs repair warehouse/orders --key-file keys.json
  icefs repair warehouse/orders --key-file keys.json --drop-unreadable --apply`,
		Args: needs("TABLE"),
	}
	f, planned := addTableFlags(command, commits), addPlanFlags(command)
	f.addKeyIDFlag(command, "the master key `ID` that the table must have")
	f.addRecursiveFlag(command)
	var options mend.RepairOptions
	command.Flags().BoolVar(&options.DropUnreadable, "drop-unreadable", false, "add a snapshot without the data files and data manifests that are lost or damaged")
	command.Flags().BoolVar(&options.PruneKeys, "prune-keys", false, "remove the keys that no snapshot uses")
	command.Flags().BoolVar(&options.Quick, "quick", false, "only check that data and delete files are there, and have their size")
	command.RunE = func(command *cobra.Command, args []string) error {
		// Repair must see the table as engines do. It reads other metadata files itself.
		f.options.History = false
		f.options.AllowDamage = true
		return planned.followEach(command, f, args[0], func(t *table.Table) (*mend.Plan, error) {
			bar := newProgress("checking", true)
			defer bar.Close()
			options.Progress = bar
			return mend.Repair(command.Context(), t, options)
		})
	}
	return command
}
