package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/catalogtest"
)

func acceptToken(fake *catalogtest.Catalog, token string, seconds int) {
	fake.With(func(s *catalogtest.State) { s.Token, s.TokenSeconds = token, seconds })
}

func TestTokensAreKeptAndRenewed(t *testing.T) {
	fake := catalogtest.REST(t, first)
	fake.Properties["credential"], fake.Properties["token"] = catalogtest.Credential, "lapsed-token"
	acceptToken(fake, "token-one", 3600)
	table := openFake(t, fake)
	assertLocation(t, first, table)
	issued := fake.State().TokensIssued
	assertLocation(t, first, table)
	assert.Equal(t, issued, fake.State().TokensIssued)

	acceptToken(fake, "token-two", 1) // the first is revoked early, and this one is about to expire
	assertLocation(t, first, table)
	issued = fake.State().TokensIssued
	assertLocation(t, first, table)
	assert.Equal(t, issued+1, fake.State().TokensIssued)
}

func TestErrorsHideSecretsThatTheServerEchoes(t *testing.T) {
	for property, value := range map[string]string{"token": "hunter2222", "credential": "reader:hunter2222", "header.Authorization": "Basic hunter2222"} {
		fake := catalogtest.REST(t, first)
		acceptToken(fake, "another", 0)
		fake.Properties[property] = value
		err := assertFails(t, openFake(t, fake), "HTTP 401", "[hidden]", "check credential")
		assert.NotContains(t, err.Error(), "hunter")
	}
	fake := catalogtest.REST(t, first)
	acceptToken(fake, "hunter2222", 0)
	fake.Properties["credential"] = catalogtest.Credential
	intercept(fake, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet {
			http.Error(w, fmt.Sprintf(`{"message":"%s\n%s"}`, r.Header.Get("Authorization"), strings.Repeat("x", 1<<16)), http.StatusForbidden)
		}
		return r.Method == http.MethodGet
	})
	err := assertFails(t, openFake(t, fake), `Bearer [hidden]\n`, "check the credentials")
	assert.Less(t, len(err.Error()), 2000)
}

func TestPropertiesReachTheWire(t *testing.T) {
	fake, issuer := catalogtest.REST(t, first), catalogtest.REST(t, first)
	acceptToken(issuer, "the-token", 0)
	intercept(issuer, func(_ http.ResponseWriter, r *http.Request) bool {
		assert.Equal(t, "read", r.FormValue("scope"))
		return false
	})
	intercept(fake, func(_ http.ResponseWriter, r *http.Request) bool {
		assert.Equal(t, "Bearer the-token", r.Header.Get("Authorization"))
		assert.Equal(t, "blue", r.Header.Get("X-Realm"))
		if r.URL.Path == "/v1/config" {
			assert.Equal(t, "s3://a b", r.FormValue("warehouse"))
		}
		return false
	})
	table := open(t, "rest", "a.b c.d%e", map[string]string{
		"uri": fake.Properties["uri"] + "/", "warehouse": "s3://a b", "header.X-Realm": "blue", "scope": "read",
		"credential": catalogtest.Credential, "oauth2-server-uri": issuer.Properties["uri"] + "/v1/oauth/tokens",
	})
	_ = assertFails(t, table, "nothing at /v1/main/namespaces/a%1Fb%20c/tables/d%25e")
}

func TestSigV4(t *testing.T) {
	fake := catalogtest.REST(t, first)
	intercept(fake, func(_ http.ResponseWriter, r *http.Request) bool {
		assert.Regexp(t, `^AWS4-HMAC-SHA256 Credential=signer/\d+/eu-west-3/glue/`, r.Header.Get("Authorization"))
		return false
	})
	table := open(t, "rest", "db.t", map[string]string{
		"uri": fake.Properties["uri"], "rest.sigv4-enabled": "true", "rest.signing-name": "glue", "rest.signing-region": "eu-west-3",
		"rest.access-key-id": "signer", "rest.secret-access-key": "dummy",
	})
	assertLocation(t, first, table)
}

func TestRedirectsStayOnTheHost(t *testing.T) {
	fake, other := catalogtest.REST(t, first), catalogtest.REST(t, second)
	intercept(other, func(http.ResponseWriter, *http.Request) bool { return assert.Fail(t, "the other host was asked") })
	intercept(fake, func(w http.ResponseWriter, r *http.Request) bool {
		if path, found := strings.CutPrefix(r.URL.Path, "/near"); found {
			http.Redirect(w, r, path, http.StatusTemporaryRedirect)
		} else if path, found := strings.CutPrefix(r.URL.Path, "/far"); found {
			http.Redirect(w, r, other.Properties["uri"]+path, http.StatusTemporaryRedirect)
		}
		return !strings.HasPrefix(r.URL.Path, "/v1")
	})
	assertLocation(t, first, open(t, "rest", "db.t", map[string]string{"uri": fake.Properties["uri"] + "/near"}))
	_ = assertFails(t, open(t, "rest", "db.t", map[string]string{"uri": fake.Properties["uri"] + "/far"}), "redirected to "+other.Properties["uri"])
}

func TestUntrustedCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_ = assertFails(t, open(t, "rest", "db.t", map[string]string{"uri": server.URL}), "SSL_CERT_FILE")
}

func TestVended(t *testing.T) {
	fake := catalogtest.REST(t, "s3a://lake/t/metadata/1.json")
	vendUntil := func(expires time.Time) {
		fake.With(func(s *catalogtest.State) {
			s.Extra = func(load int) map[string]any {
				credential := func(prefix, key string) any {
					return map[string]any{"prefix": prefix, "config": map[string]string{
						"s3.access-key-id": key, "s3.session-token-expires-at-ms": fmt.Sprint(expires.UnixMilli()),
					}}
				}
				return map[string]any{
					"config": map[string]string{"s3.path-style-access": "true", "s3.access-key-id": "old", "s3.session-token": "old", "kms.exec.command": "false"},
					"storage-credentials": []any{
						credential("s3", "wide"), credential("s3://lake/t", fmt.Sprint("key-", load)),
						credential("s3://lake/", "wide"), credential("s3://lake/t/elsewhere", "other"),
					},
				}
			}
		})
	}
	table := openFake(t, fake)
	assertVends := func(key string, until time.Time) {
		t.Helper()
		props, expires, err := table.Vended(t.Context())
		require.NoError(t, err)
		assert.Equal(t, map[string]string{
			"client.region": "eu-north-1", "s3.path-style-access": "true", "s3.access-key-id": key,
			"s3.session-token-expires-at-ms": fmt.Sprint(until.UnixMilli()),
		}, props)
		assert.Equal(t, until.UnixMilli(), expires.UnixMilli())
	}
	load := func() {
		_, err := table.Locate(t.Context())
		require.NoError(t, err)
	}
	later := time.Now().Add(time.Hour)
	vendUntil(later)
	load()
	assertVends("key-1", later)
	assertVends("key-2", later) // never the same answer twice
	vendUntil(time.Now())
	load()
	vendUntil(later)
	assertVends("key-4", later) // the third has expired

	props, expires, err := openFake(t, catalogtest.REST(t, first)).Vended(t.Context())
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"client.region": "eu-north-1"}, props)
	assert.Zero(t, expires)
}

func TestACatalogThatCannotVend(t *testing.T) {
	refuseVending := func(fake *catalogtest.Catalog, status int) {
		intercept(fake, func(w http.ResponseWriter, r *http.Request) bool {
			refuses := strings.Contains(r.URL.Path, "/tables/") && r.Header.Get(delegationHeader) != ""
			if refuses {
				http.Error(w, `{"error":{"message":"cannot vend"}}`, status)
			}
			return refuses
		})
	}
	for _, status := range []int{400, 403, 422} {
		fake := catalogtest.REST(t, first)
		refuseVending(fake, status)
		table := openFake(t, fake)
		assertLocation(t, first, table)
		_, err := table.Commit(t.Context(), Change{})
		assert.NoError(t, err)

		fake.Properties["header.x-iceberg-access-delegation"] = "vended-credentials"
		_ = assertFails(t, openFake(t, fake), "cannot vend")
	}

	fake := catalogtest.REST(t, first)
	table := openFake(t, fake)
	assertLocation(t, first, table)
	refuseVending(fake, 403)
	_ = assertFails(t, table, "cannot vend") // it has vended, so the caller may have no other credentials
}

func TestCommitIsSentVerbatim(t *testing.T) {
	const requirement, update = `{"type":"from-the-future"}`, `{"z":9223372036854775807,"action":"add-encryption-key"}`
	fake := catalogtest.REST(t, first)
	fake.Properties["credential"] = catalogtest.Credential
	acceptToken(fake, "token-one", 3600)
	table := openFake(t, fake)
	assertLocation(t, first, table)
	acceptToken(fake, "token-two", 3600) // writing the files took a while
	location, err := table.Commit(t.Context(), Change{Requirements: []any{json.RawMessage(requirement)}, Updates: []any{json.RawMessage(update)}})
	require.NoError(t, err)
	assert.Equal(t, "s3://lake/commit-1.json", location)
	assert.Equal(t, []string{`{"identifier":{"namespace":["db"],"name":"t"},"requirements":[` + requirement + `],"updates":[` + update + `]}`}, fake.State().Commits)

	_, err = table.Commit(t.Context(), Change{Updates: []any{json.RawMessage("{")}})
	require.Error(t, err)
	assert.NotErrorIs(t, err, ErrUnknownOutcome)
}

func TestCommitOutcomes(t *testing.T) {
	type handler func(w http.ResponseWriter, r *http.Request, interrupt func())
	answer := func(status int, body string) handler {
		return func(w http.ResponseWriter, r *http.Request, _ func()) {
			w.Header().Set("Location", r.URL.Path)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	for name, c := range map[string]struct {
		handle handler
		want   error // nil: not applied
	}{
		"409":          {answer(409, `{"error":{"message":"main has changed"}}`), ErrConflict},
		"409, no JSON": {answer(409, "<html>"), ErrConflict},
		"400":          {answer(400, "{}"), nil},
		"401":          {answer(401, ""), nil},
		"404":          {answer(404, ""), nil},
		"429":          {answer(429, ""), nil},
		"307":          {answer(307, ""), ErrUnknownOutcome},
		"408":          {answer(408, ""), ErrUnknownOutcome},
		"500":          {answer(500, ""), ErrUnknownOutcome},
		"504":          {answer(504, "<html>"), ErrUnknownOutcome},
		"204":          {answer(204, ""), ErrUnknownOutcome},
		"200, empty":   {answer(200, "{}"), ErrUnknownOutcome},
		"200, garbled": {answer(200, "{"), ErrUnknownOutcome},
		"hangs up":     {func(http.ResponseWriter, *http.Request, func()) { panic(http.ErrAbortHandler) }, ErrUnknownOutcome},
		"interrupted": {func(_ http.ResponseWriter, r *http.Request, interrupt func()) {
			interrupt()
			<-r.Context().Done()
		}, ErrUnknownOutcome},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			fake := catalogtest.REST(t, first)
			var commits atomic.Int32
			intercept(fake, func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method == http.MethodPost {
					commits.Add(1)
					_, _ = io.Copy(io.Discard, r.Body)
					c.handle(w, r, cancel)
				}
				return r.Method == http.MethodPost
			})
			_, err := openFake(t, fake).Commit(ctx, Change{})
			require.ErrorContains(t, err, "table db.t in the REST catalog")
			for _, outcome := range []error{ErrConflict, ErrUnknownOutcome} {
				assert.Equal(t, errors.Is(c.want, outcome), errors.Is(err, outcome), err)
			}
			assert.EqualValues(t, 1, commits.Load())
		})
	}
}
