package mend

import (
	"context"

	"github.com/apache/iceberg-go/encryption"

	"icefs/keymeta"
)

// JoinKMS returns a key source that has one master key in another KMS. from may be nil.
func JoinKMS(from, to encryption.KeyManagementClient, toKeyID string) encryption.KeyManagementClient {
	return joinedKMS{to, from, toKeyID}
}

type joinedKMS struct {
	encryption.KeyManagementClient
	from    encryption.KeyManagementClient
	toKeyID string
}

// UnwrapKey is the only call that an old master key gets.
func (j joinedKMS) UnwrapKey(ctx context.Context, id string, wrapped []byte) ([]byte, error) {
	switch {
	case id == j.toKeyID:
		return j.KeyManagementClient.UnwrapKey(ctx, id, wrapped)
	case j.from == nil:
		return nil, keymeta.ErrNoKeySource
	}
	return j.from.UnwrapKey(ctx, id, wrapped)
}
