package objstore

import (
	"context"
	"crypto/tls"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"icefs/internal/store"
)

// shared is what the clients of all tables have in common.
type shared struct {
	Service
	properties map[string]string
	patience   store.Patience
	// badPatience is reported when a store is opened, since most commands open none.
	badPatience error
	// started stands in for the time of folders, which have none.
	started   time.Time
	listings  *listings
	uploading *semaphore.Weighted // bytes of parts under way

	makeHTTP sync.Once
	http     *http.Client

	used                                                                atomic.Bool
	gets, heads, lists, puts, deletes, retries, bytesRead, bytesWritten atomic.Int64
}

// A client reaches any bucket with one source of credentials.
type client struct {
	*shared
	// vended is set for the client of one table. parent then has the user's own credentials.
	vended store.Vended
	parent *client

	renewing *semaphore.Weighted // a lock whose wait can be interrupted
	session  atomic.Pointer[session]
}

// New returns a driver. It reads no configuration and makes no request until it is used.
func New(service Service, properties map[string]string) store.Driver {
	s := &shared{
		Service:    service,
		properties: properties,
		started:    wholeSeconds(time.Now()),
		listings:   newListings(time.Minute, maxRemembered),
		uploading:  semaphore.NewWeighted(uploadBudget),
	}
	s.patience, s.badPatience = store.ParsePatience(service.Prefix, properties)
	return &client{shared: s, renewing: semaphore.NewWeighted(1)}
}

func (c *client) ForTable(vended store.Vended) store.Driver {
	return &client{shared: c.shared, vended: vended, parent: c, renewing: semaphore.NewWeighted(1)}
}

// Open returns the store at SCHEME://BUCKET/PREFIX. Slashes at the end count: the keys of s3://bucket/t/ begin with "t//".
func (c *client) Open(_ context.Context, location string) (store.Store, error) {
	scheme, rest, _ := strings.Cut(location, "://")
	name, prefix, _ := strings.Cut(rest, "/")
	if err := c.Check(name, c.properties); err != nil {
		return nil, err
	}
	if prefix != "" {
		prefix += "/"
	}
	c.used.Store(true)
	return &folder{bucket{c, scheme, name}, prefix}, c.badPatience
}

func (c *client) ForgetListings() { c.listings.clear() }

func (c *client) Counts() map[string]int64 {
	if !c.used.Load() && !c.AlwaysCounted {
		return nil
	}
	return map[string]int64{
		c.Prefix + "_get":           c.gets.Load(),
		c.Prefix + "_head":          c.heads.Load(),
		c.Prefix + "_list":          c.lists.Load(),
		c.Prefix + "_put":           c.puts.Load(),
		c.Prefix + "_delete":        c.deletes.Load(),
		c.Prefix + "_retries":       c.retries.Load(),
		c.Prefix + "_bytes_read":    c.bytesRead.Load(),
		c.Prefix + "_bytes_written": c.bytesWritten.Load(),
	}
}

func (s *shared) httpClient(config *tls.Config) *http.Client {
	s.makeHTTP.Do(func() { s.http = newHTTPClient(config, s.patience) })
	return s.http
}

type bucket struct {
	client       *client
	scheme, name string
}

func (b bucket) uri(key string) string { return store.Join(b.scheme+"://"+b.name, key) }
func (b bucket) at(key string) Address { return Address{b.name, key} }
