package testserver

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"
	"github.com/stretchr/testify/require"
)

// IsolateClouds is IsolateAWS for the SDKs of Google and Azure too.
func IsolateClouds() {
	IsolateAWS()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GOOGLE_") || strings.HasPrefix(name, "AZURE_") {
			_ = os.Unsetenv(name)
		}
	}
	// With these, each SDK looks in one place only, finds nothing there, and asks no metadata address.
	_ = os.Setenv("GOOGLE_APPLICATION_CREDENTIALS", os.DevNull)
	_ = os.Setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
}

// GCS runs fake-gcs-server, with these buckets, until the test ends, and returns its URL.
func GCS(t testing.TB, buckets ...string) string {
	t.Helper()
	program, dir, port := find(t, "fake-gcs-server"), t.TempDir(), freePorts(t, 1)[0]
	for _, bucket := range buckets {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "seed", bucket), 0o700))
	}
	start(t, dir, program, []string{"-scheme", "http", "-host", loopback, "-port", port, "-backend", "memory", "-data", "seed", "-log-level", "error"},
		answers(urlOf(port)+"/_internal/healthcheck"))
	return urlOf(port)
}

// GCSProperties returns the properties that lead icefs to a Google Cloud Storage at url.
func GCSProperties(url string) map[string]string {
	return map[string]string{"gcs.service.host": url, "gcs.oauth2.token": "test"}
}

// ServiceAccount returns the credentials file of a Google account that gets its tokens from a URL.
func ServiceAccount(t testing.TB, tokenURL string) []byte {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	file, err := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "test@example.com", "token_uri": tokenURL,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	require.NoError(t, err)
	return file
}

// The account that Azurite serves, and its dummy key. AzureHost is what locations call it: no request goes there.
const (
	AzureAccount = "test"
	AzureKey     = "dGVzdA=="
	AzureHost    = AzureAccount + ".dfs.invalid"
)

// Azurite runs Azure's emulator, with these containers, until the test ends, and returns its URL.
func Azurite(t testing.TB, containers ...string) string {
	t.Helper()
	program, port := find(t, "azurite-blob"), freePorts(t, 1)[0]
	key, err := service.NewSharedKeyCredential(AzureAccount, AzureKey)
	require.NoError(t, err)
	client, err := service.NewClientWithSharedKeyCredential(urlOf(port)+"/"+AzureAccount, key,
		&service.ClientOptions{ClientOptions: azcore.ClientOptions{Retry: policy.RetryOptions{MaxRetries: -1}}})
	require.NoError(t, err)
	args := []string{"--blobHost", loopback, "--blobPort", port, "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"}
	start(t, t.TempDir(), program, args, func(ctx context.Context) bool {
		_, err := client.GetProperties(ctx, nil)
		return err == nil
	}, "AZURITE_ACCOUNTS="+AzureAccount+":"+AzureKey)
	for _, name := range containers {
		_, err := client.CreateContainer(t.Context(), name, nil)
		require.NoError(t, err)
	}
	return urlOf(port)
}

// AzureProperties returns the properties that lead icefs from AzureHost to an Azurite at url.
func AzureProperties(url string) map[string]string {
	return map[string]string{
		"adls.connection-string." + AzureHost: url + "/" + AzureAccount,
		"adls.auth.shared-key.account.name":   AzureAccount, "adls.auth.shared-key.account.key": AzureKey,
	}
}
