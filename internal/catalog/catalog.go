// Package catalog asks a REST, Glue or Hive catalog where a table's metadata
// file is, and checks the stored file against what the catalog knows of it.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"icefs/internal/table/tablemeta"
)

// PropertyNames are the properties that Open reads. One that ends in "." is a prefix.
var PropertyNames = []string{
	"uri", "warehouse", "prefix", "header.",
	"credential", "token", "oauth2-server-uri", "scope", "audience", "resource",
	"rest.auth.type", "rest.sigv4-enabled", "rest.signing-region", "rest.signing-name",
	"rest.access-key-id", "rest.secret-access-key", "rest.session-token",
	"glue.endpoint", "glue.id", "client.region",
}

var (
	// ErrConflict says that the catalog refused a commit because the table has changed.
	ErrConflict = errors.New("the table changed in the meantime")
	// ErrUnknownOutcome says that a commit may have been applied, so its files must stay.
	ErrUnknownOutcome = errors.New("the commit may or may not have been applied")
)

// UnknownOutcome wraps ErrUnknownOutcome and its cause, and says what to do.
func UnknownOutcome(cause error) error {
	return fmt.Errorf("%w (%w): look at `icefs log` before trying again", ErrUnknownOutcome, cause)
}

// A Change is what a commit asks of a catalog.
type Change struct {
	// Requirements and Updates go to a REST catalog, as JSON.
	Requirements, Updates []any
}

// Kind returns rest, glue or hive.
func (t *Table) Kind() string { return t.kind }

// A Table is one table in one catalog. It is safe for concurrent use, and needs no closing.
type Table struct {
	// title names the table and the catalog in errors.
	title   string
	kind    string
	backend backend
	secrets *secrets
	// busy is held while the backend is in use. Unlike with a mutex, a wait for it can be cancelled.
	busy chan struct{}
	// located is the entry whose location MetadataLocation gave last.
	located atomic.Pointer[entry]

	attemptTimeout time.Duration
	firstPause     time.Duration
}

type backend interface {
	// locate makes one attempt. It marks a failure that may pass as transient.
	locate(ctx context.Context) (entry, error)
}

// Open checks its arguments and makes no request. kind is rest, glue or hive,
// and name is namespace.table.
func Open(_ context.Context, kind, name string, properties map[string]string) (*Table, error) {
	properties = maps.Clone(properties)
	t := &Table{
		kind: kind, secrets: newSecrets(properties), busy: make(chan struct{}, 1),
		attemptTimeout: 30 * time.Second, firstPause: 200 * time.Millisecond,
	}
	identifier := strings.Split(name, ".")
	if len(identifier) < 2 || slices.Contains(identifier, "") || strings.Contains(name, "/") || strings.ContainsFunc(name, unicode.IsControl) {
		return nil, fmt.Errorf("%q is not a table's name in a catalog: write namespace.table, or leave out --catalog to open a folder or a metadata file", name)
	}
	if len(identifier) > 2 && (kind == "glue" || kind == "hive") {
		return nil, fmt.Errorf("%q is not a table's name in a %s catalog: write database.table, without the catalog's name", name, kind)
	}
	var where string
	var err error
	switch kind {
	case "rest":
		t.backend, where, err = newREST(identifier, properties, t.secrets)
	case "glue":
		t.backend, where, err = newGlue(identifier, properties)
	case "hive":
		t.backend, where, err = newHive(identifier, properties)
	default:
		err = fmt.Errorf("there is no catalog of the kind %q: --catalog takes rest, glue or hive", kind)
	}
	if err != nil {
		return nil, t.secrets.hide(err)
	}
	t.title = "table " + name + " in " + where
	return t, nil
}

// MetadataLocation asks the catalog for the table's current metadata file.
func (t *Table) MetadataLocation(ctx context.Context) (location string, err error) {
	err = t.exclusively(ctx, func(ctx context.Context) error {
		found, err := t.locate(ctx)
		if err == nil {
			location = found.location
			t.located.Store(&found)
		}
		return err
	})
	return location, err
}

// Check compares the metadata file that MetadataLocation named last with what
// the catalog said of it then. vouched says that the catalog confirms at least
// the file's master key; a catalog that knows only the location confirms nothing.
func (t *Table) Check(stored *tablemeta.Metadata) (vouched bool, mismatch error) {
	return t.located.Load().check(stored)
}

// Vended returns the s3.* and client.region properties that a REST catalog
// gives for the table, and when their credentials expire, if it says so. No
// answer is handed out twice, so a caller whose credentials were refused gets
// new ones. Other catalogs give nil.
func (t *Table) Vended(ctx context.Context) (props map[string]string, expires time.Time, err error) {
	r, isREST := t.backend.(*restCatalog)
	if !isREST {
		return nil, time.Time{}, nil
	}
	err = t.exclusively(ctx, func(ctx context.Context) error {
		if !r.vended.usable() {
			if _, err := t.locate(ctx); err != nil {
				return err
			}
		}
		props, expires, r.vended = r.vended.properties, r.vended.expires, vended{}
		return nil
	})
	return props, expires, err
}

// Commit sends requirements and updates to a REST catalog, unchanged and at most
// once. After any error but ErrUnknownOutcome the commit was not applied.
func (t *Table) Commit(ctx context.Context, change Change) (metadataLocation string, err error) {
	err = t.exclusively(ctx, func(ctx context.Context) error {
		r, isREST := t.backend.(*restCatalog)
		if !isREST {
			return fmt.Errorf("%w: icefs commits only through a REST catalog", errors.ErrUnsupported)
		}
		// A load may be repeated, so it goes first and renews a token that has lapsed.
		current, err := t.locate(ctx)
		if err != nil {
			return err
		}
		if change.addsSnapshot() && hidesKeys(current.metadata) {
			return errHidesKeys
		}
		ctx, cancel := context.WithTimeout(ctx, 2*t.attemptTimeout)
		defer cancel()
		metadataLocation, err = r.commit(ctx, change)
		return err
	})
	return metadataLocation, err
}

// exclusively runs f alone, and makes its error fit to be shown.
func (t *Table) exclusively(ctx context.Context, f func(context.Context) error) (err error) {
	select {
	case t.busy <- struct{}{}:
		defer func() { <-t.busy }()
		err = f(ctx)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return t.secrets.hide(fmt.Errorf("%s: %w", t.title, err))
	}
	return nil
}

// locate tries a few times, for no longer than two attempts may take.
func (t *Table) locate(caller context.Context) (entry, error) {
	const maxAttempts = 4
	ctx, cancel := context.WithTimeout(caller, 2*t.attemptTimeout)
	defer cancel()
	for attempt, pause := 1, t.firstPause; ; attempt, pause = attempt+1, 2*pause {
		attemptCtx, cancel := context.WithTimeout(ctx, t.attemptTimeout)
		found, err := t.backend.locate(attemptCtx)
		cancel()
		if err == nil && found.location == "" {
			return found, errors.New("the catalog gives no metadata location: check that the table's creation was committed")
		}
		if failure, mayPass := errors.AsType[transient](err); mayPass && attempt < maxAttempts {
			if deadline, _ := ctx.Deadline(); failure.wait > max(time.Until(deadline), 0) {
				return found, fmt.Errorf("%w; it asks to be left alone for %v", err, failure.wait.Round(time.Second))
			}
			select {
			case <-time.After(failure.wait + pause/2 + rand.N(pause)):
				continue
			case <-ctx.Done():
			}
		}
		if err != nil && caller.Err() != nil {
			err = caller.Err()
		}
		return found, err
	}
}

// transient marks a failure that another attempt may not meet.
type transient struct {
	error
	// wait is how long the server asked to be left alone.
	wait time.Duration
}

func (t transient) Unwrap() error { return t.error }

var (
	errNoTable    = errors.New("there is no such table")
	errNotIceberg = errors.New("it is not an Iceberg table (its table_type is not ICEBERG): check the name")
)
