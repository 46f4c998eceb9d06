package main

import (
	"context"
	"errors"

	"github.com/apache/iceberg-go/encryption"
	"github.com/spf13/cobra"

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
a copy in which every key is new. With -r, a table that is not encrypted is named
and passed over.

` + planHelp,
		Example: `  icefs keygen --key-id 2027 keys.json
  icefs rekey warehouse/orders --to-key-id 2027 --key-file keys.json --apply`,
		Args: needs("TABLE"),
	}
	f, planned, toKeys := addTableFlags(command, commits), addPlanFlags(command), addToKeyFlags(command)
	f.addKeyIDFlag(command, "the master key `ID` that the table must have now")
	f.addRecursiveFlag(command)
	to := command.Flags().String("to-key-id", "", "the `ID` of the new master key")
	_ = command.MarkFlagRequired("to-key-id") // fails only for an unknown flag
	command.RunE = func(command *cobra.Command, args []string) error {
		joined, err := f.joinKeySources(command.Context(), toKeys, *to)
		if err != nil {
			return err
		}
		err = planned.followEach(command, f, args[0], func(t *table.Table) (*mend.Plan, error) {
			plan, err := mend.Rekey(command.Context(), t, *to)
			if err != nil && t.Meta().MasterKeyID() == "" {
				return nil, passedOver{err}
			}
			return plan, err
		})
		refusal, refused := errors.AsType[*keymeta.MasterKeyError](err)
		if refused && joined && refusal.MasterKeyID == *to && errors.Is(err, encryption.ErrAuthenticationFailed) {
			return mend.RefuseReusedID(*to)
		}
		return err
	}
	return command
}

// joinKeySources lets tables be read before and after they change to the new master key, if that is in another source.
func (f *tableFlags) joinKeySources(ctx context.Context, toKeys *toKeyFlags, toKeyID string) (joined bool, _ error) {
	options, err := f.parse()
	if err != nil {
		return false, err
	}
	to, err := toKeys.open(ctx, f)
	if err != nil || to == nil {
		return false, err
	}
	from, err := connect.KeySource(ctx, options.KeyFiles, options.Properties)
	if err != nil {
		return false, err
	}
	f.options.KMS = mend.JoinKMS(from, to, toKeyID)
	f.options.OwnKeys = len(options.KeyFiles) > 0
	return true, nil
}
