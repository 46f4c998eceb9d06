// Package s3store is a store.Store on S3, and on servers that speak its protocol.
package s3store

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"icefs/internal/base/retry"
	"icefs/internal/store"
)

// shared is what the clients of all tables have in common.
type shared struct {
	properties map[string]string
	policy     retry.Policy
	// started stands in for the time of folders, which have none.
	started   time.Time
	listings  *listings
	uploading *semaphore.Weighted // bytes of parts under way
	http      atomic.Pointer[watchfulClient]

	gets, heads, lists, puts, deletes, retries, bytesRead, bytesWritten atomic.Int64
}

// A Client reaches any bucket with one source of credentials.
type Client struct {
	*shared
	// vended is set for the client of one table. parent then has the user's own credentials.
	vended store.Vended
	parent *Client

	renewing *semaphore.Weighted // a lock whose wait can be interrupted
	session  atomic.Pointer[session]

	mu      sync.Mutex
	buckets map[string]*bucket
}

// A bucket holds what its answers have taught.
type bucket struct {
	client *Client
	name   string
	// region is set once the server has named another than the configured one.
	region atomic.Pointer[string]
	// refusesVersions is set if reading by version id is refused: it takes a permission of its own.
	refusesVersions atomic.Bool
}

// New returns a driver. It reads no configuration and makes no request until it is used.
func New(properties map[string]string) store.Driver {
	s, _ := parseSettings(properties) // Open reports what is wrong
	return newClient(&shared{
		policy:     retry.Policy{Tries: s.retries + 1, MinWait: s.minWait, MaxWait: s.maxWait, Patience: max(minPatience, patienceInTimeouts*s.socketTimeout)},
		properties: properties,
		started:    wholeSeconds(time.Now()),
		listings:   newListings(time.Minute, maxRemembered),
		uploading:  semaphore.NewWeighted(uploadBudget),
	})
}

func newClient(s *shared) *Client {
	return &Client{shared: s, renewing: semaphore.NewWeighted(1), buckets: map[string]*bucket{}}
}

func (c *Client) ForTable(vended store.Vended) store.Driver {
	child := newClient(c.shared)
	child.vended, child.parent = vended, c
	return child
}

// Open returns the store at s3://bucket/prefix. It makes no request.
// Slashes at the end count: the keys of s3://bucket/t/ begin with "t//".
func (c *Client) Open(_ context.Context, location string) (store.Store, error) {
	rest, isS3 := strings.CutPrefix(store.Canonical(location), "s3://")
	name, prefix, _ := strings.Cut(rest, "/")
	if !isS3 || !bucketName.MatchString(name) {
		return nil, fmt.Errorf("%q names no bucket: write s3://BUCKET/FOLDER", location)
	}
	if _, err := parseSettings(c.properties); err != nil {
		return nil, err
	}
	if prefix != "" {
		prefix += "/"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buckets[name] == nil {
		c.buckets[name] = &bucket{client: c, name: name}
	}
	return &folder{c.buckets[name], prefix}, nil
}

func (c *Client) ForgetListings() { c.listings.clear() }

// Counts returns the requests made, with every retry, and the bytes of objects moved.
func (c *Client) Counts() map[string]int64 {
	return map[string]int64{
		"s3_get":           c.gets.Load(),
		"s3_head":          c.heads.Load(),
		"s3_list":          c.lists.Load(),
		"s3_put":           c.puts.Load(),
		"s3_delete":        c.deletes.Load(),
		"s3_retries":       c.retries.Load(),
		"s3_bytes_read":    c.bytesRead.Load(),
		"s3_bytes_written": c.bytesWritten.Load(),
	}
}

func (b *bucket) uri(key string) string {
	return store.Join("s3://"+b.name, key)
}
