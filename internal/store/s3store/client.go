// Package s3store is a store.Store on S3, and on servers that speak its protocol.
package s3store

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"icefs/internal/store"
)

// Options say how to reach S3.
type Options struct {
	Properties map[string]string
	// Vended, if set, returns a catalog's s3.* credentials and settings, and when
	// they expire (zero for never). It is asked again shortly before that, and when
	// the server refuses them. Properties win over it.
	Vended func(ctx context.Context) (props map[string]string, expires time.Time, err error)
	// ListingTTL is how long a listing answers Stat. Zero means a minute.
	ListingTTL time.Duration
}

// A Client holds what all buckets share: credentials, connections and listings.
type Client struct {
	options Options
	// started stands in for the time of folders, which have none.
	started   time.Time
	listings  *listings
	uploading *semaphore.Weighted // bytes of parts under way

	renewing *semaphore.Weighted // a lock whose wait can be interrupted
	session  atomic.Pointer[session]

	mu      sync.Mutex
	buckets map[string]*bucket

	gets, heads, lists, puts, deletes, retries, bytesRead, bytesWritten atomic.Int64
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

// New returns a client. It reads no configuration and makes no request until it is used.
func New(options Options) *Client {
	return &Client{
		options:   options,
		started:   wholeSeconds(time.Now()),
		listings:  newListings(cmp.Or(options.ListingTTL, time.Minute), maxRemembered),
		uploading: semaphore.NewWeighted(uploadBudget),
		renewing:  semaphore.NewWeighted(1),
		buckets:   map[string]*bucket{},
	}
}

// Open returns the store at s3://bucket/prefix. It makes no request.
// Slashes at the end count: the keys of s3://bucket/t/ begin with "t//".
func (c *Client) Open(_ context.Context, location string) (store.Store, error) {
	rest, isS3 := strings.CutPrefix(store.Canonical(location), "s3://")
	name, prefix, _ := strings.Cut(rest, "/")
	if !isS3 || !bucketName.MatchString(name) {
		return nil, fmt.Errorf("%q names no bucket: write s3://BUCKET/FOLDER", location)
	}
	if _, err := parseSettings(c.options.Properties); err != nil {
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

// Forget drops the remembered listings.
func (c *Client) Forget() { c.listings.clear() }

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
