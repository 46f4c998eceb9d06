package table

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/google/uuid"

	"icefs/internal/base/fault"
	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

// StagedMarker is the file that marks the folder of a staged table: one that an engine writes files for, and has yet to create.
const StagedMarker = "_icefs/staged"

// A Staging is the marker. Nothing authenticates it, so it has no say in where files go, or under which key.
type Staging struct {
	// UUID is that of whichever table is created in the folder, so that engines which race for it can share it.
	UUID string `json:"table-uuid"`
	// Since is when the table was last staged.
	Since time.Time `json:"-"`
}

// ReadStaged reads a folder's marker. The error is fs.ErrNotExist if there is none.
func ReadStaged(ctx context.Context, folder store.Store) (staged Staging, _ error) {
	const maxSize = 4096
	data, info, err := store.ReadFile(ctx, folder, StagedMarker, maxSize)
	if err != nil {
		return staged, err
	}
	if json.Unmarshal(data, &staged) != nil || uuid.Validate(staged.UUID) != nil {
		return staged, fault.New(fault.Corrupt, "%s has no table-uuid: delete it, unless an engine is creating that table", folder.URI(StagedMarker))
	}
	staged.Since = info.ModTime
	return staged, nil
}

// OpenStaged returns an empty table without columns that stands for the staged one at a location, with
// options.KeyID as its master key. Newer returns the real table once that exists.
func OpenStaged(ctx context.Context, options Options, location string) (*Table, error) {
	folder, err := options.Dialer.Open(ctx, store.Absolute(location))
	if err != nil {
		return nil, err
	}
	staged, err := ReadStaged(ctx, folder)
	if err == nil {
		err = checkNeverCreated(ctx, folder)
	}
	if err != nil {
		return nil, err
	}
	noFields := []any{}
	meta, err := tablemeta.Parse(tablemeta.JSON(map[string]any{
		"format-version": 3, "table-uuid": staged.UUID, "location": location, "last-updated-ms": staged.Since.UnixMilli(),
		"last-sequence-number": 0, "next-row-id": 0, "last-column-id": 0, "last-partition-id": 999,
		"current-schema-id": 0, "schemas": []any{map[string]any{"schema-id": 0, "type": "struct", "fields": noFields}},
		"default-spec-id": 0, "partition-specs": []any{map[string]any{"spec-id": 0, "fields": noFields}},
		"default-sort-order-id": 0, "sort-orders": []any{map[string]any{"order-id": 0, "fields": noFields}},
		"properties": map[string]string{tablemeta.MasterKeyProperty: options.KeyID},
	}))
	if err != nil {
		return nil, err
	}
	t, err := Draft(ctx, options, folder, meta)
	if err == nil {
		t.future = &options
	}
	return t, err
}

// checkNeverCreated keeps a marker that a crash has left from making a table, which may have another name by now, pass for a staged one.
func checkNeverCreated(ctx context.Context, folder store.Store) error {
	files, err := folder.List(ctx, "metadata")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, file := range files {
		if tablemeta.IsMetadataName(file.Name) {
			return fmt.Errorf("%w in %s: if it stays, delete its %s", catalog.ErrExists, folder.URI(""), StagedMarker)
		}
	}
	return nil
}

// IsStaged reports whether the table is a result of OpenStaged.
func (t *Table) IsStaged() bool { return t.future != nil }

// IsAbsent reports whether an error from Open says that there is no table.
func IsAbsent(err error) bool {
	return fault.Of(err) == fault.Missing || errors.Is(err, catalog.ErrNotFound)
}

// created is Newer for a staged table. It returns neither a table nor an error only if there surely is none.
func (t *Table) created(ctx context.Context) (*Table, error) {
	// The folder is looked at first, because it changes only as the table comes.
	staged, markerErr := ReadStaged(ctx, t.folder)
	if markerErr == nil {
		markerErr = checkNeverCreated(ctx, t.folder)
	}
	newer, err := t.NewerBy(ctx, *t.future)
	switch {
	case !IsAbsent(err):
		return newer, err
	case markerErr == nil && staged.UUID != t.meta.UUID:
		return nil, fmt.Errorf("another table is staged in %s now: %w", t.folder.URI(""), fs.ErrNotExist)
	}
	return nil, markerErr
}
