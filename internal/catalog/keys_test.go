package catalog

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoSnapshotGoesToACatalogThatHidesKeys(t *testing.T) {
	for snapshots, refused := range map[string]bool{`[{"snapshot-id":1}]`: true, `[{},{"key-id":"k"}]`: false, `[]`: false} {
		var commits atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				commits.Add(1)
			}
			if strings.HasSuffix(r.URL.Path, "/config") {
				_, _ = fmt.Fprint(w, `{"defaults":{},"overrides":{}}`)
				return
			}
			_, _ = fmt.Fprintf(w, `{"metadata-location":"s3://b/m.json","metadata":{"properties":{"encryption.key-id":"m"},"snapshots":%s}}`, snapshots)
		}))
		defer server.Close()
		table := open(t, "rest", "db.t", map[string]string{"uri": server.URL})
		_, err := table.Commit(t.Context(), Change{Updates: []any{json.RawMessage(`{"action":"add-snapshot"}`)}})
		if refused {
			assert.ErrorContains(t, err, "without their keys")
			assert.Zero(t, commits.Load())
		} else {
			assert.NoError(t, err, snapshots)
			assert.EqualValues(t, 1, commits.Load())
		}
	}
}
