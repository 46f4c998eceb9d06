package commit

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

const (
	metadataDir = "metadata"
	detachedDir = "detached"
)

// recorded returns what the table calls a file in one of its stores.
func (a *appender) recorded(s store.Store, name string) string {
	if s == a.table.Folder && !strings.HasSuffix(s.URI(""), "/") { // Join would drop a key's second slash
		return store.Join(a.table.Meta.Location, name)
	}
	return s.URI(name)
}

func (a *appender) recordedSource() string {
	return a.recorded(a.table.Source.Store, a.table.Source.Name)
}

// publishToFolder creates the next metadata file, which only one writer can.
func (a *appender) publishToFolder(ctx context.Context, c *change) (Result, error) {
	t := a.table
	data, err := c.apply(t.Meta, a.recordedSource())
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", t.Source.URI(), err)
	}
	suffix := ".metadata.json"
	// Writers exclude each other only if they spell the name alike.
	if strings.EqualFold(t.Meta.Properties["write.metadata.compression-codec"], "gzip") {
		var packed bytes.Buffer
		zip := gzip.NewWriter(&packed)
		if _, err := zip.Write(data); cmp.Or(err, zip.Close()) != nil {
			return Result{}, errors.New("cannot compress the metadata file")
		}
		data, suffix = packed.Bytes(), ".gz"+suffix
	}
	_, base := store.Split(t.Source.Name)
	version, _, _ := tablemeta.VersionOf(base)
	s, name := t.Source.Store, fmt.Sprintf("%s/v%d%s", metadataDir, version+1, suffix)
	if a.Detached {
		s, name = t.Folder, fmt.Sprintf("%s/%05d-%s%s", detachedDir, version+1, a.id, suffix)
	}
	if !a.Detached {
		if err := a.checkStillNewest(ctx); err != nil {
			return Result{}, err
		}
	}
	if err := createExclusively(ctx, s, name, data); err != nil {
		return Result{}, err
	}
	if !a.Detached {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		if err := a.checkCommitted(ctx, name, c.snapshot.ID); err != nil {
			return Result{}, fmt.Errorf("%w (%w): look at `icefs log` before trying again", catalog.ErrUnknownOutcome, err)
		}
		if err := store.WriteFile(ctx, s, metadataDir+"/version-hint.text", store.CreateOptions{Replace: true}, fmt.Append(nil, version+1)); err != nil {
			t.Log.Warn("the commit is done, but readers that trust version-hint.text will not see it until the next", "error", err)
		}
	}
	return Result{Metadata: s.URI(name), Recorded: a.recorded(s, name)}, nil
}

// checkStillNewest finds the commits that creating the next file would not run into.
func (a *appender) checkStillNewest(ctx context.Context) error {
	newest, err := tablemeta.Discover(ctx, a.table.Source.Store)
	if err != nil {
		return err
	}
	if newest.Name != a.table.Source.Name {
		return fmt.Errorf("%w (%s exists)", catalog.ErrConflict, a.table.Source.Store.URI(newest.Name))
	}
	return a.checkNothingPassedOver(ctx, newest.PassedOver)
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
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		var found []byte
		found, _, err = store.ReadFile(ctx, s, name, int64(len(data)))
		if errors.Is(err, store.ErrTooLarge) || errors.Is(err, fs.ErrNotExist) || err == nil && !bytes.Equal(found, data) {
			return fmt.Errorf("%w (%s exists)", catalog.ErrConflict, s.URI(name))
		}
	}
	if err != nil {
		return fmt.Errorf("%w (%w): look at `icefs log` before trying again", catalog.ErrUnknownOutcome, err)
	}
	return nil
}
