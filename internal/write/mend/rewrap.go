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

// kmsTimeout bounds the calls for one KEK, since a KMS client may have no limit of its own.
const kmsTimeout = 3 * time.Minute

func unwrap(ctx context.Context, client encryption.KeyManagementClient, kek keyrecord.WrappedKEK) ([]byte, error) {
	wrapped, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(kek.Wrapped, "="))
	if err != nil || len(wrapped) == 0 {
		return nil, fmt.Errorf("%w: it is empty or not base64", keymeta.ErrCorrupt)
	}
	ctx, cancel := context.WithTimeout(ctx, kmsTimeout)
	defer cancel()
	key, err := client.UnwrapKey(ctx, kek.MasterKeyID, wrapped)
	if err != nil {
		return nil, &keymeta.MasterKeyError{MasterKeyID: kek.MasterKeyID, Err: err}
	}
	return key, nil
}

// rewrap wraps a KEK under another master key, and makes sure that it can be unwrapped again.
func rewrap(ctx context.Context, client encryption.KeyManagementClient, kek keyrecord.WrappedKEK, to string) (keyrecord.WrappedKEK, error) {
	fail := func(id string, err error) (keyrecord.WrappedKEK, error) {
		return kek, &keymeta.MasterKeyError{MasterKeyID: id, Err: err}
	}
	key, err := unwrap(ctx, client, kek)
	if err != nil {
		return kek, err
	}
	ctx, cancel := context.WithTimeout(ctx, kmsTimeout)
	defer cancel()
	defer clear(key)
	wrapped, err := client.WrapKey(ctx, to, key)
	if err != nil {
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
