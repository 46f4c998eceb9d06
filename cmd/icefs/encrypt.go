package main

import (
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"icefs/internal/base/text"
	"icefs/internal/store"
	"icefs/internal/write/copytable"
	"icefs/keymeta"
)

func newEncryptCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "encrypt --key-id ID TABLE DEST",
		Short: "Write an encrypted copy of a plain table",
		Long: `Encrypt writes an encrypted copy of a plain table into DEST, a new or empty
folder, and prints the location of its metadata file. The copy has format
version 3 and the table's snapshots, refs and deletes, but no statistics files.
The plain table stays as it is. If a file cannot be read, it leaves nothing.

` + tableHelp,
		Example: `  icefs keygen --key-id orders-key keys.json
  icefs encrypt --key-id orders-key --key-file keys.json plain/orders warehouse/orders`,
		Args: needs("TABLE", "DEST"),
	}
	f := addTableFlags(command)
	f.addSnapshotFlag(command)
	f.addKeyIDFlag(command, "the `ID` of the master key, in the key file or the KMS (required)")
	location := addLocationFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if f.options.KeyID == "" {
			return usagef("name the master key with --key-id")
		}
		options, err := copyOptions(args[1], *location)
		if err != nil {
			return err
		}
		t, err := f.open(command.Context(), args[0])
		if isA[*keymeta.MasterKeyError](err) { // no plain table needs a key to be opened
			return copytable.ErrEncrypted
		} else if err != nil {
			return err
		}
		bar := newProgress("encrypting", true)
		options.Progress = bar
		result, err := copytable.Encrypt(command.Context(), t, f.options.KeyID, options)
		if bar.Close(); err != nil {
			return err
		}
		summarize("Encrypted %s, %s. The plain table is still there.", text.Count(result.Files, "file"), humanize.IBytes(uint64(result.Bytes)))
		if options.Location != "" && store.Absolute(options.Location) != options.Dest {
			tell("the copy records %s as its location: move it there before an engine reads it", options.Location)
		}
		tell("Java decrypts only tables in a Hive catalog that has encryption.kms-type or encryption.kms-impl set. To register this one, run in Spark:")
		tellHowToRegister(result.Recorded)
		tell("from then on, open it with --catalog hive: the catalog's commits do not update version-hint.text")
		return printLocation(result.Metadata)
	}
	return command
}

func tellHowToRegister(metadata string) {
	tell("  CALL my_catalog.system.register_table(table => 'db.name', metadata_file => '%s')", sparkEscapes.Replace(metadata))
}

// sparkEscapes keeps text within a string literal of Spark SQL.
var sparkEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
