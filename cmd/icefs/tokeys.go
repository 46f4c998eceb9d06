package main

import (
	"context"
	"fmt"

	"github.com/apache/iceberg-go/encryption"
	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/connect"
	"icefs/kms"
)

// toKeyFlags name the key source to write with, if it is not the one that opens the table.
type toKeyFlags struct {
	keyFiles  []string
	confFiles []string
}

func addToKeyFlags(command *cobra.Command) *toKeyFlags {
	f := &toKeyFlags{}
	command.Flags().StringArrayVar(&f.keyFiles, "to-key-file", nil, "the new master key is in this other key `FILE` (repeatable)")
	command.Flags().StringArrayVar(&f.confFiles, "to-conf-file", nil, "the new master key is in the KMS that this `FILE` of properties names (repeatable)")
	command.MarkFlagsMutuallyExclusive("to-key-file", "to-conf-file")
	return f
}

// open returns nil if neither flag was given. The table's own properties do not apply to the other KMS.
func (f *toKeyFlags) open(ctx context.Context, table *tableFlags) (encryption.KeyManagementClient, error) {
	if files := connect.NamedFiles(f.keyFiles); len(files) > 0 {
		client, err := kms.OpenKeyFile(files[0], files[1:]...)
		if err != nil {
			return nil, fault.KeySourceError{Err: fmt.Errorf("--to-key-file: %w", err)}
		}
		return client, nil
	}
	if len(f.confFiles) == 0 {
		return nil, nil
	}
	properties, err := table.loadProperties(f.confFiles, nil)
	if err != nil {
		return nil, err
	}
	client, err := kms.Open(ctx, properties)
	if err != nil {
		return nil, fault.KeySourceError{Err: fmt.Errorf("--to-conf-file: %w", err)}
	} else if client == nil {
		return nil, fault.Usagef("--to-conf-file names no KMS: set encryption.kms-type in it")
	}
	return client, nil
}
