package commit

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table/discover"
	"icefs/internal/table/tablemeta"
)

const (
	metadataDir = "metadata"
	detachedDir = "detached"
)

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

func (c *Commit) nextFile(edit *Edit) (nextFile, error) {
	t := c.Table
	next := nextFile{suffix: ".metadata.json"}
	if edit.snapshot != nil {
		next.updatedMS = edit.snapshot.TimestampMS
	} else {
		next.updatedMS = c.nowMS()
	}
	data, err := edit.apply(t.Meta(), c.recordedSource(), next.updatedMS)
	if err != nil {
		return next, fmt.Errorf("%s: %w", t.Source().URI(), err)
	}
	version, _, _ := tablemeta.VersionOf(path.Base(t.Source().Newest()))
	next.data, next.version = data, version+1
	// Writers exclude each other only if they spell the name alike.
	if !strings.EqualFold(t.Meta().Properties["write.metadata.compression-codec"], "gzip") {
		return next, nil
	}
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, err = zip.Write(data)
	err = cmp.Or(err, zip.Close())
	next.data, next.suffix = packed.Bytes(), ".gz"+next.suffix
	return next, err
}

func (c *Commit) publishDetached(ctx context.Context, edit *Edit) (Result, error) {
	next, err := c.nextFile(edit)
	if err != nil {
		return Result{}, err
	}
	s, name := c.Table.Files().Folder(), fmt.Sprintf("%s/%05d-%s%s", detachedDir, next.version, c.ID, next.suffix)
	return Result{Metadata: s.URI(name), Recorded: c.recorded(s, name)}, createExclusively(ctx, s, name, next.data)
}

// publishToFolder creates the next metadata file, which only one writer can.
func (c *Commit) publishToFolder(ctx context.Context, edit *Edit) (Result, error) {
	next, err := c.nextFile(edit)
	if err != nil {
		return Result{}, err
	}
	if err := c.checkStillNewest(ctx); err != nil {
		return Result{}, err
	}
	s, name := c.Table.Source().Store, fmt.Sprintf("%s/v%d%s", metadataDir, next.version, next.suffix)
	if err := createExclusively(ctx, s, name, next.data); err != nil {
		return Result{}, err
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	if err := c.checkCommitted(ctx, name, next.updatedMS, edit); err != nil {
		return Result{}, catalog.UnknownOutcome(err)
	}
	if err := store.WriteFile(ctx, s, metadataDir+"/version-hint.text", store.CreateOptions{Replace: true}, fmt.Append(nil, next.version)); err != nil {
		c.Table.Log().Warn("the commit is done, but readers that trust version-hint.text will not see it until the next", "error", err)
	}
	return Result{Metadata: s.URI(name), Recorded: c.recorded(s, name)}, nil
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
