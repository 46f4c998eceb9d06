package commit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
)

// A Draft is a commit to an encrypted table that does not exist yet. The table appears with its first snapshot, or not at all.
type Draft struct {
	*Commit
	to destination
	tx *update.Transaction
	// folder is nil until it has been found empty. newFolders are the local ones that were made for it, innermost first.
	folder     store.Store
	newFolders []string
	exists     bool
	// staged is set if the folder has a table.StagedMarker, and shared if other writers may be using it.
	staged, shared bool
}

// ErrNotEmpty says that a new table's folder holds something else.
var ErrNotEmpty = errors.New("is not empty")

// BeginDraft takes a transaction such as update.NewTable's, for the name or the folder in where. If that sets no location, it is the folder or
// the catalog's choice. It checks that the master key works, and a place that is taken is a catalog.ErrConflict. The caller closes the Draft.
func BeginDraft(ctx context.Context, where table.Options, tx *update.Transaction, options Options) (*Draft, error) {
	return beginDraft(ctx, where, "", tx, options)
}

// ResumeDraft is BeginDraft for a table that has been staged at a location, unless that is "". A catalog is not asked for one again.
func ResumeDraft(ctx context.Context, where table.Options, location string, tx *update.Transaction, options Options) (*Draft, error) {
	return beginDraft(ctx, where, location, tx, options)
}

func beginDraft(ctx context.Context, where table.Options, stagedAt string, tx *update.Transaction, options Options) (*Draft, error) {
	d := &Draft{to: destination{Catalog: where.Catalog, Folder: where.Name, Dialer: where.Dialer, Log: where.Log, stagedAt: stagedAt}}
	if err := d.begin(ctx, where, tx, options); err != nil {
		d.shared = d.shared || errors.Is(err, catalog.ErrExists) || errors.Is(err, ErrNotEmpty)
		d.Close(ctx)
		return nil, err
	}
	return d, nil
}

func (d *Draft) begin(ctx context.Context, where table.Options, tx *update.Transaction, options Options) (err error) {
	d.tx, err = d.to.place(ctx, tx)
	if err != nil {
		return err
	}
	meta, err := firstMetadata(d.tx)
	if err != nil {
		return err
	}
	location := d.to.Folder
	if where.Catalog != nil {
		location = meta.Location
	}
	if err := d.openEmpty(ctx, store.Absolute(location)); err != nil {
		return err
	}
	meta, err = firstMetadata(d.tx) // a staged table has brought its UUID
	if err != nil {
		return err
	}
	assignUUID(d.tx, meta.UUID) // or each use of tx would make up another
	where.Log = d.to.Log
	t, err := table.Draft(ctx, where, d.folder, meta)
	if err != nil {
		return err
	}
	t.Close() // it has no manifests to index
	if options.Now == nil {
		options.Now = time.Now
	}
	d.Commit = &Commit{Table: t, ID: uuid.NewString(), options: options, attempt: 1}
	if err := d.checkFolder(ctx); err != nil {
		return err
	}
	length, err := t.Keys().Length()
	if err != nil {
		return err
	}
	if _, err := t.Keys().Ring().NewKEK(ctx, options.MasterKeyID, length, d.options.Now()); err != nil {
		return err
	}
	return d.CheckAppend(ctx)
}

func (d *Draft) openEmpty(ctx context.Context, folder string) error {
	if store.Scheme(folder) == "file" {
		if info, err := os.Stat(folder); err == nil && !info.IsDir() {
			return fmt.Errorf("%s is a file: name a new or empty folder, before --from", folder)
		}
		made, err := store.MakeFolder(folder, fs.ModePerm)
		d.newFolders = made
		if err != nil {
			return err
		}
	}
	s, err := d.to.openUnused(ctx, folder)
	if errors.Is(err, catalog.ErrExists) && d.to.Catalog != nil {
		return fmt.Errorf("%w with --location, or give that table the name with `icefs register`", err)
	} else if errors.Is(err, catalog.ErrExists) {
		return fmt.Errorf("%w, or add rows with `icefs append`", err)
	} else if err != nil {
		return err
	}
	entries, err := s.List(ctx, "")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The marker is read after the listing, since the other files of a staged table come after it.
	staged, err := table.ReadStaged(ctx, s)
	switch {
	case err == nil:
		d.staged, d.shared = true, true
		assignUUID(d.tx, staged.UUID)
		// Rivals share that UUID, so their files could be equal, and each would take the winner's for its own.
		d.to.signature = []byte(strings.NewReplacer("0", " ", "1", "\t").Replace(fmt.Sprintf("%032b", rand.Uint32())))
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case slices.ContainsFunc(entries, func(entry store.Info) bool { return entry.Name != path.Dir(table.StagedMarker) }):
		return fmt.Errorf("%s %w, and a table's cleanup would delete what is there: choose a new or empty folder, "+
			"or empty this one if it holds only what a killed `icefs create` left", s.URI(""), ErrNotEmpty)
	}
	d.folder = s
	return nil
}

// Stage creates no table, but marks the folder so that any mount can write files for it. ResumeDraft carries on.
func (d *Draft) Stage(ctx context.Context) error {
	marker := tablemeta.JSON(table.Staging{UUID: d.Table.Meta().UUID})
	d.shared = true
	// One that is there is written again for its time. If another writer gets in first, its UUID counts.
	err := store.WriteFile(ctx, d.folder, table.StagedMarker, store.CreateOptions{Replace: d.staged}, marker)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	d.staged = true
	_, err = d.to.openUnused(ctx, d.folder.URI(""))
	if errors.Is(err, catalog.ErrExists) && d.to.Catalog == nil { // in a catalog, that file's writer may yet fail
		d.removeMarker(ctx)
	}
	return err
}

func (d *Draft) removeMarker(ctx context.Context) {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	if err := d.folder.Remove(ctx, table.StagedMarker); err != nil && d.staged && !errors.Is(err, fs.ErrNotExist) {
		d.to.Log.Warn("delete "+d.folder.URI(table.StagedMarker)+", since the table exists now", "error", err)
	}
}

// Create makes the table, with a snapshot unless that is nil.
func (d *Draft) Create(ctx context.Context, first *NewSnapshot) (Result, error) {
	return d.Publish(ctx, func(ctx context.Context) (*update.Transaction, error) {
		changes := new(update.Transaction)
		if first == nil {
			return changes, nil
		}
		return changes, d.AddSnapshot(ctx, changes, *first)
	})
}

// Publish makes the table, with the changes that prepare makes to the empty one. It tries once.
func (d *Draft) Publish(ctx context.Context, prepare func(context.Context) (*update.Transaction, error)) (result Result, _ error) {
	changes, err := prepare(ctx)
	if err != nil {
		return Result{}, err
	}
	if err := d.newFiles.batch.Sync(); err != nil {
		return Result{}, err
	}
	d.tx.Add(changes.Updates...) // their requirements are about a table that exists
	result, err = d.to.create(ctx, d.tx)
	d.exists = result.Metadata != "" || isUnknown(err)
	if d.exists {
		d.newFiles.keep()
	}
	d.shared = d.shared || errors.Is(err, catalog.ErrConflict)
	if err != nil && d.exists {
		return result, unknownOutcome("%v; its files were kept in %s", err, d.folder.URI(""))
	}
	if err == nil { // a rival may have staged it since the draft began
		d.removeMarker(ctx)
	}
	for _, u := range update.All[update.AddSnapshot](changes) {
		result.SnapshotID = u.Snapshot.ID
	}
	return result, err
}

// Close leaves the place as it was found, unless the table may exist.
func (d *Draft) Close(ctx context.Context) {
	if d.exists {
		return
	}
	if d.Commit != nil {
		d.Commit.Close(ctx)
	}
	if d.shared {
		return
	}
	if d.folder != nil && !d.folder.Capabilities().Flat {
		ctx, cancel := uninterrupted(ctx)
		defer cancel()
		removeEmptyFolders(ctx, d.folder, "")
	}
	for _, dir := range d.newFolders {
		_ = os.Remove(dir)
	}
}

// removeEmptyFolders passes over failures: the next attempt says that the folder is not empty.
func removeEmptyFolders(ctx context.Context, s store.Store, dir string) {
	entries, _ := s.List(ctx, dir)
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name); entry.IsDir && !entry.IsLink {
			removeEmptyFolders(ctx, s, name)
			_ = s.Remove(ctx, name)
		}
	}
}
