package catalog

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStagedTableHasTheCredentialsThatCameWithIt(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := `{}`
		if r.Method == http.MethodPost {
			answer = `{"metadata":{"location":"s3://lake/t"},"storage-credentials":[{"prefix":"s3://lake/t/","config":{"s3.access-key-id":"staged"}}]}`
		} else if r.URL.Path != "/v1/config" {
			w.WriteHeader(http.StatusNotFound)
			answer = `{"error":{"type":"NoSuchTableException","code":404,"message":"no"}}`
		}
		_, _ = io.WriteString(w, answer)
	}))
	defer server.Close()
	rest, err := New("rest", map[string]string{"uri": server.URL})
	require.NoError(t, err)
	table, err := rest.Table("db.t")
	require.NoError(t, err)
	_, _, err = table.Vended(t.Context())
	require.ErrorIs(t, err, ErrNotFound)

	_, err = table.Stage(t.Context(), []byte(`{"format-version":3,"properties":{}}`))
	require.NoError(t, err)
	properties, _, err := table.Vended(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "staged", properties["s3.access-key-id"])
}
