package mend

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/table/keyrecord"
	"icefs/keymeta"
)

// timestampProperty marks an entry of encryption-keys as a KEK.
const timestampProperty = "KEY_TIMESTAMP"

// rewrap wraps a KEK under another master key, and makes sure that it can be unwrapped again.
func rewrap(ctx context.Context, client encryption.KeyManagementClient, kek keyrecord.WrappedKEK, to string) (keyrecord.WrappedKEK, error) {
	fail := func(id string, err error) (keyrecord.WrappedKEK, error) {
		return kek, &keymeta.MasterKeyError{MasterKeyID: id, Err: err}
	}
	if client == nil {
		return fail(to, keymeta.ErrNoKeySource)
	}
	wrapped, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(kek.Wrapped, "="))
	if err != nil || len(wrapped) == 0 {
		return kek, fmt.Errorf("%w: it is empty or not base64", keymeta.ErrCorrupt)
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	key, err := client.UnwrapKey(ctx, kek.MasterKeyID, wrapped)
	if err != nil {
		return fail(kek.MasterKeyID, err)
	}
	defer clear(key)
	if wrapped, err = client.WrapKey(ctx, to, key); err != nil {
		return fail(to, err)
	}
	again, err := client.UnwrapKey(ctx, to, wrapped)
	defer clear(again)
	if err == nil && !bytes.Equal(again, key) {
		err = errors.New("it gives other bytes")
	}
	if err != nil {
		return fail(to, fmt.Errorf("it wraps a key, but cannot unwrap it again: %v", err))
	}
	return keyrecord.WrappedKEK{MasterKeyID: to, Wrapped: base64.StdEncoding.EncodeToString(wrapped)}, nil
}

// rewrapEntry keeps a KEK's id and timestamp, on which the keys under it depend.
func rewrapEntry(ctx context.Context, client encryption.KeyManagementClient, kek keymeta.Entry, to string) (keymeta.Entry, error) {
	rewrapped, err := rewrap(ctx, client, keyrecord.WrappedKEK{MasterKeyID: kek.EncryptedByID, Wrapped: kek.EncryptedKeyMetadata}, to)
	kek.EncryptedByID, kek.EncryptedKeyMetadata = rewrapped.MasterKeyID, rewrapped.Wrapped
	return kek, err
}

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
