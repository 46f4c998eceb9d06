package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"icefs/internal/table"
)

func (f *tableFlags) addKeyIDFlag(command *cobra.Command, usage string) {
	command.Flags().StringVar(&f.keyID, "key-id", "", usage)
}

// masterKeyFor returns the master key under which to write into a table.
// Unless a catalog vouches for it, metadata.json must not choose among a KMS's
// keys: it could name one that someone else can decrypt with.
func (f *tableFlags) masterKeyFor(t *table.Table) (string, error) {
	recorded := t.Meta.MasterKeyID()
	switch {
	case f.keyID == "" && recorded == "":
		return "", usagef("the table names no master key: add --key-id")
	case f.keyID != "" && recorded != "" && f.keyID != recorded:
		return "", usagef("--key-id is %q, but the table's master key is %q: check that this is the right table, and that its metadata is genuine", f.keyID, recorded)
	case f.keyID == "" && f.keyFile == "" && t.KMS != nil && !t.Vouched:
		return "", usagef("writing through a KMS needs --key-id, since no catalog vouches for metadata.json and anyone could have changed it; it names %q", recorded)
	}
	return cmp.Or(f.keyID, recorded), nil
}
