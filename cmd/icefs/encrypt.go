package main

import (
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/write/copytable"
)

func newEncryptCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "encrypt --key-id ID TABLE DEST",
		Short: "Write an encrypted copy of a table, with every key new",
		Long: `Encrypt writes an encrypted copy of a table into DEST, a new or empty folder,
and prints the location of its metadata file. The copy has format version 3 and
the table's snapshots, refs and deletes, and the files written through a mount,
but no statistics files. The original stays as it is. If a file cannot be read,
it leaves nothing.

An encrypted table is decrypted in memory, and no key of it opens the copy: use
this after a key has leaked, or to move a table to another store or KMS.

` + tableHelp,
		Example: `  icefs keygen --key-id orders-key keys.json
  icefs encrypt --key-id orders-key --key-file keys.json plain/orders warehouse/orders
  icefs encrypt --key-id new-key --key-file leaked.json --to-key-file new.json warehouse/orders s3://lake/orders`,
		Args: needs("TABLE", "DEST"),
	}
	f := addTableFlags(command, reads)
	f.addSnapshotFlag(command)
	f.addKeyIDFlag(command, "the `ID` of the copy's master key, in the key file or the KMS (required)")
	toKeys := addToKeyFlags(command)
	location := addLocationFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if f.options.KeyID == "" {
			return fault.Usagef("name the master key with --key-id")
		}
		options, err := copyOptions(args[1], *location)
		if err != nil {
			return err
		}
		master := copytable.MasterKey{ID: f.options.KeyID}
		if master.KMS, err = toKeys.open(command.Context(), f); err != nil {
			return err
		}
		t, err := f.open(command.Context(), args[0])
		if err != nil {
			return err
		}
		if master.KMS == nil && master.ID == t.Meta().MasterKeyID() {
			tell("warning: the copy keeps the master key %q; if that is the key that leaked, name another with --key-id", master.ID)
		}
		bar := newProgress("encrypting", true)
		options.Progress = bar
		result, err := copytable.Encrypt(command.Context(), t, master, options)
		bar.Close()
		if err != nil {
			return err
		}
		original := "The plain table is still there."
		if t.Meta().Encrypted() {
			original = "The original is still there, and its old keys still open it."
		}
		summarize("Encrypted %s, %s. %s", text.Count(result.Files, "file"), humanize.IBytes(uint64(result.Bytes)), original)
		tellHowToReachJava(options.Dest, options.Location)
		return printLocation(result.Metadata)
	}
	return command
}
