// Package kms provides sources of master keys, each behind iceberg-go's
// encryption.KeyManagementClient.
//
// The simplest is a key file: a JSON object that maps each master key id to an
// AES key in base64. [AddKey] writes one and [OpenKeyFile] reads it. [Open] connects
// to AWS KMS, Google Cloud KMS, Azure Key Vault, Vault or a program of your own.
package kms

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/encryption"
)

// maxListedIDs keeps the error for an unknown id readable.
const maxListedIDs = 20

// keyFile keeps its keys only inside ciphers, so printing it shows none.
type keyFile struct {
	path    string
	ciphers map[string]cipher.AEAD
}

// OpenKeyFile reads a key file, once, so path may be a pipe. The client wraps a
// key as a 12-byte nonce, AES-GCM ciphertext and a 16-byte tag, with no AAD.
func OpenKeyFile(path string) (encryption.KeyManagementClient, error) {
	text, err := readKeyFile(path)
	if err != nil {
		return nil, err
	}
	keys, err := parseKeyFile(path, text)
	if err != nil {
		return nil, err
	}
	file := &keyFile{path, make(map[string]cipher.AEAD, len(keys))}
	for _, key := range keys {
		block, err := aes.NewCipher(key.bytes)
		if err != nil {
			return nil, err
		}
		if file.ciphers[key.id], err = cipher.NewGCMWithRandomNonce(block); err != nil {
			return nil, err
		}
	}
	return file, nil
}

func (f *keyFile) WrapKey(_ context.Context, keyID string, key []byte) ([]byte, error) {
	aead, err := f.cipherOf(keyID)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, key, nil), nil
}

func (f *keyFile) UnwrapKey(_ context.Context, keyID string, wrapped []byte) ([]byte, error) {
	aead, err := f.cipherOf(keyID)
	if err != nil {
		return nil, err
	}
	if len(wrapped) < aead.Overhead() {
		return nil, &failure{
			cause:   fmt.Sprintf("the wrapped key has only %d bytes", len(wrapped)),
			remedy:  "it is damaged, or was not wrapped by a key file such as " + f.path,
			verdict: encryption.ErrCiphertextTooShort,
		}
	}
	key, err := aead.Open(nil, nil, wrapped, nil)
	if err != nil {
		return nil, &failure{
			cause:   fmt.Sprintf("the key %q in %s does not fit", keyID, f.path),
			remedy:  "use the key file that the table was written with",
			verdict: encryption.ErrAuthenticationFailed,
		}
	}
	return key, nil
}

func (f *keyFile) SupportsKeyGeneration() bool { return true }

func (f *keyFile) GenerateKey(ctx context.Context, keyID string, length int) (key, wrapped []byte, err error) {
	return generateKey(ctx, f, keyID, length)
}

func (f *keyFile) cipherOf(keyID string) (cipher.AEAD, error) {
	if aead, ok := f.ciphers[keyID]; ok {
		return aead, nil
	}
	return nil, noSuchKey(fmt.Sprintf("%s has no key %q (it has %s)", f.path, keyID, f.listIDs()), "add that key, or use the key file that has it")
}

func (f *keyFile) listIDs() string {
	if len(f.ciphers) == 0 {
		return "no keys"
	}
	var shown []string
	for i, id := range slices.Sorted(maps.Keys(f.ciphers)) {
		if i == maxListedIDs {
			shown = append(shown, fmt.Sprintf("and %d more", len(f.ciphers)-i))
			break
		}
		shown = append(shown, showKeyID(id))
	}
	return strings.Join(shown, ", ")
}
