package kms

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go/encryption"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// testKEK has bytes on which the two base64 alphabets differ.
var testKEK = []byte("\xfb\xff\xfe\x00 secret KEK\n")

func mustWrap(t *testing.T, client encryption.KeyManagementClient, keyID string) []byte {
	t.Helper()
	wrapped, err := client.WrapKey(t.Context(), keyID, testKEK)
	require.NoError(t, err)
	return wrapped
}

func assertUnwraps(t *testing.T, client encryption.KeyManagementClient, keyID string, wrapped []byte) {
	t.Helper()
	key, err := client.UnwrapKey(t.Context(), keyID, wrapped)
	require.NoError(t, err)
	assert.Equal(t, testKEK, key)
}

// assertFails checks an unwrap's verdict, which is nil for a failure that callers must not remember.
func assertFails(t *testing.T, client *remote, keyID string, wrapped []byte, verdict error, says string) {
	t.Helper()
	key, err := client.UnwrapKey(t.Context(), keyID, wrapped)
	require.Error(t, err)
	assert.Nil(t, key)
	for _, final := range []error{encryption.ErrAuthenticationFailed, encryption.ErrUnknownKeyID} {
		if verdict == final {
			assert.ErrorIs(t, err, final)
		} else {
			assert.NotErrorIs(t, err, final)
		}
	}
	assert.ErrorContains(t, err, fmt.Sprintf("%s could not unwrap with the key %q", client.name, keyID))
	assert.ErrorContains(t, err, says)
	assert.NotRegexp(t, "[\n\x1b]|secret", err.Error())
}

func forEachFake(t *testing.T, test func(t *testing.T, f *fakeKMS, wrapped []byte)) {
	for name, start := range map[string]func(*testing.T, map[string]string) *fakeKMS{
		"aws": newFakeAWS, "gcp": newFakeGCP, "azure": newFakeAzure, "vault": newFakeVault,
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, nil)
			require.Empty(t, f.seen(), "Open made a request")
			test(t, f, mustWrap(t, f.client, f.keyID))
		})
	}
}

func TestRoundTripAndVerdicts(t *testing.T) {
	forEachFake(t, func(t *testing.T, f *fakeKMS, wrapped []byte) {
		assertUnwraps(t, f.client, f.keyID, wrapped)
		assertFails(t, f.client, f.keyID, wrapped[1:], encryption.ErrAuthenticationFailed, "does not fit")
		assertFails(t, f.client, f.absentID, wrapped, encryption.ErrUnknownKeyID, "check ")

		key, wrapped, err := f.client.GenerateKey(t.Context(), f.keyID, 32)
		require.NoError(t, err)
		again, err := f.client.UnwrapKey(t.Context(), f.keyID, wrapped)
		require.NoError(t, err)
		assert.Equal(t, key, again)
		assert.NotContains(t, fmt.Sprintf("%+v", f.client), fakeToken)
	})
}

func TestOutagesAreRetriedWithinBounds(t *testing.T) {
	cutShort := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = w.Write([]byte(`{"a":`))
	}
	badGateway := func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>\n\x1b[2J", http.StatusBadGateway) }
	forEachFake(t, func(t *testing.T, f *fakeKMS, wrapped []byte) {
		f.failNext(f.refusal(429, "Throttled", "slow down"), cutShort, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		assertUnwraps(t, f.client, f.keyID, wrapped)

		for _, fault := range []http.HandlerFunc{f.refusal(503, "Unavailable", "down"), badGateway} {
			f.failNext(slices.Repeat([]http.HandlerFunc{fault}, 20)...)
			assertFails(t, f.client, f.keyID, wrapped, nil, "in 4 attempts")
			assert.Len(t, f.seen(), 4)
		}
		f.Close()
		assertFails(t, f.client, f.keyID, wrapped, nil, "check the KMS's address")
	})
}

func TestFailuresThatCanBeMendedAreNotFinal(t *testing.T) {
	forEachFake(t, func(t *testing.T, f *fakeKMS, wrapped []byte) {
		f.failNext(f.refusal(403, "AccessDeniedException", "not\n\x1b[2J allowed"))
		assertFails(t, f.client, f.keyID, wrapped, nil, "allowed: check the ")
		assert.Len(t, f.seen(), 1)

		f.failNext(slices.Repeat([]http.HandlerFunc{http.NotFound}, 4)...) // a proxy's, not the service's
		assertFails(t, f.client, f.keyID, wrapped, nil, "check ")
		f.failNext(func(w http.ResponseWriter, _ *http.Request) { answer(w, 200, object{}) })
		assertFails(t, f.client, f.keyID, wrapped, nil, "holds no key")
		assertUnwraps(t, f.client, f.keyID, wrapped)
	})
}

func TestAServiceThatHangs(t *testing.T) {
	forEachFake(t, func(t *testing.T, f *fakeKMS, wrapped []byte) {
		ctx, cancel := context.WithCancel(t.Context())
		f.failNext(func(_ http.ResponseWriter, r *http.Request) { cancel(); <-r.Context().Done() })
		_, err := f.client.UnwrapKey(ctx, f.keyID, wrapped)
		assert.ErrorIs(t, err, context.Canceled)

		f.failNext(slices.Repeat([]http.HandlerFunc{func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }}, 4)...)
		f.client.limits.attempt = 10 * time.Millisecond
		assertFails(t, f.client, f.keyID, wrapped, nil, "in 4 attempts: no answer in time")
	})
}

func TestAKeyIDStaysOutOfTheURL(t *testing.T) {
	for _, start := range []func(*testing.T, map[string]string) *fakeKMS{newFakeGCP, newFakeAzure, newFakeVault} {
		f, elsewhere := start(t, nil), newFakeAzure(t, nil)
		for _, id := range []string{
			"", ".", "..", "../" + f.keyID, f.keyID + "/..", f.keyID + "/../../x", f.keyID + "?a=b", f.keyID + "#", f.keyID + "%2F..", f.keyID + "\n",
			f.keyID + ":destroy", "/" + f.keyID, "projects/../locations/l/keyRings/r/cryptoKeys/k",
			elsewhere.URL + "/keys/orders", f.URL + "@" + elsewhere.Listener.Addr().String() + "/keys/orders", f.URL + "/keys/../secrets",
		} {
			_, err := f.client.UnwrapKey(t.Context(), id, testKEK)
			assert.ErrorIs(t, err, encryption.ErrUnknownKeyID, id)
			_, err = f.client.WrapKey(t.Context(), id, testKEK)
			assert.ErrorIs(t, err, encryption.ErrUnknownKeyID, id)
		}
		assert.Empty(t, f.seen())
		assert.Empty(t, elsewhere.seen())
	}
}

func TestAWSRegionAndAlgorithm(t *testing.T) {
	f := newFakeAWS(t, map[string]string{"client.region": "", "kms.encryption-algorithm-spec": "rsaes_oaep_sha_256"})
	wrapped := mustWrap(t, f.client, f.keyID)
	assert.Equal(t, "RSAES_OAEP_SHA_256"+string(testKEK), string(wrapped))
	f.failNext(f.refusal(400, "ThrottlingException", "Rate exceeded"))
	assertUnwraps(t, f.client, f.keyID, wrapped)
	f.failNext(f.refusal(400, "DisabledException", ""))
	assertFails(t, f.client, f.keyID, wrapped, nil, "key is enabled")
	assertFails(t, f.client, "alias/orders", wrapped, nil, "set client.region")

	f = newFakeAWS(t, nil)
	assert.Equal(t, "SYMMETRIC_DEFAULT"+string(testKEK), string(mustWrap(t, f.client, f.keyID)))
	for _, region := range []string{"host.invalid/", "eu-west-1.invalid", "cn-north-1", "us-iso-east-1"} {
		f.failNext()
		assertFails(t, f.client, "arn:aws:kms:"+region+":1:key/k", wrapped, encryption.ErrUnknownKeyID, "NotFoundException")
		assert.Contains(t, f.seen()[0].Header.Get("Authorization"), "/us-east-2/")
	}
}

func TestGCPVersionsAndChecksums(t *testing.T) {
	f := newFakeGCP(t, nil)
	pinned := f.keyID + "/cryptoKeyVersions/2"
	wrapped := mustWrap(t, f.client, f.keyID)
	assertUnwraps(t, f.client, pinned, wrapped)

	other := []byte("sixteen bad bits")
	f.failNext(f.refusal(400, "INVALID_ARGUMENT", "The checksum in field ciphertext_crc32c did not match the data in field ciphertext."),
		func(w http.ResponseWriter, _ *http.Request) {
			answer(w, 200, object{"plaintext": other, "plaintextCrc32c": checksumOf(testKEK)})
		})
	assertUnwraps(t, f.client, f.keyID, wrapped)
	f.failNext(func(w http.ResponseWriter, _ *http.Request) {
		answer(w, 200, object{"ciphertext": other, "ciphertextCrc32c": checksumOf(other)}) // not verified
	})
	assert.Equal(t, wrapped, mustWrap(t, f.client, f.keyID))

	f.failNext(f.refusal(400, "FAILED_PRECONDITION", "version 2 is not enabled"))
	assertFails(t, f.client, f.keyID, wrapped, nil, "versions are enabled")
	f.failNext(f.refusal(401, "UNAUTHENTICATED", "bad "+fakeToken))
	assertFails(t, f.client, f.keyID, wrapped, nil, "bad (hidden)")

	f = newFakeGCP(t, map[string]string{"gcs.oauth2.token": ""})
	assertFails(t, f.client, f.keyID, wrapped, nil, "GOOGLE_APPLICATION_CREDENTIALS")
}

func TestAzureFindsTheVersionOfARotatedKey(t *testing.T) {
	f := newFakeAzure(t, nil)
	wrapped := mustWrap(t, f.client, "orders/v1")
	assert.Equal(t, "RSA-OAEP-256 v1/"+string(testKEK), string(wrapped))
	for _, id := range []string{"orders", "orders/v1", f.URL + "/keys/orders", f.URL + "/keys/orders/v1"} {
		assertUnwraps(t, f.client, id, wrapped)
	}
	assertFails(t, f.client, "orders/v2", wrapped, encryption.ErrAuthenticationFailed, "key-wrap-algorithm")

	misfit, forbidden := f.refusal(400, "BadParameter", ""), f.refusal(403, "Forbidden", "")
	f.failNext(misfit, forbidden)
	assertFails(t, f.client, "orders", wrapped, nil, "list keys")
	f.failNext(misfit, func(w http.ResponseWriter, _ *http.Request) {
		answer(w, 200, object{"value": []object{{}, {"kid": f.URL + "/keys/orders/v1"}, {"kid": f.URL + "/keys/orders/v2"}}})
	}, forbidden)
	assertFails(t, f.client, "orders", wrapped, nil, "older versions are enabled")

	f = newFakeAzure(t, map[string]string{"azure.keyvault.key-wrap-algorithm": "A256KW"})
	assert.Equal(t, "A256KW v3/"+string(testKEK), string(mustWrap(t, f.client, "orders")))
}

func TestVaultSettings(t *testing.T) {
	f := newFakeVault(t, map[string]string{"kms.vault.mount": "/team/keys/", "kms.vault.namespace": "sales"})
	assertFails(t, f.client, "orders", testKEK, encryption.ErrUnknownKeyID, "kms.vault.mount")
	assert.Equal(t, "/v1/team/keys/decrypt/orders", f.seen()[0].URL.Path)
	assert.Equal(t, "sales", f.seen()[0].Header.Get("X-Vault-Namespace"))

	t.Setenv("VAULT_ADDR", f.URL)
	client := openQuick(t, map[string]string{"encryption.kms-type": "vault"})
	assertFails(t, client, "orders", testKEK, nil, "~/.vault-token")
	tokenFile := filepath.Join(os.Getenv("HOME"), ".vault-token")
	require.NoError(t, os.WriteFile(tokenFile, []byte(fakeToken+"\n"), 0o600))
	wrapped := mustWrap(t, client, "orders")
	f.failNext(f.refusal(403, "", "bad "+fakeToken))
	assertFails(t, client, "orders", wrapped, nil, "bad (hidden)")

	require.NoError(t, os.WriteFile(tokenFile, []byte("stale"), 0o600))
	t.Setenv("VAULT_TOKEN", fakeToken)
	assertUnwraps(t, openQuick(t, map[string]string{"encryption.kms-type": "vault"}), "orders", wrapped)
}

func TestOpen(t *testing.T) {
	isolate(t)
	for _, properties := range []map[string]string{nil, {"encryption.kms-impl": "com.example.OurKms"}} {
		client, err := Open(t.Context(), properties)
		assert.NoError(t, err)
		assert.True(t, client == nil)
	}
	for class, name := range map[string]string{
		"aws.AwsKeyManagementClient": "AWS KMS", "gcp.GcpKeyManagementClient": "GCP KMS", "azure.keymanagement.AzureKeyManagementClient": "Azure Key Vault",
	} {
		assert.Equal(t, name, openQuick(t, map[string]string{"encryption.kms-impl": "org.apache.iceberg." + class, "azure.keyvault.url": "https://127.0.0.1"}).name)
	}
	for _, c := range []struct{ kind, name, value, says string }{
		{"secret", "kms.endpoint", "", "choose aws, gcp"},
		{"aws", "kms.endpoint", "http://me:secret@127.0.0.1", "kms.endpoint is not a plain URL"},
		{"aws", "kms.encryption-algorithm-spec", "secret", "SYMMETRIC_DEFAULT"},
		{"gcp", "gcp.kms.endpoint", "127.0.0.1/?secret", "gcp.kms.endpoint is not a plain URL"},
		{"azure", "azure.keyvault.url", "", "set azure.keyvault.url"},
		{"azure", "azure.keyvault.url", "http://127.0.0.1", "set azure.keyvault.url"},
		{"vault", "kms.vault.token", "secret", "set kms.vault.address or VAULT_ADDR"},
		{"vault", "kms.vault.address", "127.0.0.1:secret", "not a plain URL"},
		{"exec", "kms.exec.command", "", "set kms.exec.command"},
		{"exec", "kms.exec.command", "./tool --password secret", "without arguments"},
	} {
		client, err := Open(t.Context(), map[string]string{"encryption.kms-type": c.kind, c.name: c.value})
		require.ErrorContains(t, err, c.says)
		assert.NotContains(t, err.Error(), "secret")
		assert.True(t, client == nil)
		assert.Contains(t, PropertyNames(), c.name)
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	forEachFake(t, func(t *testing.T, f *fakeKMS, wrapped []byte) {
		f.failNext(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "3600")
			f.refuse(w, http.StatusTooManyRequests, "Throttled", "slow down")
		})
		assertFails(t, f.client, f.keyID, wrapped, nil, "pause of 1h0m0s")
		assert.Len(t, f.seen(), 1)
	})
}
