package main

import (
	"github.com/spf13/cobra"

	"icefs/internal/base/text"
	"icefs/internal/write/commit"
	"icefs/internal/write/load"
)

func newAppendCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "append TABLE FILE...",
		Short: "Encrypt plain Parquet files into a table, as one snapshot",
		Long: `Append encrypts plain Parquet files, from a disk or from a mount, into an
encrypted table as one snapshot on main, and prints the new metadata location.
Columns are matched by name, and each file must lie in one partition. If any
file does not fit, nothing changes. An optional column that a file lacks becomes
null, with a warning, unless it has a default or the table is partitioned by it.

It commits to a folder of vN.metadata.json files, or through a REST catalog.
Any other table needs --detached.

` + tableHelp,
		Example: `  icefs append warehouse/orders new/*.parquet --key-file keys.json
  icefs append warehouse/orders new/today.parquet --key-file keys.json --detached`,
		Args: needs("TABLE", "FILE..."),
	}
	f := addTableFlags(command)
	f.addKeyIDFlag(command, "the master key `ID` that the table must have")
	detached := command.Flags().Bool("detached", false, "only write a metadata file under detached/, for you to register in the table's catalog")
	command.RunE = func(command *cobra.Command, args []string) error {
		t, err := f.open(command.Context(), args[0])
		if err != nil {
			return err
		}
		t.Close() // appending reads no manifests
		bar := newProgress("appending", true)
		options := load.Options{Options: commit.Options{Detached: *detached}, Progress: bar}
		if t.Meta.MasterKeyID() != "" { // or Append says that the table is not encrypted
			if options.MasterKeyID, err = t.KeyForWriting(); err != nil {
				return err
			}
		}
		result, err := load.Append(command.Context(), t, args[1:], options)
		bar.Close()
		if err != nil {
			return err
		}
		added := text.Count(result.Rows, "row") + " in " + text.Count(result.Files, "file")
		if *detached {
			summarize("Wrote %s as snapshot %d, which is not yet part of the table.", added, result.SnapshotID)
			tell("while nothing else writes to the table, drop it from its catalog WITHOUT purging its files, and register this in its place. In Spark:")
			tellHowToRegister(result.Recorded)
		} else {
			summarize("Appended %s as snapshot %d.", added, result.SnapshotID)
		}
		return printLocation(result.Metadata)
	}
	return command
}
