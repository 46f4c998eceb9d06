package keymeta

import (
	"errors"
	"fmt"

	"github.com/apache/iceberg-go/encryption"
)

var (
	// ErrKeyNotFound reports that a link of a key's chain is not in the ring.
	ErrKeyNotFound = errors.New("key not found")
	// ErrCorrupt reports key metadata or an entry that is malformed, or that fails authentication under its KEK.
	ErrCorrupt = errors.New("corrupt key metadata")
	// ErrNoKeySource, inside a MasterKeyError, reports that a ring has no KMS client.
	ErrNoKeySource = errors.New("no key source was given")
)

// A MasterKeyError reports that the KMS refused, could not be reached, or
// holds a master key that does not fit.
type MasterKeyError struct {
	MasterKeyID string
	Err         error
}

func (e *MasterKeyError) Error() string {
	return fmt.Sprintf("master key %q: %v", e.MasterKeyID, e.Err)
}

func (e *MasterKeyError) Unwrap() error { return e.Err }

// emptyIDError is an unknown key id, without that error's words, which speak of a KMS that was never asked.
type emptyIDError struct{}

func (emptyIDError) Error() string { return "the id is empty: name the master key to encrypt with" }
func (emptyIDError) Unwrap() error { return encryption.ErrUnknownKeyID }
