// Package catalog has clients for REST, Glue and Hive catalogs. They list tables,
// find a table's metadata file, check the stored file against what they know, and commit.
//
// # Hive
//
// Java's writers rely either on the table's lock or on the metastore's comparison of the old location,
// so a commit uses both. A metastore with metastore.try.direct.sql off cannot compare, and there a
// commit rests on the lock alone.
//
// A wrong metadata_hash makes a table unloadable. So a commit that cannot be sure how Java would hash
// the new file removes the hash, with a warning, and Java's next commit sets it again.
//
// # REST
//
// The stored file is compared with the catalog's answer by meaning. The order of members, last-updated-ms,
// metadata-log, a snapshot's added-rows and properties that only the server has do not count. Neither do
// keys, statistics or a snapshot log, if the server leaves them out altogether.
//
// Of the vended credentials, that with the longest prefix of the metadata file's location serves every
// file. If the first request for them gets 400, 403 or 422, the table is loaded without them, unless the
// user has set header.X-Iceberg-Access-Delegation. A token that comes with a table serves its later requests.
//
// A redirect to another host is refused. A catalog that answers 400 when asked for nested namespaces,
// as Glue and S3 Tables do, is taken to have none.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"icefs/internal/base/kerberos"
	"icefs/internal/base/retry"
)

// PropertyNames are the properties that New reads. One that ends in "." is a prefix.
var PropertyNames = append([]string{
	"uri", "warehouse", "prefix", "header.",
	"credential", "token", "oauth2-server-uri", "scope", "audience", "resource",
	"rest.auth.type", "rest.sigv4-enabled", "rest.signing-region", "rest.signing-name",
	"rest.access-key-id", "rest.secret-access-key", "rest.session-token",
	"glue.endpoint", "glue.id", "client.region", lockProperty, lockTimeoutProperty, saslProperty, serviceProperty,
}, kerberos.PropertyNames...)

var (
	// ErrNotFound says that the catalog has no such table or namespace.
	ErrNotFound = errors.New("there is no such")

	errNoTable     = fmt.Errorf("%w table", ErrNotFound)
	errNoNamespace = fmt.Errorf("%w namespace", ErrNotFound)
	errNotIceberg  = errors.New("it is not an Iceberg table (its table_type is not ICEBERG): check the name")
)

// A client speaks one catalog's protocol, for any number of tables at once.
// Each method makes one attempt, and marks a failure that may pass with retry.Temporary.
type client interface {
	load(ctx context.Context, t *Table) (entry, error)
	namespaces(ctx context.Context, parent []string, token string) (page, error)
	tables(ctx context.Context, namespace []string, token string) (page, error)
	// commit is called with what load has just returned, and is never repeated.
	commit(ctx context.Context, t *Table, current entry, change Change) (location string, err error)
}

// A page is part of a listing. next is the token of the following page, if there is one.
type page struct {
	names []string
	next  string
}

// A Catalog is safe for concurrent use, and needs no closing. Its tables share its connections and its login.
type Catalog struct {
	kind string
	// title names the catalog in errors.
	title   string
	client  client
	secrets secrets

	attemptTimeout time.Duration
	retries        retry.Policy
}

// New checks its arguments and makes no request. kind is rest, glue or hive.
func New(kind string, properties map[string]string) (*Catalog, error) {
	properties = maps.Clone(properties)
	c := &Catalog{
		kind: kind, secrets: newSecrets(properties),
		attemptTimeout: 30 * time.Second, retries: retry.Policy{Tries: 4, MinWait: 200 * time.Millisecond},
	}
	var err error
	switch kind {
	case "rest":
		c.client, c.title, err = newREST(properties)
	case "glue":
		c.client, c.title, err = newGlue(properties)
	case "hive":
		c.client, c.title, err = newHive(properties)
	default:
		err = fmt.Errorf("there is no catalog of the kind %q: --catalog takes rest, glue or hive", kind)
	}
	if err != nil {
		return nil, c.secrets.hide(err)
	}
	return c, nil
}

// Namespaces returns the namespaces directly under parent, which is nil for the top. Only REST catalogs nest them.
func (c *Catalog) Namespaces(ctx context.Context, parent []string) ([][]string, error) {
	if len(parent) > 0 && c.kind != "rest" {
		return nil, nil
	}
	return c.list(ctx, parent, c.client.namespaces)
}

// Tables returns the Iceberg tables directly in a namespace. It loads none of them.
func (c *Catalog) Tables(ctx context.Context, namespace []string) (tables []*Table, err error) {
	if len(namespace) == 0 || len(namespace) > 1 && c.kind != "rest" {
		return nil, fmt.Errorf("%w as %q in %s: name one, without the catalog's name", errNoNamespace, strings.Join(namespace, "."), c.title)
	}
	identifiers, err := c.list(ctx, namespace, c.client.tables)
	for _, identifier := range identifiers {
		tables = append(tables, c.table(identifier))
	}
	return tables, err
}

// list reads every page, and returns the sorted identifiers of what is in a namespace.
func (c *Catalog) list(ctx context.Context, namespace []string, read func(context.Context, []string, string) (page, error)) (identifiers [][]string, _ error) {
	const maxEntries = 1 << 20 // names and pages together, so that a listing with no end fails
	var names []string
	seen := map[string]bool{}
	for token := ""; !seen[""] || token != ""; {
		var next page
		err := c.retry(ctx, func(ctx context.Context) (err error) {
			next, err = read(ctx, namespace, token)
			return err
		})
		seen[token], token, names = true, next.next, append(names, next.names...)
		if err == nil && (token != "" && seen[token] || len(names)+len(seen) > maxEntries) {
			err = fmt.Errorf("the listing repeats itself, or has over %d entries: check the catalog's log", maxEntries)
		}
		if err != nil {
			return nil, c.secrets.hide(fmt.Errorf("listing %q in %s: %w", strings.Join(namespace, "."), c.title, err))
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		identifiers = append(identifiers, append(slices.Clone(namespace), name))
	}
	return identifiers, nil
}

// retry tries a few times, for no longer than two attempts may take.
func (c *Catalog) retry(caller context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(caller, 2*c.attemptTimeout)
	defer cancel()
	_, err := c.retries.Do(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, c.attemptTimeout)
		defer cancel()
		return attempt(ctx)
	})
	if err != nil && caller.Err() != nil {
		return caller.Err()
	}
	return err
}

// A lock is a mutex whose wait ends with a context.
type lock chan struct{}

func newLock() lock { return make(lock, 1) }

func (l lock) hold(ctx context.Context, f func() error) error {
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}
