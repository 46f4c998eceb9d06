package commit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/google/uuid"

	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/write/commit/update"
)

// A Draft is a commit to an encrypted table that does not exist yet. The table appears with its first snapshot, or not at all.
type Draft struct {
	*Commit
	to Destination
	tx *update.Transaction
	// folder is nil until it has been found empty. newFolders are the local ones that were made for it, innermost first.
	folder     store.Store
	newFolders []string
	exists     bool
}

// BeginDraft takes a transaction as Create does, for the name or the folder in where. It checks
// that the place is free and that the master key works. The caller closes the Draft.
func BeginDraft(ctx context.Context, where table.Options, tx *update.Transaction, options Options) (*Draft, error) {
	d := &Draft{to: Destination{Catalog: where.Catalog, Folder: where.Name, Dialer: where.Dialer, Log: where.Log}}
	if err := d.begin(ctx, where, tx, options); err != nil {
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
		for dir := folder; dir != path.Dir(dir); dir = path.Dir(dir) {
			if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
				break
			}
			d.newFolders = append(d.newFolders, dir)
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
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and a table's cleanup would delete what is there: choose a new or empty folder, "+
			"or empty this one if it holds only what a killed `icefs create` left", s.URI(""))
	}
	d.folder = s
	return nil
}

// Create makes the table, with a snapshot unless that is nil.
func (d *Draft) Create(ctx context.Context, first *NewSnapshot) (result Result, err error) {
	changes := new(update.Transaction)
	if first != nil {
		if err := d.AddSnapshot(ctx, changes, *first); err != nil {
			return Result{}, err
		}
	}
	d.tx.Add(changes.Updates...) // their requirements are about a table that exists
	result, err = d.to.create(ctx, d.tx)
	d.exists = result.Metadata != "" || isUnknown(err)
	if d.exists {
		d.newFiles.keep()
	}
	if isUnknown(err) { // not wrapped, as in Publish
		return result, fmt.Errorf("%v; its files were kept in %s", err, d.folder.URI(""))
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
