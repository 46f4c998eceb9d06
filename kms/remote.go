package kms

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/retry"
)

// A provider makes one attempt at a call, with its SDK's own retries turned off.
// It must not trust keyID, which comes from a table's unauthenticated metadata.
type provider interface {
	wrap(ctx context.Context, keyID string, key []byte) ([]byte, error)
	unwrap(ctx context.Context, keyID string, wrapped []byte) ([]byte, error)
	// diagnose explains an error of wrap or unwrap that is not a *failure yet.
	diagnose(err error) *failure
}

type limits struct {
	attempts int
	// pause comes before the second attempt, and doubles.
	pause, attempt, total time.Duration
}

var usualLimits = limits{attempts: 4, pause: 250 * time.Millisecond, attempt: 15 * time.Second, total: 40 * time.Second}

// remote gives every provider the same retries and the same form of errors.
type remote struct {
	name string
	provider
	limits limits
}

// String keeps tokens out of a printed client.
func (r *remote) String() string { return r.name }

// A javaNamer is a provider that takes more forms of a key's id than Java's client does.
type javaNamer interface {
	// javaID returns keyID in a form that Java can unwrap with. An id that is malformed stays as it is.
	javaID(keyID string) string
}

// CheckKeyID refuses an id that would make a table which only icefs can read.
func (r *remote) CheckKeyID(keyID string) error {
	namer, ok := r.provider.(javaNamer)
	if !ok || namer.javaID(keyID) == keyID {
		return nil
	}
	return mendable("Iceberg for Java cannot unwrap with an id of this form in "+r.name+", so it could not read the table",
		fmt.Sprintf("use the id %q; `icefs rekey` gives it to a table that has the other", namer.javaID(keyID)))
}

func (r *remote) WrapKey(ctx context.Context, keyID string, key []byte) ([]byte, error) {
	if err := r.CheckKeyID(keyID); err != nil {
		return nil, err
	}
	return r.call(ctx, "wrap", r.wrap, keyID, key)
}

func (r *remote) UnwrapKey(ctx context.Context, keyID string, wrapped []byte) ([]byte, error) {
	return r.call(ctx, "unwrap", r.unwrap, keyID, wrapped)
}

// SupportsKeyGeneration is false because GenerateKey draws the key here, not in the KMS.
func (r *remote) SupportsKeyGeneration() bool { return false }

func (r *remote) GenerateKey(ctx context.Context, keyID string, length int) (key, wrapped []byte, err error) {
	return generateKey(ctx, r, keyID, length)
}

func generateKey(ctx context.Context, client encryption.KeyManagementClient, keyID string, length int) (key, wrapped []byte, err error) {
	if !isAESKeyLength(length) {
		return nil, nil, fmt.Errorf("%w: %d bytes, not 16, 24 or 32", encryption.ErrInvalidKeyLength, length)
	}
	key = make([]byte, length)
	_, _ = rand.Read(key) // it never fails
	if wrapped, err = client.WrapKey(ctx, keyID, key); err != nil {
		return nil, nil, err
	}
	return key, wrapped, nil
}

type operation func(ctx context.Context, keyID string, input []byte) ([]byte, error)

func (r *remote) call(caller context.Context, verb string, do operation, keyID string, input []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(caller, r.limits.total)
	defer cancel()
	var output []byte
	tries, err := retry.Policy{Tries: r.limits.attempts, MinWait: r.limits.pause}.Do(ctx, func() error {
		var failed *failure
		output, failed = r.attempt(ctx, do, keyID, input)
		switch {
		case failed == nil:
			return nil
		case failed.passing:
			return retry.Temporary(failed, failed.retryAfter)
		}
		return failed
	})
	if err == nil {
		return output, nil
	}
	what := fmt.Sprintf("%s could not %s with the key %.300q", r.name, verb, keyID)
	if caller.Err() != nil {
		err = caller.Err()
	} else if tries > 1 {
		what += fmt.Sprintf(" in %d attempts", tries)
	}
	return nil, fmt.Errorf("%s: %w", what, err)
}

func (r *remote) attempt(ctx context.Context, do operation, keyID string, input []byte) ([]byte, *failure) {
	ctx, cancel := context.WithTimeout(ctx, r.limits.attempt)
	defer cancel()
	output, err := do(ctx, keyID, input)
	if err == nil && len(output) == 0 {
		return nil, mendable("the answer holds no key", checkService)
	} else if err == nil {
		return output, nil
	}
	failed, explained := errors.AsType[*failure](err)
	if !explained {
		failed = r.diagnose(err)
	}
	if ctx.Err() != nil && (failed.passing || !explained) {
		failed = outage("no answer in time: " + failed.cause)
	}
	return nil, failed
}
