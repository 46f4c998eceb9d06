package main

import (
	"errors"

	"github.com/spf13/cobra"

	"icefs/internal/base/task"
	"icefs/internal/table"
	"icefs/internal/write/compact"
)

func newCompactCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "compact TABLE",
		Short: "Merge small files and manifests, and apply deletes",
		Long: `Compact merges each partition's files that are under half of the table's
write.target-file-size-bytes, rewrites those that hold deleted rows or dropped
columns, drops the delete files that are no longer needed, and merges small
manifests. It works on main, and changes no row and no row id. It does not sort.

Other writers may append meanwhile, and commit equality deletes. If one changes
a file that is being rewritten, compact commits nothing and exits with 1. It
names the files that it cannot read, such as ORC, and leaves them as they are.
The old files take up room until "icefs expire" removes their snapshots.

` + planHelp,
		Example: `  icefs compact warehouse/orders --key-file keys.json
  icefs compact warehouse/orders --key-file keys.json --where "ts < '2026-03-01'" --apply`,
		Args: needs("TABLE"),
	}
	f, planned := addTableFlags(command, commits), addPlanFlags(command)
	f.addKeyIDFlag(command, "the master key `ID` that the table must have")
	f.addRecursiveFlag(command)
	options := compact.Options{Progress: func(step string) (task.Progress, func()) {
		bar := newProgress(step, true)
		return bar, bar.Close
	}}
	command.Flags().StringArrayVar(&options.Where, "where", nil, "only the partitions and files that may have rows for which `COND` holds (repeatable)")
	_ = command.RegisterFlagCompletionFunc("where", f.completing(columnsInCondition)) // it fails only for an unknown flag
	command.RunE = func(command *cobra.Command, args []string) error {
		return f.forTables(command.Context(), args[0], func(at target, t *table.Table) (err error) {
			t.Close() // the index would read every snapshot's manifests
			if t.Meta().MasterKeyID() == "" && f.recursive {
				return passedOver{errors.New("it is not encrypted")}
			}
			if t.Meta().MasterKeyID() != "" { // or Plan says that the table is not encrypted
				options.MasterKeyID, err = t.Keys().ForWriting()
				if err != nil {
					return err
				}
			}
			compaction, err := compact.Plan(command.Context(), t, options)
			if err != nil {
				return err
			}
			defer compaction.Close()
			if planned.showsPlan(compaction.Plan) {
				at.writeHeading(planned.planOutput())
			}
			return planned.follow(command, at.name, compaction.Plan)
		})
	}
	return command
}
