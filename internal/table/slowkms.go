package table

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/keymeta"
)

// An announcedKMS logs while a call is slow, so that a command does not seem to hang.
type announcedKMS struct {
	encryption.KeyManagementClient
	log *slog.Logger
}

func announceSlowCalls(client encryption.KeyManagementClient, log *slog.Logger) encryption.KeyManagementClient {
	if client == nil {
		return nil
	}
	return announcedKMS{client, log}
}

func (k announcedKMS) WrapKey(ctx context.Context, keyID string, key []byte) ([]byte, error) {
	defer k.announce(ctx, keyID)()
	return k.KeyManagementClient.WrapKey(ctx, keyID, key)
}

func (k announcedKMS) UnwrapKey(ctx context.Context, keyID string, wrapped []byte) ([]byte, error) {
	defer k.announce(ctx, keyID)()
	return k.KeyManagementClient.UnwrapKey(ctx, keyID, wrapped)
}

func (k announcedKMS) CheckKeyID(keyID string) error {
	if checker, ok := k.KeyManagementClient.(keymeta.KeyIDChecker); ok {
		return checker.CheckKeyID(keyID)
	}
	return nil
}

func (k announcedKMS) announce(ctx context.Context, keyID string) (stop func()) {
	const first, pause = 2 * time.Second, 10 * time.Second
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for waited, next := time.Duration(0), first; ; next = pause {
			select {
			case <-ctx.Done():
				return
			case <-time.After(next):
				waited += next
				k.log.Info(fmt.Sprintf("waiting for the KMS to answer for the master key %.300q (%v so far)", keyID, waited))
			}
		}
	}()
	return stop
}
