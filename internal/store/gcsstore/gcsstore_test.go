package gcsstore

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	testserver.IsolateClouds()
	os.Exit(m.Run())
}

var everything = testserver.On("", "")

func open(t *testing.T, driver store.Driver, location string) storetest.Folder {
	s, err := driver.Open(t.Context(), location)
	require.NoError(t, err)
	return storetest.Folder{Store: s, T: t}
}

func TestFakeGCSServer(t *testing.T) {
	server := testserver.GCS(t, "lake")
	reach := func(t *testing.T, timeout string) (store.Store, *testserver.Proxy) {
		proxy := testserver.NewProxy(t, server)
		return open(t, New(storetest.Quick("gcs", timeout, testserver.GCSProperties(proxy.URL))), "gs://lake/"+rand.Text()).Store, proxy
	}
	storetest.RunHTTP(t, reach)

	t.Run("paging", func(t *testing.T) {
		s, proxy := reach(t, storetest.Patient)
		storetest.CheckPaging(t, s, proxy, "maxResults")
	})
	t.Run("no such bucket", func(t *testing.T) {
		err := open(t, New(testserver.GCSProperties(server)), "gs://absent/t").StatError("f.bin")
		assert.ErrorContains(t, err, "check the bucket's name")
		assert.NotErrorIs(t, err, fs.ErrNotExist)
	})
	t.Run("a part that was kept in part is sent again", func(t *testing.T) {
		s, proxy := reach(t, storetest.Patient)
		proxy.Inject(testserver.On("PUT", ""), 1, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			w.Header().Set("Range", "bytes=0-262143")
			testserver.Answer(http.StatusPermanentRedirect, "text/plain", "")(w, r, next)
		})
		f := storetest.Folder{Store: s, T: t}
		f.AssertHolds("f.bin", f.Put("f.bin", 16<<20+1))
	})
}

// stub answers every request with an empty listing.
func stub(t *testing.T, properties map[string]string) (map[string]string, *testserver.Proxy) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, `{"kind": "storage#objects"}`) }))
	t.Cleanup(server.Close)
	proxy := testserver.NewProxy(t, server.URL)
	all := map[string]string{propHost: proxy.URL}
	maps.Copy(all, properties)
	return storetest.Quick("gcs", storetest.Patient, all), proxy
}

func refusal(status int, reason, message string) testserver.Fault {
	return testserver.Answer(status, "application/json", fmt.Sprintf(`{"error": {"code": %d, "message": %q, "errors": [{"reason": %q}]}}`, status, message, reason))
}

func bearing(token string) testserver.Match {
	return func(q testserver.Request) bool { return q.Header.Get("Authorization") == "Bearer "+token }
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		fault  testserver.Fault
		tries  int
		denied bool
		says   string
	}{
		{refusal(403, "forbidden", "no"), 1, true, mayList},
		{refusal(403, "rateLimitExceeded", "slower"), storetest.Tries, false, "throttling"},
		{refusal(401, "authError", "secret-token is bad"), storetest.Tries, false, "expired"},
		{refusal(400, "required", "requester pays"), 1, false, propUserProject},
	} {
		properties, proxy := stub(t, map[string]string{propToken: "secret-token"})
		proxy.Inject(everything, testserver.Always, c.fault)
		_, err := open(t, New(properties), "gs://lake").List(t.Context(), "")
		require.ErrorContains(t, err, c.says)
		assert.NotContains(t, err.Error(), "secret-token")
		assert.Equal(t, c.denied, errors.Is(err, fs.ErrPermission))
		assert.Len(t, proxy.Requests(everything), c.tries)
	}
}

func TestDefaultCredentials(t *testing.T) {
	properties, proxy := stub(t, nil)
	file := filepath.Join(t.TempDir(), "credentials.json")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	f := open(t, New(properties), "gs://lake")
	assert.ErrorContains(t, f.StatError("f.bin"), "gcloud auth application-default login")

	// A login reaches a process that is already running.
	require.NoError(t, os.WriteFile(file, testserver.ServiceAccount(t, proxy.URL+"/token"), 0o600))
	proxy.Inject(testserver.On("POST", "/token"), testserver.Always, testserver.Answer(200, "application/json", `{"access_token": "issued", "expires_in": 3600}`))
	f.Names("")
	f.Names("")
	assert.Len(t, proxy.Requests(bearing("issued")), 2)
	assert.Len(t, proxy.Requests(testserver.On("POST", "/token")), 1)
}

func TestVendedTokens(t *testing.T) {
	vended, proxy := stub(t, nil)
	asked := 0
	vend := func(context.Context) (map[string]string, time.Time, error) {
		asked++
		vended[propToken] = fmt.Sprint("token-", asked)
		return vended, time.Time{}, nil
	}
	proxy.Inject(bearing("token-1"), testserver.Always, refusal(401, "authError", "expired"))
	open(t, New(nil).ForTable(vend), "gs://lake").Names("")
	assert.Len(t, proxy.Requests(bearing("token-2")), 1)

	own := map[string]string{propToken: "own"}
	assert.Equal(t, own, overlay(vended, own), "a catalog cannot choose where the user's token goes")
	assert.Empty(t, overlay(map[string]string{propHost: proxy.URL}, nil))
}

func TestSettingsReachTheServer(t *testing.T) {
	key := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32)))
	properties, proxy := stub(t, map[string]string{propNoAuth: "true", propUserProject: "payer", propEncryptionKey: key, propDecryptionKey: key, propKMSKey: "k"})
	f := open(t, New(properties), "gs://lake")
	require.NoError(t, f.Write("f.bin", nil))
	_, err := f.Read("f.bin")
	assert.ErrorContains(t, err, "not the stored object")
	requests := proxy.Requests(everything)
	require.Len(t, requests, 2)
	assert.Equal(t, "k", requests[0].Query.Get("kmsKeyName"))
	for _, q := range requests {
		assert.Equal(t, []string{"", "payer", key}, []string{q.Header.Get("Authorization"), q.Header.Get("X-Goog-User-Project"), q.Header.Get("X-Goog-Encryption-Key")})
	}
	for name, value := range map[string]string{propHost: "localhost:4443", propNoAuth: "yes", propDecryptionKey: "short", "gcs.retry.num-retries": "-1"} {
		_, err := New(map[string]string{name: value}).Open(t.Context(), "gs://lake")
		assert.ErrorContains(t, err, name)
	}
}
