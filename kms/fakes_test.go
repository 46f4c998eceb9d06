package kms

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	azfake "github.com/Azure/azure-sdk-for-go/sdk/azcore/fake"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const fakeToken = "a-secret-token"

// isolate keeps the SDKs from the developer's credentials, and from every host but a trap on loopback.
func isolate(t *testing.T) {
	t.Helper()
	trap := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a stray request for %s", r.URL) }))
	t.Cleanup(trap.Close)
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if family, _, _ := strings.Cut(name, "_"); slices.Contains([]string{"AWS", "GOOGLE", "AZURE", "VAULT"}, family) {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name))
		}
	}
	for name, value := range map[string]string{
		"HOME":                           t.TempDir(),
		"AWS_EC2_METADATA_DISABLED":      "true",
		"AWS_ENDPOINT_URL":               trap.URL,
		"AWS_ACCESS_KEY_ID":              "test",
		"AWS_SECRET_ACCESS_KEY":          "test",
		"GOOGLE_APPLICATION_CREDENTIALS": os.DevNull,
		"GCE_METADATA_HOST":              trap.Listener.Addr().String(),
		"AZURE_TOKEN_CREDENTIALS":        "EnvironmentCredential", // leaves out managed identity
		"AZURE_AUTHORITY_HOST":           "https://" + trap.Listener.Addr().String(),
	} {
		t.Setenv(name, value)
	}
}

type object = map[string]any

// A fakeKMS speaks one service's wire protocol. It has one key, and "wraps" by putting a label in front.
type fakeKMS struct {
	*httptest.Server
	t      *testing.T
	client *remote
	keyID  string
	// absentID is well-formed, but names no key.
	absentID string
	// refuse writes an error in the service's form.
	refuse func(w http.ResponseWriter, status int, code, message string)

	mu       sync.Mutex
	requests []*http.Request
	faults   []http.HandlerFunc
}

// failNext has each fault answer one request in the service's place.
func (f *fakeKMS) failNext(faults ...http.HandlerFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults, f.requests = faults, nil
}

func (f *fakeKMS) seen() []*http.Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.requests)
}

func (f *fakeKMS) refusal(status int, code, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { f.refuse(w, status, code, message) }
}

func (f *fakeKMS) prepare(serve func(w http.ResponseWriter, r *http.Request, body map[string]string)) {
	isolate(f.t)
	f.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body map[string]string
		if data, _ := io.ReadAll(r.Body); len(data) > 0 {
			assert.NoError(f.t, json.Unmarshal(data, &body))
		}
		handle := func(w http.ResponseWriter, r *http.Request) { serve(w, r, body) }
		f.mu.Lock()
		f.requests = append(f.requests, r)
		if len(f.faults) > 0 {
			handle, f.faults = f.faults[0], f.faults[1:]
		}
		f.mu.Unlock()
		handle(w, r)
	}))
	f.Config.ErrorLog = log.New(io.Discard, "", 0)
	f.t.Cleanup(f.Close)
}

// openQuick is Open without pauses between attempts.
func openQuick(t *testing.T, properties ...map[string]string) *remote {
	t.Helper()
	all := map[string]string{}
	for _, some := range properties {
		maps.Copy(all, some)
	}
	client, err := Open(t.Context(), all)
	require.NoError(t, err)
	client.(*remote).limits.pause = time.Millisecond
	return client.(*remote)
}

func answer(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (f *fakeKMS) decode(encoding *base64.Encoding, text string) []byte {
	data, err := encoding.DecodeString(text)
	assert.NoError(f.t, err)
	return data
}

func newFakeAWS(t *testing.T, more map[string]string) *fakeKMS {
	f := &fakeKMS{t: t, keyID: "arn:aws:kms:eu-west-1:111122223333:key/orders", absentID: "alias/absent"}
	f.refuse = func(w http.ResponseWriter, status int, code, message string) {
		answer(w, status, object{"__type": code, "message": message})
	}
	f.prepare(func(w http.ResponseWriter, r *http.Request, body map[string]string) {
		label := []byte(body["EncryptionAlgorithm"])
		key, fits := bytes.CutPrefix(f.decode(base64.StdEncoding, body["CiphertextBlob"]), label)
		switch target := r.Header.Get("X-Amz-Target"); {
		case body["KeyId"] != f.keyID || !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/kms/aws4_request"):
			f.refuse(w, 400, "NotFoundException", "Invalid arn")
		case target == "TrentService.Encrypt":
			answer(w, 200, object{"CiphertextBlob": append(label, f.decode(base64.StdEncoding, body["Plaintext"])...)})
		case assert.Equal(t, "TrentService.Decrypt", target) && fits:
			answer(w, 200, object{"Plaintext": key})
		default:
			f.refuse(w, 400, "InvalidCiphertextException", "")
		}
	})
	f.Start()
	f.client = openQuick(t, map[string]string{"encryption.kms-type": "aws", "kms.endpoint": f.URL, "client.region": "us-east-2"}, more)
	return f
}

func checksumOf(data []byte) string {
	return fmt.Sprint(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
}

func newFakeGCP(t *testing.T, more map[string]string) *fakeKMS {
	const ring = "projects/p/locations/global/keyRings/r/cryptoKeys/"
	f := &fakeKMS{t: t, keyID: ring + "orders", absentID: ring + "absent"}
	f.refuse = func(w http.ResponseWriter, status int, code, message string) {
		answer(w, status, object{"error": object{"code": status, "status": code, "message": message}})
	}
	f.prepare(func(w http.ResponseWriter, r *http.Request, body map[string]string) {
		assert.Equal(t, "Bearer "+fakeToken, r.Header.Get("Authorization"))
		switch strings.TrimPrefix(r.URL.Path, "/v1/"+f.keyID) {
		case ":encrypt":
			key := f.decode(base64.StdEncoding, body["plaintext"])
			wrapped := append([]byte("gcp"), key...)
			answer(w, 200, object{"ciphertext": wrapped, "ciphertextCrc32c": checksumOf(wrapped), "verifiedPlaintextCrc32c": body["plaintextCrc32c"] == checksumOf(key)})
		case ":decrypt":
			wrapped := f.decode(base64.StdEncoding, body["ciphertext"])
			assert.Equal(t, checksumOf(wrapped), body["ciphertextCrc32c"])
			if key, fits := bytes.CutPrefix(wrapped, []byte("gcp")); fits {
				answer(w, 200, object{"plaintext": key, "plaintextCrc32c": checksumOf(key)})
			} else {
				f.refuse(w, 400, "INVALID_ARGUMENT", "Decryption failed: the ciphertext is invalid.")
			}
		default:
			f.refuse(w, 404, "NOT_FOUND", "CryptoKey not found.")
		}
	})
	f.Start()
	f.client = openQuick(t, map[string]string{"encryption.kms-type": "gcp", "gcp.kms.endpoint": f.URL, "gcs.oauth2.token": fakeToken}, more)
	return f
}

// newFakeAzure has the versions v1, v2 and v3, the newest.
func newFakeAzure(t *testing.T, more map[string]string) *fakeKMS {
	f := &fakeKMS{t: t, keyID: "orders", absentID: "absent"}
	f.refuse = func(w http.ResponseWriter, status int, code, message string) {
		answer(w, status, object{"error": object{"code": code, "message": message}})
	}
	f.prepare(func(w http.ResponseWriter, r *http.Request, body map[string]string) {
		rest, found := strings.CutPrefix(path.Clean(r.URL.Path), "/keys/orders/")
		version, verb := path.Split(rest)
		if version == "" {
			version = "v3/"
		}
		label := []byte(body["alg"] + " " + version)
		value := f.decode(base64.RawURLEncoding, body["value"])
		key, fits := bytes.CutPrefix(value, label)
		switch keyURL := f.URL + "/keys/orders/"; {
		case r.Header.Get("Authorization") == "":
			// The SDK wants the resource to be a parent domain of the vault. It is a scope, and never dialled.
			_, parent, _ := strings.Cut(r.Host, ".")
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer authorization="%s/tenant", resource="https://%s"`, f.URL, parent))
			f.refuse(w, 401, "Unauthorized", "Request is missing a Bearer token.")
		case !found:
			f.refuse(w, 404, "KeyNotFound", "A key with this name was not found in this key vault.")
		case verb == "versions" && r.URL.Query().Has("page"):
			answer(w, 200, object{"value": []object{{"kid": keyURL + "v1"}}})
		case verb == "versions":
			answer(w, 200, object{"value": []object{{"kid": keyURL + "v2"}, {"kid": keyURL + "v3"}}, "nextLink": keyURL + "versions?page=2"})
		case verb == "wrapkey":
			answer(w, 200, object{"value": base64.RawURLEncoding.EncodeToString(append(label, value...))})
		case assert.Equal(t, "unwrapkey", verb) && fits:
			answer(w, 200, object{"value": base64.RawURLEncoding.EncodeToString(key)})
		default:
			f.refuse(w, 400, "BadParameter", "The parameter is incorrect.\r\n")
		}
	})
	f.StartTLS()
	properties := map[string]string{"encryption.kms-type": "azure", "azure.keyvault.url": f.URL + "/"}
	maps.Copy(properties, more)
	f.client = openQuick(t, properties)
	var err error
	f.client.provider, err = newAzure(properties, &azfake.TokenCredential{}, f.Client())
	require.NoError(t, err)
	return f
}

func newFakeVault(t *testing.T, more map[string]string) *fakeKMS {
	f := &fakeKMS{t: t, keyID: "orders", absentID: "absent"}
	f.refuse = func(w http.ResponseWriter, status int, _, message string) {
		answer(w, status, object{"errors": []string{message}})
	}
	f.prepare(func(w http.ResponseWriter, r *http.Request, body map[string]string) {
		key, fits := strings.CutPrefix(body["ciphertext"], "vault:v1:")
		switch route := strings.TrimPrefix(r.URL.Path, "/v1/transit/"); {
		case r.Header.Get("X-Vault-Token") != fakeToken, r.Method == http.MethodGet:
			f.refuse(w, 403, "", "permission denied")
		case route == "encrypt/orders":
			answer(w, 200, object{"data": object{"ciphertext": "vault:v1:" + body["plaintext"]}})
		case route != "decrypt/orders":
			f.refuse(w, 400, "", "encryption key not found")
		case fits:
			answer(w, 200, object{"data": object{"plaintext": key}})
		default:
			f.refuse(w, 400, "", "invalid ciphertext: no prefix")
		}
	})
	f.Start()
	f.client = openQuick(t, map[string]string{"encryption.kms-type": "vault", "kms.vault.address": f.URL, "kms.vault.token": fakeToken}, more)
	return f
}
