package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode"

	"icefs/internal/table/tablemeta"
)

var (
	// ErrConflict says that a commit was refused because the table has changed.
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
	// Withdraws marks updates that only take back a snapshot that icefs has just sent.
	Withdraws bool

	// The rest is for a Hive metastore, which moves from BaseLocation to Location.
	BaseLocation, Location string
	// Base is the metadata that Next, which is stored at Location, was built on.
	Base, Next *tablemeta.Metadata
	// LockWait adds up the time that the attempts at one commit spend waiting for the table's lock.
	LockWait *time.Duration
	Log      *slog.Logger
}

// A Table is one table in a catalog. It is safe for concurrent use, and needs no closing.
type Table struct {
	catalog    *Catalog
	identifier []string
	// busy is held during each request about the table, and guards grants.
	busy   lock
	grants grants
}

// CheckName says why a name cannot be that of a table in a catalog of a kind, if it cannot.
func CheckName(kind, name string) error {
	_, err := parseName(kind, name)
	return err
}

// Table takes a name of the form namespace.table, and makes no request.
func (c *Catalog) Table(name string) (*Table, error) {
	identifier, err := parseName(c.kind, name)
	if err != nil {
		return nil, err
	}
	return c.table(identifier), nil
}

func (c *Catalog) table(identifier []string) *Table {
	return &Table{catalog: c, identifier: identifier, busy: newLock()}
}

func parseName(kind, name string) ([]string, error) {
	identifier := strings.Split(name, ".")
	if len(identifier) < 2 || slices.Contains(identifier, "") || strings.Contains(name, "/") || strings.ContainsFunc(name, unicode.IsControl) {
		return nil, fmt.Errorf("%q is not a table's name in a catalog: write namespace.table, or leave out --catalog to open a folder or a metadata file", name)
	}
	if len(identifier) > 2 && (kind == "glue" || kind == "hive") {
		return nil, fmt.Errorf("%q is not a table's name in a %s catalog: write database.table, without the catalog's name", name, kind)
	}
	return identifier, nil
}

// Kind returns rest, glue or hive.
func (t *Table) Kind() string { return t.catalog.kind }

// Identifier returns the levels of the table's namespace, and then its name. A catalog may put any character in them.
func (t *Table) Identifier() []string { return slices.Clone(t.identifier) }

func (t *Table) namespace() []string { return t.identifier[:len(t.identifier)-1] }

func (t *Table) name() string { return t.identifier[len(t.identifier)-1] }

// Locate asks the catalog for the table's current metadata file.
func (t *Table) Locate(ctx context.Context) (answer Answer, err error) {
	err = t.exclusively(ctx, func() (err error) {
		answer.entry, err = t.load(ctx)
		return err
	})
	return answer, err
}

// Vended returns the storage properties that a REST catalog gives for this
// table, and when their credentials expire, if it says so. No answer is handed out
// twice, so a caller whose credentials were refused gets new ones. Other catalogs give nil.
func (t *Table) Vended(ctx context.Context) (props map[string]string, expires time.Time, err error) {
	if t.Kind() != "rest" {
		return nil, time.Time{}, nil
	}
	err = t.exclusively(ctx, func() error {
		if !t.grants.vended.usable() {
			if _, err := t.load(ctx); errors.Is(err, ErrNotFound) && t.grants.staged.properties != nil {
				t.grants.vended = t.grants.staged
			} else if err != nil {
				return err
			}
		}
		props, expires, t.grants.vended = t.grants.vended.properties, t.grants.vended.expires, vended{}
		return nil
	})
	return props, expires, err
}

// Commit sends a change at most once. After any error but ErrUnknownOutcome it was not applied.
func (t *Table) Commit(ctx context.Context, change Change) (metadataLocation string, err error) {
	err = t.exclusively(ctx, func() error {
		// A load may be repeated, so it goes first: it renews a lapsed token, and finds a server that answers.
		current, err := t.load(ctx)
		if err == nil {
			metadataLocation, err = t.catalog.client.commit(ctx, t, current, change)
		}
		return err
	})
	return metadataLocation, err
}

// exclusively runs f alone, and makes its error fit to be shown.
func (t *Table) exclusively(ctx context.Context, f func() error) error {
	if err := t.busy.hold(ctx, f); err != nil {
		return t.catalog.secrets.hide(fmt.Errorf("table %s in %s: %w", strings.Join(t.identifier, "."), t.catalog.title, err))
	}
	return nil
}

func (t *Table) load(ctx context.Context) (found entry, err error) {
	err = t.catalog.retry(ctx, func(ctx context.Context) (err error) {
		found, err = t.catalog.client.load(ctx, t)
		return err
	})
	if err == nil && found.location == "" {
		err = errors.New("the catalog gives no metadata location: check that the table's creation was committed")
	}
	return found, err
}
