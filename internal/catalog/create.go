package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"icefs/internal/table/tablemeta"
)

// ErrExists is the conflict of a new table with one that is there.
var ErrExists error = existsError("table")

type existsError string

func (e existsError) Error() string      { return "there is a " + string(e) + " already" }
func (existsError) Is(target error) bool { return target == ErrConflict }

// Staged is what a catalog has in mind for a new table. Only REST catalogs choose a UUID.
type Staged struct {
	Location string `json:"location"`
	UUID     string `json:"table-uuid"`
}

// Created is a table that a catalog has just taken in.
type Created struct {
	// Location is that of its metadata file, and Metadata is a REST catalog's copy.
	Location string
	Metadata json.RawMessage
}

// A creator is a client that can add tables. Only stage is ever repeated.
type creator interface {
	stage(ctx context.Context, t *Table, metadata []byte) (Staged, error)
	register(ctx context.Context, t *Table, change Change) (Created, error)
}

func (t *Table) creating(ctx context.Context, f func(creator) error) error {
	return t.exclusively(ctx, func() error {
		client, canCreate := t.catalog.client.(creator)
		if !canCreate {
			return fmt.Errorf("%w: icefs adds tables only to REST and Hive catalogs", errors.ErrUnsupported)
		}
		_, err := t.load(ctx) // as before a commit, it also finds a server that answers
		if err == nil {
			return ErrExists
		}
		if !errors.Is(err, ErrNotFound) {
			return err
		}
		return f(client)
	})
}

// Stage announces a new table, with a draft of its first metadata file. It creates nothing that others see.
func (t *Table) Stage(ctx context.Context, metadata []byte) (staged Staged, err error) {
	err = t.creating(ctx, func(client creator) (err error) {
		staged, err = client.stage(ctx, t, metadata)
		return err
	})
	return staged, err
}

// Create has a REST catalog make a table that has been staged. After any error but ErrUnknownOutcome it was not made.
func (t *Table) Create(ctx context.Context, requirements, updates []any) (created Created, err error) {
	err = t.exclusively(ctx, func() (err error) {
		rest, isREST := t.catalog.client.(*restClient)
		if !isREST {
			return fmt.Errorf("%w: only a REST catalog writes a table's first metadata file itself", errors.ErrUnsupported)
		}
		created, err = rest.update(ctx, t, requirements, updates)
		return err
	})
	return created, err
}

// Register makes a stored metadata file, whose content is meta, a table. After any error but ErrUnknownOutcome it was not made.
func (t *Table) Register(ctx context.Context, location string, meta *tablemeta.Metadata, log *slog.Logger) (created Created, err error) {
	err = t.creating(ctx, func(client creator) (err error) {
		created, err = client.register(ctx, t, Change{Location: location, Base: &tablemeta.Metadata{}, Next: meta, Log: log})
		return err
	})
	return created, err
}
