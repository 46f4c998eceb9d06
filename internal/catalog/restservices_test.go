package catalog

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/catalogtest"
)

func TestACatalogThatRefusesToListNestedNamespaces(t *testing.T) {
	fake := catalogtest.REST(t, first)
	var status atomic.Int32
	intercept(fake, func(w http.ResponseWriter, r *http.Request) bool {
		isListing := strings.HasSuffix(r.URL.Path, "/namespaces")
		if isListing {
			http.Error(w, `{"error":{"type":"bad_request","message":"Multipart namespaces are not supported."}}`, int(status.Load()))
		}
		return isListing
	})
	c := openFake(t, fake).catalog
	status.Store(http.StatusBadRequest)
	nested, err := c.Namespaces(t.Context(), []string{"db"})
	require.NoError(t, err)
	assert.Empty(t, nested)
	_, err = c.Namespaces(t.Context(), nil)
	assert.ErrorContains(t, err, "HTTP 400")

	status.Store(http.StatusForbidden)
	_, err = c.Namespaces(t.Context(), []string{"db"})
	assert.ErrorContains(t, err, "HTTP 403")
}

func TestARelativeTokenServerLiesBeneathTheCatalog(t *testing.T) {
	fake := catalogtest.REST(t, first)
	fake.Properties["credential"], fake.Properties["oauth2-server-uri"] = catalogtest.Credential, "/v1/oauth/tokens"
	acceptToken(fake, "the-token", 3600)
	assertLocation(t, first, openFake(t, fake))

	for server, want := range map[string]string{
		"":                       "http://127.0.0.1/api/v1/oauth/tokens",
		"auth/token":             "http://127.0.0.1/api/auth/token",
		"/auth/token?realm=a:b":  "http://127.0.0.1/api/auth/token?realm=a:b",
		"https://localhost/auth": "https://localhost/auth",
		"localhost:8080/auth":    "",
		"//localhost/auth":       "",
	} {
		got, err := tokenServer(map[string]string{"uri": "http://127.0.0.1/api/", "oauth2-server-uri": server})
		if want == "" {
			assert.ErrorContains(t, err, "oauth2-server-uri is not a web address", server)
		} else {
			assert.Equal(t, want, got)
		}
	}
}

func TestSigV4KeepsTheTokenInAnotherHeader(t *testing.T) {
	for name, value := range map[string]string{"token": "the-token", "header.authorization": "Bearer the-token"} {
		fake := catalogtest.REST(t, first)
		intercept(fake, func(_ http.ResponseWriter, r *http.Request) bool {
			assert.Regexp(t, `^AWS4-HMAC-SHA256 .*SignedHeaders=\S*original-authorization`, r.Header.Get("Authorization"))
			assert.Equal(t, "Bearer the-token", r.Header.Get("Original-Authorization"))
			return false
		})
		assertLocation(t, first, open(t, "rest", "db.t", map[string]string{
			"uri": fake.Properties["uri"], "rest.auth.type": "sigv4", "rest.signing-region": "eu-west-3",
			"rest.access-key-id": "signer", "rest.secret-access-key": "dummy", name: value,
		}))
	}
}
