// Package restcatalog serves a Catalog in Iceberg's REST protocol, on a loopback address, to those who have its token.
// It knows nothing of keys, mounts or stores.
package restcatalog

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"icefs/internal/write/commit/update"
)

// A Catalog is what a Server serves. Its methods are called concurrently, and those that write only on a writable server.
//
// Each level and name is valid UTF-8 without control characters, and is not empty. It may still be "..", or hold a slash.
// An error's text is shown to the engine's user. These errors choose the status:
//
//	ErrNoNamespace, ErrNoTable                    404
//	catalog.ErrExists, catalog.ErrConflict        409; update.ErrUnmet is a conflict
//	update.ErrInvalid, fault.UsageError           400
//	ErrForbidden                                  403
//	catalog.ErrUnknownOutcome                     500, after which an engine keeps its files
//
// Any other error is 422, and from a method that writes it must mean that nothing was changed.
type Catalog interface {
	// Namespaces returns the last level of each namespace directly beneath parent, in any order. An empty parent is the top.
	Namespaces(ctx context.Context, parent Namespace) ([]string, error)
	// LoadNamespace returns a namespace's properties, which may be nil.
	LoadNamespace(ctx context.Context, namespace Namespace) (map[string]string, error)
	// CreateNamespace returns the properties that were stored.
	CreateNamespace(ctx context.Context, namespace Namespace, properties map[string]string) (map[string]string, error)
	// Tables returns the names of a namespace's tables, in any order.
	Tables(ctx context.Context, namespace Namespace) ([]string, error)
	// LoadTable returns the latest commit.
	LoadTable(ctx context.Context, id Identifier) (Table, error)
	// CreateTable makes a table or, if it is staged, returns what a commit with update.AssertCreate would make.
	CreateTable(ctx context.Context, id Identifier, table NewTable) (Table, error)
	// CommitTable returns the table after the commit. Its context does not end when the client hangs up.
	CommitTable(ctx context.Context, id Identifier, tx *update.Transaction) (Table, error)
}

// The errors that only a Catalog has. Wrap them: fmt.Errorf("%w %s", ErrNoTable, id).
var (
	ErrNoNamespace = errors.New("there is no namespace")
	ErrNoTable     = errors.New("there is no table")
	ErrForbidden   = errors.New("icefs refuses this")
)

// A Namespace is its levels.
type Namespace []string

func (n Namespace) String() string { return strings.Join(n, ".") }

// An Identifier names a table.
type Identifier struct {
	Namespace Namespace `json:"namespace"`
	Name      string    `json:"name"`
}

func (id Identifier) String() string { return id.Namespace.String() + "." + id.Name }

// A Table is one version of a table, as engines see it.
type Table struct {
	// MetadataLocation changes with each commit, and is empty only for a staged table.
	MetadataLocation string
	// Metadata is a metadata.json with all snapshots. The server does not change these bytes.
	Metadata json.RawMessage
}

// A NewTable is a request to create a table. Only Schema is always there.
type NewTable struct {
	Location   string            `json:"location"`
	Schema     json.RawMessage   `json:"schema"`
	Spec       json.RawMessage   `json:"partition-spec"`
	SortOrder  json.RawMessage   `json:"write-order"`
	Properties map[string]string `json:"properties"`
	Staged     bool              `json:"stage-create"`
}
