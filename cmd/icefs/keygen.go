package main

import (
	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/kms"
)

func newKeygenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "keygen --key-id ID KEYFILE",
		Short: "Add a new master key to a key file",
		Long: `Keygen adds a random 256-bit master key to KEYFILE, which it creates if need be,
readable by you alone. It never replaces a key.`,
		Example: "  icefs keygen --key-id orders-2026 keys.json",
		Args:    needs("KEYFILE"),
	}
	keyID := command.Flags().String("key-id", "", "the new key's `ID`")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if *keyID == "" {
			return fault.Usagef("--key-id is missing: give the new key a name")
		}
		if err := kms.AddKey(args[0], *keyID); err != nil {
			return err
		}
		tell("added the master key %q to %s; keep a copy, since a table cannot be read without its key", *keyID, args[0])
		return nil
	}
	return command
}
