package main

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"icefs/internal/base/text"
	"icefs/internal/store"
	"icefs/internal/write/copytable"
)

func newExportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export TABLE DEST",
		Short: "Write a plain table that any engine reads",
		Long: `Export writes a decrypted, standalone copy of a table into DEST, a new or empty
folder, and prints the location of its metadata file. The copy is plaintext, and
readable by you alone. If a file that it needs cannot be read, it leaves nothing.

The copy has one snapshot, the current one unless you choose another, with its
live rows and its columns. No file or bound in it has a deleted row's or a
dropped column's values. --all-snapshots copies the whole history instead, with
every data file as it is. Export leaves out, and names, the files that were
written through a mount.

` + tableHelp,
		Example: `  icefs export warehouse/orders plain/orders --key-file keys.json
  icefs export warehouse/orders plain/orders --key-file keys.json --all-snapshots`,
		Args: needs("TABLE", "DEST"),
	}
	f := addTableFlags(command, reads)
	f.addSnapshotFlag(command)
	location := addLocationFlag(command)
	allSnapshots := command.Flags().Bool("all-snapshots", false, "copy every snapshot, branch and tag, with the deleted rows and dropped columns that files still hold")
	command.RunE = func(command *cobra.Command, args []string) error {
		options, err := copyOptions(args[1], *location)
		if err != nil {
			return err
		}
		t, err := f.openIndexed(command.Context(), args[0])
		if err != nil {
			return err
		}
		bar := newProgress("exporting", true)
		options.Progress, options.AllSnapshots = bar, *allSnapshots
		result, err := copytable.Export(command.Context(), t, options)
		if bar.Close(); err != nil {
			return err
		}
		summarize("Exported %s, %s.", text.Count(result.Files, "file"), humanize.IBytes(uint64(result.Bytes)))
		return printLocation(result.Metadata)
	}
	return command
}

func addLocationFlag(command *cobra.Command) *string {
	return command.Flags().String("location", "", "the `URI` that the copy records as its location, if not DEST")
}

func copyOptions(dest, location string) (copytable.Options, error) {
	return copytable.Options{Dest: store.Absolute(dest), Location: location}, store.CheckLocation(location)
}

// printLocation prints a result that scripts read, so it is escaped only for a terminal.
func printLocation(location string) error {
	if isTerminal(os.Stdout) {
		location = text.Escape(location)
	}
	_, err := fmt.Println(location)
	return err
}
