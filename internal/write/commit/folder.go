package commit

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"strings"

	"github.com/google/uuid"

	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table/discover"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
)

const metadataDir = "metadata"

// recorded returns what the table calls a file in one of its stores.
func (c *Commit) recorded(s store.Store, name string) string {
	if s == c.Table.Files().Folder() && !strings.HasSuffix(s.URI(""), "/") { // Join would drop a key's second slash
		return store.Join(c.Table.Meta().Location, name)
	}
	return s.URI(name)
}

func (c *Commit) recordedSource() string {
	source := c.Table.Source()
	if source.InCatalog != "" && source.Damaged == "" {
		return source.InCatalog
	}
	return c.recorded(source.Store, source.Name)
}

// A nextFile is the metadata file that follows the table's.
type nextFile struct {
	data      []byte
	version   int
	suffix    string
	updatedMS int64
}

func (c *Commit) nextFile(tx *update.Transaction) (nextFile, error) {
	updatedMS := c.nowMS()
	for _, u := range update.All[update.AddSnapshot](tx) {
		updatedMS = max(updatedMS, u.Snapshot.TimestampMS)
	}
	data, err := c.apply(tx, updatedMS)
	if err != nil {
		return nextFile{}, err
	}
	version, _, _ := tablemeta.VersionOf(path.Base(c.Table.Source().Newest()))
	next := nextFile{data: data, version: version + 1, updatedMS: updatedMS}
	// Writers exclude each other only if they name the file alike, so it is the old properties that count.
	return next.compressedAs(c.Table.Meta())
}

// compressedAs compresses the file if meta's properties say so, and gives it its suffix.
func (f nextFile) compressedAs(meta *tablemeta.Metadata) (nextFile, error) {
	f.suffix = ".metadata.json"
	if !strings.EqualFold(meta.Properties["write.metadata.compression-codec"], "gzip") {
		return f, nil
	}
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, err := zip.Write(f.data)
	err = cmp.Or(err, zip.Close())
	f.data = packed.Bytes()
	f.suffix = ".gz" + f.suffix
	return f, err
}

func (f nextFile) nameInFolder() string {
	return fmt.Sprintf("%s/v%d%s", metadataDir, f.version, f.suffix)
}

func (f nextFile) nameInCatalog() string {
	return fmt.Sprintf("%05d-%s%s", f.version, uuid.NewString(), f.suffix)
}

func (c *Commit) publishDetached(ctx context.Context, tx *update.Transaction) (Result, error) {
	next, err := c.nextFile(tx)
	if err != nil {
		return Result{}, err
	}
	s, name := c.Table.Files().Folder(), fmt.Sprintf("%s/%05d-%s%s", tablemeta.DetachedDir, next.version, c.ID, next.suffix)
	return Result{Metadata: s.URI(name), Recorded: c.recorded(s, name)}, createExclusively(ctx, s, name, next.data)
}

// publishToFolder creates the next metadata file, which only one writer can.
func (c *Commit) publishToFolder(ctx context.Context, tx *update.Transaction) (Result, error) {
	next, err := c.nextFile(tx)
	if err != nil {
		return Result{}, err
	}
	if err := c.checkStillNewest(ctx); err != nil {
		return Result{}, err
	}
	s, name := c.Table.Source().Store, next.nameInFolder()
	if err := createExclusively(ctx, s, name, next.data); err != nil {
		return Result{}, err
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	if err := c.checkCommitted(ctx, name, next.updatedMS, tx); err != nil {
		return Result{}, catalog.UnknownOutcome(err)
	}
	writeHint(ctx, s, next.version, c.Table.Log())
	if _, err := s.Stat(ctx, name); errors.Is(err, fs.ErrNotExist) { // an expiry has come in between
		_ = c.FreshenHint(ctx) // or the next commit does it
	}
	return Result{Metadata: s.URI(name), Recorded: c.recorded(s, name)}, nil
}

func writeHint(ctx context.Context, s store.Store, version int, log *slog.Logger) {
	if err := store.WriteFile(ctx, s, metadataDir+"/"+tablemeta.HintFile, store.CreateOptions{Replace: true}, fmt.Append(nil, version)); err != nil {
		log.Warn("the commit is done, but readers that trust version-hint.text will not see it until the next", "error", err)
	}
}

// checkStillNewest finds the commits that creating the next file would not run into.
func (c *Commit) checkStillNewest(ctx context.Context) error {
	newest, err := discover.Current(ctx, c.Table.Source().Store)
	if err != nil {
		return err
	}
	if newest.Name != c.Table.Source().Newest() {
		return fmt.Errorf("%w (%s exists)", catalog.ErrConflict, c.Table.Source().Store.URI(newest.Name))
	}
	return c.checkNothingPassedOver(ctx, newest.PassedOver)
}

// createExclusively fails in the ways that a catalog's commit does.
func createExclusively(ctx context.Context, s store.Store, name string, data []byte) error {
	w, err := s.Create(ctx, name, store.CreateOptions{})
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	if err = w.Commit(); errors.Is(err, fs.ErrExist) {
		// The file is ours if a proxy sent the request twice.
		ctx, cancel := uninterrupted(ctx)
		defer cancel()
		var found []byte
		found, _, err = store.ReadFile(ctx, s, name, int64(len(data)))
		if errors.Is(err, store.ErrTooLarge) || errors.Is(err, fs.ErrNotExist) || err == nil && !bytes.Equal(found, data) {
			return fmt.Errorf("%w (%s exists)", catalog.ErrConflict, s.URI(name))
		}
	}
	if err != nil {
		return catalog.UnknownOutcome(err)
	}
	return nil
}
