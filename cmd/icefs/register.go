package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/connect"
	"icefs/internal/store"
	"icefs/internal/write/commit"
)

func newRegisterCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "register NAME TABLE --catalog hive|rest",
		Short: "Put an existing table into a catalog",
		Long: `Register gives a table a new NAME, namespace.table, in a Hive or REST catalog,
and prints the location of its metadata file. Hive also gets the hash of that
file, by which readers notice if it is edited.

TABLE is a table's folder or one of its metadata files, at the location that it
records. A folder of vN.metadata.json files gets one that is named as a catalog's,
and loses its version-hint.text, so that it takes commits only with --catalog.`,
		Example: `  icefs register sales.orders s3://lake/orders --catalog hive --conf uri=thrift://metastore:9083 --key-file keys.json`,
		Args:    needs("NAME", "TABLE"),
	}
	f := addTableFlags(command, commits)
	command.ValidArgsFunction = nil
	command.Flags().Lookup("catalog").Usage = "the `TYPE` of the catalog that gets NAME: hive or rest (required)"
	command.RunE = func(command *cobra.Command, args []string) error {
		if f.options.CatalogKind == "" {
			return fault.Usagef("name the catalog with --catalog hive or --catalog rest")
		}
		if strings.Contains(args[0], "/") && !strings.Contains(args[1], "/") {
			return fault.Usagef("%s looks like a folder: give the new name first, as namespace.table, and then the table", args[0])
		}
		options, err := f.parse()
		if err != nil {
			return err
		}
		named, err := connect.Place(command.Context(), args[0], options)
		if err != nil {
			return err
		}
		defer func() { _ = named.Dialer.Close() }()
		f.options.CatalogKind = ""
		t, err := f.open(command.Context(), args[1])
		if err != nil {
			return err
		}
		defer t.Close()
		result, err := commit.Register(command.Context(), t, named.Catalog)
		if err != nil {
			return err
		}
		summarize("Registered %s. From now on it takes commits only with --catalog %s.", args[0], options.CatalogKind)
		return printLocation(result.Metadata)
	}
	return command
}

func registerCommand(table, kind string) string {
	return text.Shell("icefs", "register", "DB.NAME", asArgument(table), "--catalog", kind)
}

// tellHowToReachJava follows the making of a table in a folder, which may record another location.
func tellHowToReachJava(folder, location string) {
	if location != "" && !store.SamePlace(location, folder) {
		tell("the table records %s as its location: move it there before an engine reads it", location)
	}
	hint("Java decrypts only tables in a Hive catalog. To put this one there, add your key and catalog flags to:", registerCommand(cmp.Or(location, folder), "hive"))
}

// sparkEscapes keeps text within a string literal of Spark SQL.
var sparkEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// tellHowToSwap follows a detached commit.
func tellHowToSwap(command *cobra.Command, metadata string) {
	tell("while nothing else writes to the table, drop it from its catalog WITHOUT purging its files, and register this in its place:")
	if kind, _ := command.Flags().GetString("catalog"); kind != "glue" {
		tell("  %s", registerCommand(metadata, cmp.Or(kind, "hive")))
		return
	}
	tell("  in Spark, CALL my_catalog.system.register_table(table => 'db.name', metadata_file => '%s')", sparkEscapes.Replace(metadata))
}
