package objstore

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
)

// The conformance suite covers the rest of this package, once for each service.

func TestPartsReachTheLargestObject(t *testing.T) {
	total := 0
	for i := range 10_000 {
		total += partSize(i)
	}
	assert.Greater(t, total, 5<<40)
	assert.LessOrEqual(t, partSize(9_999), 5<<30)
}

func TestListingsExpireAndAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newListings(time.Minute, 3)
		knows := func(uri string) bool { _, found := l.lookup(uri); return found }
		l.remember("s3://b/old", []store.Info{{Name: "a"}, {Name: "b"}})
		l.remember("s3://b/new", []store.Info{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}})
		assert.Equal(t, []bool{false, true, false}, []bool{knows("s3://b/old/a"), knows("s3://b/new/c"), knows("s3://b/new/d")})
		assert.Equal(t, 3, l.size)
		time.Sleep(2 * time.Minute)
		assert.False(t, knows("s3://b/new/c"))
	})
}

// tokenAPI only remembers the credentials that it was made with.
type tokenAPI struct {
	API
	token string
}

func TestVendedCredentials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		connects := 0
		driver := New(Service{Connect: func(_ context.Context, c Connection) (API, error) {
			connects++
			return tokenAPI{token: c.Vended["token"]}, nil
		}}, nil)
		var vends map[string]string
		var failure error
		table := func() *client {
			return driver.ForTable(func(context.Context) (map[string]string, time.Time, error) {
				return vends, time.Now().Add(time.Hour), failure
			}).(*client)
		}
		token := func(c *client) string {
			s, err := c.connect(t.Context())
			require.NoError(t, err)
			return s.api.(tokenAPI).token
		}
		assert.Empty(t, token(table())+token(table()))
		assert.Equal(t, 1, connects, "tables without credentials of their own share the user's")

		orders := table()
		vends = map[string]string{"token": "first"}
		assert.Equal(t, "first", token(orders))
		assert.Empty(t, token(driver.(*client)), "they stay with their table")

		vends, failure = map[string]string{"token": "second"}, errors.New("down")
		time.Sleep(time.Hour - renewAhead/2)
		assert.Equal(t, "first", token(orders), "the old ones serve while the catalog is down")
		failure = nil
		time.Sleep(renewPause)
		assert.Equal(t, "second", token(orders), "they are renewed before they expire")

		failure = errors.New("down")
		time.Sleep(2 * time.Hour)
		_, err := orders.connect(t.Context())
		assert.ErrorContains(t, err, "the catalog gave no credentials")
	})
}
