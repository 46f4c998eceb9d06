// Package commit adds a snapshot to an encrypted table. It edits metadata.json
// only as JSON, because iceberg-go's metadata builder erases snapshots' keys.
package commit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"icefs/internal/base/task"
	"icefs/internal/catalog"
	"icefs/internal/table"
	"icefs/internal/write/datafile"
)

// A Catalog commits as catalog.Table does.
type Catalog interface {
	Commit(ctx context.Context, requirements, updates []json.RawMessage) (metadataLocation string, err error)
}

// Options say how to commit.
type Options struct {
	MasterKeyID string
	// Catalog is the REST catalog that the table was found in, or nil.
	Catalog Catalog
	// Detached writes a metadata file that nothing leads to.
	Detached bool
	// Progress may be nil.
	Progress task.Progress

	now func() time.Time
}

// A Result describes a commit.
type Result struct {
	// Metadata is where the new metadata file is stored, or what the catalog calls it.
	Metadata string
	// Recorded is that file as the table would record it, which is what to register in a catalog.
	Recorded   string
	SnapshotID int64
	Files      int
	Rows       int64
}

const (
	maxAttempts = 40
	firstPause  = 20 * time.Millisecond
	maxPause    = 2 * time.Second
)

type appender struct {
	Options
	// table is the version that the next attempt builds on.
	table     *table.Table
	layout    *datafile.Layout
	keyLength int
	id        string // in the name of every file of this commit
	inputs    []*input
	written   written
}

// Append adds plain Parquet files to the main branch as one snapshot. It writes
// nothing unless all of them fit, and after a failure removes what it wrote,
// unless the table may refer to it. It does not need t's index.
func Append(ctx context.Context, t *table.Table, paths []string, options Options) (result Result, err error) {
	if options.now == nil {
		options.now = time.Now
	}
	if options.Progress == nil {
		options.Progress = task.NoProgress{}
	}
	following := *t // checkDestination may point it at the folder
	a := &appender{Options: options, table: &following, id: uuid.NewString()}
	if a.layout, err = a.checkTable(); err != nil {
		return result, err
	}
	if err := a.checkDestination(ctx); err != nil {
		return result, err
	}
	if a.keyLength, err = t.KeyLength(); err != nil {
		return result, err
	}
	// A table or a key that would fail the commit should fail before the slow part.
	if _, err := readList(ctx, t); err != nil {
		return result, err
	}
	if err := a.checkInputs(ctx, paths); err != nil {
		return result, err
	}
	defer func() {
		if err != nil {
			a.written.removeSince(ctx, 0, t.Log)
		}
	}()
	if err := a.encryptInputs(ctx); err != nil {
		return result, err
	}
	result, err = a.commit(ctx)
	for _, in := range a.inputs {
		result.Files, result.Rows = result.Files+1, result.Rows+in.Rows
	}
	return result, err
}

func (a *appender) checkTable() (*datafile.Layout, error) {
	t := a.table
	var err error
	switch recorded := t.Meta.MasterKeyID(); {
	case recorded == "":
		err = errors.New("the table is not encrypted (it has no encryption.key-id): `icefs encrypt` makes an encrypted copy")
	case t.Meta.FormatVersion != 3:
		err = fmt.Errorf("the table has format version %d, and icefs appends only to version 3", t.Meta.FormatVersion)
	case recorded != a.MasterKeyID:
		err = fmt.Errorf("the table's master key is %q, not %q: check that its metadata is genuine", recorded, a.MasterKeyID)
	case t.Meta.Location == "":
		err = errors.New("the table has no location: name an older metadata file, or repair this one")
	default:
		var layout *datafile.Layout
		if layout, err = datafile.NewLayout(t.Meta); err == nil {
			return layout, nil
		}
	}
	return nil, fmt.Errorf("%s: %w", t.Source.URI(), err)
}

// commit tries until no other writer gets in between. Each attempt has a
// snapshot id, a sequence number and row ids of its own.
func (a *appender) commit(ctx context.Context) (Result, error) {
	dataFiles := a.written.count()
	if err := a.refresh(ctx); err != nil { // encrypting may have taken long
		return Result{}, err
	}
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, min(2*pause, maxPause) {
		if err := a.recheck(); err != nil {
			return Result{}, err
		}
		change, err := a.prepare(ctx, attempt)
		if err != nil {
			return Result{}, err
		}
		result, err := a.publish(ctx, change)
		if result.SnapshotID = change.snapshot.ID; errors.Is(err, catalog.ErrUnknownOutcome) {
			a.written.keep()
			// Not wrapped: if it were taken for an interrupt, the user would not be told.
			return result, fmt.Errorf("%v; the files of snapshot %d were kept", err, change.snapshot.ID)
		} else if !errors.Is(err, catalog.ErrConflict) {
			return result, err
		}
		a.table.Log.Debug("another writer committed first", "attempt", attempt, "error", err)
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return result, ctx.Err()
		}
		if err := a.refresh(ctx); err != nil {
			return result, err
		}
		if a.isOnMain(change.snapshot.ID) { // a proxy sent the commit twice
			result.Metadata, result.Recorded = a.table.Source.URI(), a.recordedSource()
			return result, nil
		}
		if attempt == maxAttempts {
			return result, fmt.Errorf("%w, %d times, so nothing was appended: try again when other writers are less busy", err, attempt)
		}
		a.written.removeSince(ctx, dataFiles, a.table.Log)
	}
}

func (a *appender) publish(ctx context.Context, c *change) (Result, error) {
	if a.Catalog != nil && !a.Detached {
		return a.publishToCatalog(ctx, c)
	}
	return a.publishToFolder(ctx, c)
}

// refresh moves on to the table's latest commit.
func (a *appender) refresh(ctx context.Context) error {
	newer, err := a.table.Newer(ctx)
	if newer != nil {
		newer.Close()
		a.table = newer
	}
	return err
}

// recheck makes sure that the files still fit the table.
func (a *appender) recheck() error {
	now, err := a.checkTable()
	if err != nil {
		return err
	}
	if now.SchemaID != a.layout.SchemaID || now.SpecID != a.layout.SpecID {
		return errors.New("the table's schema or partition spec changed in the meantime, so nothing was appended: try again")
	}
	return nil
}

func (a *appender) isOnMain(id int64) bool {
	parents := map[int64]*int64{}
	for _, snapshot := range a.table.Meta.Snapshots {
		parents[snapshot.ID] = snapshot.ParentID
	}
	for at := &a.table.Meta.CurrentSnapshotID; at != nil; {
		if *at == id {
			return true
		}
		parent := parents[*at]
		delete(parents, *at) // parents could form a circle
		at = parent
	}
	return false
}

// marshal encodes values that cannot fail to, and leaves <, > and & as they are.
func marshal(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(text.Bytes())
}

type object = map[string]any
