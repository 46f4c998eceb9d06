package main

import (
	"context"
	"errors"

	"github.com/apache/iceberg-go/encryption"
	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/connect"
	"icefs/internal/table"
	"icefs/internal/write/mend"
	"icefs/keymeta"
)

func newRekeyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rekey TABLE --to-key-id ID",
		Short: "Put a table under another master key",
		Long: `Rekey puts the table's keys, and those of files written through a mount, under
another master key. The old one opens nothing that is written afterwards. No data
is read or written, so it is no answer to a leaked key: for that, encrypt writes
a copy in which every key is new.

` + planHelp,
		Example: `  icefs keygen --key-id 2027 keys.json
  icefs rekey warehouse/orders --to-key-id 2027 --key-file keys.json --apply`,
		Args: needs("TABLE"),
	}
	f, planned, toKeys := addTableFlags(command, commits), addPlanFlags(command), addToKeyFlags(command)
	f.addKeyIDFlag(command, "the master key `ID` that the table must have now")
	to := command.Flags().String("to-key-id", "", "the `ID` of the new master key")
	_ = command.MarkFlagRequired("to-key-id") // fails only for an unknown flag
	command.RunE = func(command *cobra.Command, args []string) error {
		if *to == "" {
			return fault.Usagef("--to-key-id is empty")
		}
		t, err := f.openWithBothKeys(command.Context(), args[0], toKeys, *to)
		if err != nil {
			return err
		}
		plan, err := mend.Rekey(command.Context(), t, *to)
		if err != nil {
			return err
		}
		return planned.follow(command, args[0], plan)
	}
	return command
}

// openWithBothKeys opens a table so that it can be read before and after it changes to the new master key.
func (f *tableFlags) openWithBothKeys(ctx context.Context, name string, toKeys *toKeyFlags, toKeyID string) (*table.Table, error) {
	options, err := f.parse()
	if err != nil {
		return nil, err
	}
	to, err := toKeys.open(ctx, f)
	if err != nil {
		return nil, err
	}
	if to != nil {
		from, err := connect.KeySource(ctx, options.KeyFile, options.Properties)
		if err != nil {
			return nil, err
		}
		f.options.KMS = mend.JoinKMS(from, to, toKeyID)
		f.options.OwnKeys = options.KeyFile != ""
	}
	t, err := f.open(ctx, name)
	refusal, refused := errors.AsType[*keymeta.MasterKeyError](err)
	if refused && to != nil && refusal.MasterKeyID == toKeyID && errors.Is(err, encryption.ErrAuthenticationFailed) {
		return nil, mend.RefuseReusedID(toKeyID)
	}
	return t, err
}
