package keymeta

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/apache/iceberg-go/encryption"
)

const (
	kmsTimeLimit = time.Minute
	// retryAfter keeps a walk over thousands of snapshots from calling a failing KMS for each.
	retryAfter = 2 * time.Second
)

// wrappedKEK identifies a KEK by its content, because metadata files need not agree on what an id means.
type wrappedKEK struct{ masterKeyID, wrapped string }

// kekCache makes all the calls to the KMS, and remembers their outcomes.
type kekCache struct {
	client encryption.KeyManagementClient
	mu     sync.Mutex
	calls  map[wrappedKEK]*unwrapCall
}

// An unwrapCall's other fields are valid once done is closed.
type unwrapCall struct {
	done    chan struct{}
	once    sync.Once
	aead    cipher.AEAD
	err     error
	retryAt time.Time // zero after a success
}

func (c *unwrapCall) finish(aead cipher.AEAD, err error) {
	c.once.Do(func() {
		c.aead, c.err = aead, err
		if err != nil { // even a refusal: a key can be restored, or its alias pointed back
			c.retryAt = time.Now().Add(retryAfter)
		}
		close(c.done)
	})
}

func (c *unwrapCall) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *unwrapCall) expired() bool {
	return c.finished() && !c.retryAt.IsZero() && !time.Now().Before(c.retryAt)
}

func (k *kekCache) unwrap(ctx context.Context, kek wrappedKEK) (cipher.AEAD, error) {
	if k.client == nil {
		return nil, &MasterKeyError{kek.masterKeyID, ErrNoKeySource}
	}
	k.mu.Lock()
	call := k.calls[kek]
	if call == nil || call.expired() {
		call = &unwrapCall{done: make(chan struct{})}
		k.calls[kek] = call
		go k.run(context.WithoutCancel(ctx), kek, call)
	}
	k.mu.Unlock()

	if !call.finished() {
		select {
		case <-call.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if call.err != nil {
		return nil, &MasterKeyError{kek.masterKeyID, call.err}
	}
	return call.aead, nil
}

// run finishes call in time, even if the client panics or ignores its context.
func (k *kekCache) run(ctx context.Context, kek wrappedKEK, call *unwrapCall) {
	ctx, cancel := context.WithTimeout(ctx, kmsTimeLimit)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		call.finish(nil, fmt.Errorf("the KMS did not answer within %v: %w", kmsTimeLimit, ctx.Err()))
	})()
	defer func() {
		if cause := recover(); cause != nil {
			call.finish(nil, fmt.Errorf("the KMS client failed: %v", cause))
		}
	}()
	key, err := k.client.UnwrapKey(ctx, kek.masterKeyID, []byte(kek.wrapped))
	if err != nil {
		call.finish(nil, err)
		return
	}
	call.finish(kekCipher(key))
}

// rewrap asks the KMS for the KEK's bytes, which the cache does not keep.
func (k *kekCache) rewrap(ctx context.Context, kek wrappedKEK, masterKeyID string) ([]byte, cipher.AEAD, error) {
	if k.client == nil {
		return nil, nil, &MasterKeyError{kek.masterKeyID, ErrNoKeySource}
	}
	limited, cancel := context.WithTimeout(ctx, kmsTimeLimit)
	defer cancel()
	key, err := k.client.UnwrapKey(limited, kek.masterKeyID, []byte(kek.wrapped))
	if err != nil {
		return nil, nil, &MasterKeyError{kek.masterKeyID, err}
	}
	defer clear(key)
	return k.wrap(ctx, masterKeyID, key)
}

// wrap returns a KEK wrapped, and its cipher. Using it costs no further call.
func (k *kekCache) wrap(ctx context.Context, masterKeyID string, key []byte) ([]byte, cipher.AEAD, error) {
	if k.client == nil {
		return nil, nil, &MasterKeyError{masterKeyID, ErrNoKeySource}
	}
	aead, err := kekCipher(key)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, kmsTimeLimit)
	defer cancel()
	wrapped, err := k.client.WrapKey(ctx, masterKeyID, key)
	if err == nil && len(wrapped) == 0 {
		err = errors.New("the KMS returned an empty wrapped key")
	}
	if err != nil {
		return nil, nil, &MasterKeyError{masterKeyID, err}
	}
	call := &unwrapCall{done: make(chan struct{})}
	call.finish(aead, nil)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.calls[wrappedKEK{masterKeyID, string(wrapped)}] = call
	return wrapped, aead, nil
}

func kekCipher(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("%w: the KMS returned %d bytes, not 16, 24 or 32", encryption.ErrInvalidKeyLength, len(key))
	}
	return cipher.NewGCMWithRandomNonce(block)
}
