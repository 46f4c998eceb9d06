package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"time"

	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table/javaform"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
	"icefs/keymeta"
)

// A destination is where a new table goes.
type destination struct {
	// Catalog names the table. Without one, it goes into Folder.
	Catalog *catalog.Table
	Folder  string
	Dialer  *store.Dialer
	Log     *slog.Logger
	// stagedAt is the location, if the catalog has chosen it already.
	stagedAt string
	// signature is white space that ends the first metadata file in a folder.
	signature []byte
}

// place completes to, and returns a copy of tx that has the table's location.
func (to *destination) place(ctx context.Context, tx *update.Transaction) (*update.Transaction, error) {
	tx = &update.Transaction{Requirements: tx.Requirements, Updates: slices.Clone(tx.Updates)}
	to.Log = cmp.Or(to.Log, slog.New(slog.DiscardHandler))
	if to.Catalog != nil && to.stagedAt != "" {
		tx.Add(update.SetLocation{Location: to.stagedAt})
		return tx, nil
	}
	if to.Catalog != nil {
		return tx, stage(ctx, to.Catalog, tx)
	}
	to.Folder = store.Absolute(to.Folder)
	tx.Updates = slices.Insert(tx.Updates, 0, update.Update(update.SetLocation{Location: to.Folder}))
	return tx, nil
}

// create returns a Result, even with an error, if the table may have been made.
func (to destination) create(ctx context.Context, tx *update.Transaction) (Result, error) {
	meta, err := firstMetadata(tx)
	switch {
	case err != nil:
		return Result{}, err
	case to.Catalog == nil:
		return to.createInFolder(ctx, meta)
	case to.Catalog.Kind() == "hive":
		return to.createInHive(ctx, meta)
	}
	return to.createByREST(ctx, tx, meta)
}

// stage gives tx the location and the UUID that the catalog has for the table.
func stage(ctx context.Context, in *catalog.Table, tx *update.Transaction) error {
	data, err := tx.Apply(nil, "", time.Now().UnixMilli())
	if err != nil {
		return err
	}
	staged, err := in.Stage(ctx, data)
	if err != nil {
		return err
	}
	if len(update.All[update.SetLocation](tx)) == 0 {
		if staged.Location == "" {
			return errors.New("the catalog has no folder in mind for the table: name one with --location")
		}
		tx.Add(update.SetLocation{Location: staged.Location})
	}
	if staged.UUID != "" {
		assignUUID(tx, staged.UUID)
	}
	return nil
}

func assignUUID(tx *update.Transaction, id string) {
	tx.Updates = slices.DeleteFunc(tx.Updates, func(u update.Update) bool {
		_, assigns := u.(update.AssignUUID)
		return assigns
	})
	tx.Updates = slices.Insert(tx.Updates, 0, update.Update(update.AssignUUID{UUID: id}))
}

// firstMetadata is in Java's form where that is certain, so that a metastore can have its hash.
func firstMetadata(tx *update.Transaction) (*tablemeta.Metadata, error) {
	data, err := tx.Apply(nil, "", time.Now().UnixMilli())
	if err != nil {
		return nil, err
	}
	meta, err := parseNew(data)
	if err != nil {
		return nil, err
	}
	if meta.Encrypted() && meta.FormatVersion < 3 {
		return nil, update.Invalidf("encryption needs format version 3")
	}
	form, sure, err := javaform.Of(meta)
	if err != nil || !sure {
		return meta, err
	}
	return parseNew(form)
}

// openUnused returns a table's folder, unless another table is there: each one's cleanup would delete the other's files.
func (to destination) openUnused(ctx context.Context, location string) (store.Store, error) {
	folder := store.Absolute(location)
	if store.Scheme(folder) == "file" {
		if _, err := store.MakeFolder(folder, fs.ModePerm); err != nil {
			return nil, err
		}
	}
	s, err := to.Dialer.Open(ctx, folder)
	if err != nil {
		return nil, err
	}
	if to.Catalog == nil && s.Capabilities().Overwrites {
		return nil, fmt.Errorf("%s is in a store where one commit could overwrite another: use --catalog", s.URI(""))
	}
	files, err := s.List(ctx, metadataDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		if strings.Contains(file.Name, ".metadata.json") {
			return nil, fmt.Errorf("%w: %s has %s/%s; choose an empty folder", catalog.ErrExists, s.URI(""), metadataDir, file.Name)
		}
	}
	return s, nil
}

func (to destination) createInFolder(ctx context.Context, meta *tablemeta.Metadata) (Result, error) {
	first, err := nextFile{data: slices.Concat(meta.Raw, to.signature), version: 1}.compressedAs(meta)
	if err != nil {
		return Result{}, err
	}
	s, err := to.openUnused(ctx, to.Folder)
	if err != nil {
		return Result{}, err
	}
	name := first.nameInFolder()
	if err := createExclusively(ctx, s, name, first.data); err != nil {
		return Result{}, err
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	writeHint(ctx, s, first.version, to.Log)
	return Result{Metadata: s.URI(name), Recorded: store.Join(meta.Location, name)}, nil
}

func (to destination) createInHive(ctx context.Context, meta *tablemeta.Metadata) (Result, error) {
	first, err := nextFile{data: meta.Raw}.compressedAs(meta)
	if err != nil {
		return Result{}, err
	}
	location := metadataLocation(meta, first.nameInCatalog())
	name, isWithin := store.Within(meta.Location, location)
	if !isWithin {
		return Result{}, update.Invalidf("write.metadata.path is outside the new table's folder, %s", meta.Location)
	}
	s, err := to.openUnused(ctx, meta.Location)
	if err != nil {
		return Result{}, err
	}
	var files unreferenced
	defer files.removeSince(ctx, 0, to.Log)
	files.add(s, name)
	if err := store.WriteFile(ctx, s, name, store.CreateOptions{}, first.data); err != nil {
		return Result{}, err
	}
	_, err = to.Catalog.Register(ctx, location, meta, to.Log)
	if err != nil && !isUnknown(err) {
		return Result{}, err
	}
	files.keep()
	return Result{Metadata: location, Recorded: location}, err
}

func (to destination) createByREST(ctx context.Context, tx *update.Transaction, expected *tablemeta.Metadata) (Result, error) {
	requirements, updates, err := tx.Encode()
	if err != nil {
		return Result{}, err
	}
	created, err := to.Catalog.Create(ctx, requirements, updates)
	if err != nil {
		return Result{}, err
	}
	return Result{Metadata: created.Location, Recorded: created.Location}, checkCopy(created, expected)
}

// checkCopy looks in a REST catalog's answer for what some catalogs drop.
func checkCopy(created catalog.Created, expected *tablemeta.Metadata) error {
	shown, err := tablemeta.Parse(created.Metadata)
	if err != nil {
		return fmt.Errorf("the catalog has the table now, but its answer cannot be read (%v): run `icefs verify`", err)
	}
	keys := update.KeysByID(shown.Keys)
	lacksKey := func(key keymeta.Entry) bool { return keys[key.KeyID].KeyID == "" }
	lacksKeyID := func(s tablemeta.Snapshot) bool {
		found := shown.ByID(s.ID)
		return found == nil || found.Key.KeyID != s.Key.KeyID
	}
	if shown.FormatVersion != expected.FormatVersion || shown.MasterKeyID() != expected.MasterKeyID() ||
		slices.ContainsFunc(expected.Keys, lacksKey) || slices.ContainsFunc(expected.Snapshots, lacksKeyID) {
		return errors.New("the catalog has the table now, but shows it without its keys or in another format version, so a commit through it " +
			"could lose rows: drop the table there without purging it, and use a catalog that supports encryption")
	}
	return nil
}
