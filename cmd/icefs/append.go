package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"icefs/internal/base/text"
	"icefs/internal/store/stores"
	"icefs/internal/write/load"
)

func newAppendCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "append TABLE FILE...",
		Short: "Load plain Parquet files into a table, as one snapshot",
		Long: `Append encrypts plain Parquet files into a table as one snapshot on main, and
prints the new metadata location. FILE is a file or a folder, on a disk, in a
mount or in a store. In a folder, names that begin with . or _ are passed over.

A file is refused if it may hold rows that do not count: if it is inside an
Iceberg, Delta, Hudi, Paimon, DuckLake or Hive ACID table, a Spark stream's sink
or the output of an unfinished job. Have an engine write those rows elsewhere.

Columns are matched by name, and converted if every value survives unchanged.
Otherwise it names each such column, and changes nothing. A column that a file
lacks comes from a NAME=VALUE folder in its path, else from its default, else it
is null, with a warning. Rows are split by partition, and are not sorted.

  - Widths, time units, decimal scales and INT96 are converted. A float counts
    as its shortest decimal, so 19.99 fits decimal(9, 2). Text is never a number.
  - Times without a zone need --time-zone for a column with one, and so does the
    reverse. A time that the zone's clocks skipped or showed twice is refused.
  - A name may differ in case, if it is unique. A column that the table lacks is
    refused, except pandas's unnamed index, which is left out.
  - A file may not lack a required column, or the source of a partition.
  - Dates in Spark's old calendar are converted, and so are its timestamps if
    they were written in UTC. Its other timestamps before 1900 are refused.

It commits to a folder of vN.metadata.json files, or through a Hive or REST
catalog. Any other table needs --detached.

` + tableHelp,
		Example: `  icefs append warehouse/orders new/*.parquet --key-file keys.json
  icefs append warehouse/orders s3://drop/orders/ --time-zone UTC --dry-run
  icefs append sales.orders new/ --catalog hive --conf-file catalog.conf`,
		Args: needs("TABLE", "FILE..."),
	}
	f := addTableFlags(command, commits)
	f.addKeyIDFlag(command, "the master key `ID` that the table must have")
	detached := command.Flags().Bool("detached", false, "only write a metadata file under detached/, for you to register in the table's catalog")
	var options load.Options
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "check every row, and change nothing")
	addTimeZoneFlag(command, &options)
	command.RunE = func(command *cobra.Command, args []string) error {
		t, err := f.open(command.Context(), args[0])
		if err != nil {
			return err
		}
		t.Close() // appending reads no manifests
		bar := newProgress("appending", true)
		options.Detached, options.Progress, options.Dialer = *detached, bar, stores.NewDialer(f.options.Properties)
		defer func() { _ = options.Dialer.Close() }()
		if t.Meta().MasterKeyID() != "" { // or Append says that the table is not encrypted
			options.MasterKeyID, err = t.Keys().ForWriting()
			if err != nil {
				return err
			}
		}
		result, err := load.Append(command.Context(), t, args[1:], options)
		bar.Close()
		if err != nil {
			return err
		}
		added := text.Count(result.Rows, "row") + " in " + text.Count(result.Files, "file")
		if result.Converted > 0 {
			added += " (" + text.Count(result.Converted, "input") + " converted or split)"
		}
		if options.DryRun {
			summarize("Would append %s. Nothing was changed.", added)
			return nil
		} else if *detached {
			summarize("Wrote %s as snapshot %d, which is not yet part of the table.", added, result.SnapshotID)
			tellHowToSwap(command, result.Recorded)
		} else {
			summarize("Appended %s as snapshot %d.", added, result.SnapshotID)
		}
		return printLocation(result.Metadata)
	}
	return command
}

func addTimeZoneFlag(command *cobra.Command, options *load.Options) {
	command.Flags().Func("time-zone", "the `ZONE` of times that have none, such as UTC or Europe/Oslo", func(name string) (err error) {
		options.TimeZone, err = time.LoadLocation(name)
		if err != nil || name == "" {
			return errors.New("name a zone such as UTC, Europe/Oslo or Local")
		}
		return nil
	})
}
