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
	"crypto/subtle"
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
	paths   []string
	ciphers map[string]cipher.AEAD
	// pathOf has the first file that holds each key.
	pathOf map[string]string
}

// OpenKeyFile reads a key file, once, so path may be a pipe. Further files add their
// keys, and must not give an id to another key. The client wraps a key as a 12-byte
// nonce, AES-GCM ciphertext and a 16-byte tag, with no AAD.
func OpenKeyFile(path string, more ...string) (encryption.KeyManagementClient, error) {
	file := &keyFile{ciphers: map[string]cipher.AEAD{}, pathOf: map[string]string{}}
	known := map[string][]byte{}
	for _, path := range append([]string{path}, more...) {
		if err := file.add(path, known); err != nil {
			return nil, err
		}
	}
	return file, nil
}

// add reads one file. known has the keys of those before it, by id.
func (f *keyFile) add(path string, known map[string][]byte) error {
	if slices.Contains(f.paths, path) {
		return nil
	}
	f.paths = append(f.paths, path)
	text, err := readKeyFile(path)
	if err != nil {
		return err
	}
	keys, err := parseKeyFile(path, text)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if earlier, found := known[key.id]; found {
			if subtle.ConstantTimeCompare(earlier, key.bytes) == 0 {
				return fmt.Errorf("%s and %s have different keys under the id %s: leave out one of the files", f.pathOf[key.id], path, showKeyID(key.id))
			}
			continue
		}
		block, err := aes.NewCipher(key.bytes)
		if err != nil {
			return err
		}
		f.ciphers[key.id], err = cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return err
		}
		known[key.id], f.pathOf[key.id] = key.bytes, path
	}
	return nil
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
			remedy:  "it is damaged, or was not wrapped by a key file such as " + f.pathOf[keyID],
			verdict: encryption.ErrCiphertextTooShort,
		}
	}
	key, err := aead.Open(nil, nil, wrapped, nil)
	if err != nil {
		return nil, &failure{
			cause:   fmt.Sprintf("the key %q in %s does not fit", keyID, f.pathOf[keyID]),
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
	lack := "%s has no key %q (it has %s)"
	if len(f.paths) > 1 {
		lack = "%s have no key %q (they have %s)"
	}
	return nil, noSuchKey(fmt.Sprintf(lack, strings.Join(f.paths, " and "), keyID, f.listIDs()), "add that key, or use the key file that has it")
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
