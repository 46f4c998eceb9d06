package main

import (
	"context"

	"github.com/apache/iceberg-go/encryption"
	"github.com/spf13/cobra"

	"icefs/keymeta"
)

// addNoKeyFlag adds --no-key, and refuses it together with the flags that need a key.
func (f *tableFlags) addNoKeyFlag(command *cobra.Command, needKey ...string) {
	command.Flags().BoolVar(&f.noKey, "no-key", false, "use no key, even if one is configured, and show what is known without it")
	for _, flag := range needKey {
		command.MarkFlagsMutuallyExclusive("no-key", flag)
	}
}

// noKMS stands in for any key file or KMS that the flags name, so that neither is opened.
type noKMS struct{ encryption.KeyManagementClient }

func (noKMS) UnwrapKey(context.Context, string, []byte) ([]byte, error) {
	return nil, keymeta.ErrNoKeySource
}
