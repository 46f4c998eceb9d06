package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/connect"
	"icefs/internal/store"
	"icefs/internal/store/stores"
	"icefs/internal/write/load"
)

func newCreateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "create DEST --from FILE... --key-id ID",
		Short: "Make an encrypted table from plain Parquet files",
		Long: `Create makes an encrypted table with the columns and the rows of plain Parquet
files, and prints the location of its metadata file. DEST is a new or empty
folder, or with --catalog hive or rest a new name. FILE is as for append, and
files without rows make an empty table. If it fails, it leaves nothing. If it is
killed, empty the folder and start again.

The table has every column of every file, all optional, each in a type that
changes no value:

  - A column whose width differs between files gets the widest type.
  - Nanoseconds become microseconds, unless a value is finer. Spark cannot read
    a table that keeps them.
  - NAME=VALUE folders become long, date or string columns. 007 stays text.
  - pandas's index becomes a column, unless it is an unnamed range.
  - Nulls without a type become a string column.

--partition-by takes columns, and year(COL), month(COL), day(COL), hour(COL),
bucket(N, COL) and truncate(N, COL). Write a nested column as a.b, and quote a
name that has a comma or a bracket.`,
		Example: `  icefs create warehouse/orders --from drop/*.parquet --key-id orders-key --key-file keys.json
  icefs create sales.orders --from drop/ --partition-by 'region, day(ts)' --key-id orders-key --catalog hive --conf-file catalog.conf`,
		Args: needs("DEST..."), // those after it are more files, as a shell's glob gives them
	}
	f := addTableFlags(command, commits)
	f.addKeyIDFlag(command, "the `ID` of the table's master key, in the key file or the KMS (required)")
	flags := command.Flags()
	from := flags.StringArray("from", nil, "the Parquet `FILE`s, or folders of them (required)")
	partitionBy := flags.StringArray("partition-by", nil, "the partition `FIELDS`, such as 'region, day(ts), bucket(8, id)'")
	wanted := load.NewTable{Properties: map[string]string{}}
	flags.Func("property", "a table property: `KEY=VALUE` (repeatable)", func(pair string) error {
		name, value, found := strings.Cut(pair, "=")
		if !found || strings.TrimSpace(name) == "" {
			return fault.Usagef("write KEY=VALUE")
		}
		wanted.Properties[strings.TrimSpace(name)] = strings.TrimSpace(value)
		return nil
	})
	flags.StringVar(&wanted.Location, "location", "", "the `URI` that the table records as its location, if not DEST; with --catalog, where its files go")
	var options load.Options
	addTimeZoneFlag(command, &options)
	for _, name := range []string{"map", "history", "accept"} { // a new table has no past
		_ = flags.MarkHidden(name)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		switch {
		case len(*from) == 0 || slices.Contains(*from, ""):
			return fault.Usagef("name the Parquet files with --from")
		case f.options.KeyID == "":
			return fault.Usagef("name the master key with --key-id: `icefs keygen` makes one")
		}
		if err := store.CheckLocation(wanted.Location); err != nil {
			return err
		}
		parsed, err := f.parse()
		if err != nil {
			return err
		}
		where, err := connect.Place(command.Context(), args[0], parsed)
		if err != nil {
			return err
		}
		defer func() { _ = where.Dialer.Close() }()
		bar := newProgress("creating", true)
		wanted.PartitionBy = strings.Join(*partitionBy, ",")
		options.MasterKeyID = f.options.KeyID
		options.Progress = bar
		options.Dialer = stores.NewDialer(f.options.Properties)
		defer func() { _ = options.Dialer.Close() }()
		result, err := load.Create(command.Context(), where, wanted, append(*from, args[1:]...), options)
		bar.Close()
		if err != nil {
			return err
		}
		summarize("Created a table of %s in %s. The plain files are still there.", text.Count(result.Rows, "row"), text.Count(result.Files, "file"))
		if where.Catalog == nil {
			tellHowToReachJava(store.Absolute(args[0]), wanted.Location)
		}
		return printLocation(result.Metadata)
	}
	return command
}
