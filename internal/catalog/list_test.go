package catalog

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/catalogtest"
)

func TestListing(t *testing.T) {
	for name, start := range fakes {
		t.Run(name, func(t *testing.T) {
			fake := start(t, first)
			var others, want []string
			for i := range 120 {
				others, want = append(others, fmt.Sprintf("a.%03d", i)), append(want, fmt.Sprintf("db/a.%03d", i))
			}
			if fake.Kind != "rest" {
				others = append(others, "csv")
			}
			fake.With(func(s *catalogtest.State) { s.Others = others })
			c := openFake(t, fake).catalog
			namespaces, err := c.Namespaces(t.Context(), nil)
			require.NoError(t, err)
			require.Equal(t, [][]string{{"db"}}, namespaces)
			nested, err := c.Namespaces(t.Context(), namespaces[0])
			require.NoError(t, err)
			assert.Empty(t, nested)

			tables, err := c.Tables(t.Context(), namespaces[0])
			require.NoError(t, err)
			var got []string
			for _, table := range tables {
				got = append(got, strings.Join(table.Identifier(), "/"))
			}
			assert.Equal(t, append(want, "db/t"), got)
			assertLocation(t, first, tables[len(tables)-1])
			_, err = c.Tables(t.Context(), []string{"other"})
			assert.ErrorIs(t, err, ErrNotFound)
			assert.ErrorContains(t, err, "no such namespace")
		})
	}
}

func TestAListingThatNeverEnds(t *testing.T) {
	fake := catalogtest.REST(t, first)
	intercept(fake, func(w http.ResponseWriter, _ *http.Request) bool {
		_, _ = fmt.Fprint(w, `{"namespaces":[["db"]],"next-page-token":"again"}`)
		return true
	})
	_, err := openFake(t, fake).catalog.Namespaces(t.Context(), nil)
	assert.ErrorContains(t, err, "repeats itself")
}

func TestTablesShareALoginAndKeepTheirOwnGrants(t *testing.T) {
	const count = 8
	fake := catalogtest.REST(t, first)
	fake.Properties["credential"] = catalogtest.Credential
	acceptToken(fake, "shared", 3600)
	var requests atomic.Int32
	allAsking := make(chan struct{})
	intercept(fake, func(w http.ResponseWriter, r *http.Request) bool {
		_, name, isTable := strings.Cut(r.URL.Path, "/tables/")
		if !isTable {
			return false
		}
		if requests.Add(1) == count {
			close(allAsking)
		}
		<-allAsking // so one table's request does not wait for another's
		assert.Contains(t, []string{"Bearer shared", "Bearer token-" + name}, r.Header.Get("Authorization"))
		_, _ = fmt.Fprintf(w, `{"metadata-location":%q,"config":{"token":"token-%s","s3.access-key-id":%[2]q}}`, first, name)
		return true
	})
	c := openFake(t, fake).catalog
	var group sync.WaitGroup
	for i := range count {
		table, err := c.Table(fmt.Sprint("db.t", i))
		require.NoError(t, err)
		group.Go(func() {
			for range 3 {
				properties, _, err := table.Vended(t.Context())
				assert.NoError(t, err)
				assert.Equal(t, fmt.Sprint("t", i), properties["s3.access-key-id"])
			}
		})
	}
	group.Wait()
	assert.Equal(t, 1, fake.State().TokensIssued)
}
