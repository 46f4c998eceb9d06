package commit

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"sync"

	"icefs/ags1"
	"icefs/internal/store"
	"icefs/keymeta"
)

// A File has been written encrypted. Its key has its stored length.
type File struct {
	Location string
	Key      keymeta.Metadata
}

// locateNew says where to write a file, and notes it for removal, since a write that fails may yet have taken effect.
func (c *Commit) locateNew(ctx context.Context, location string) (store.Store, string, error) {
	s, name, err := c.locate(ctx, location)
	if err != nil {
		return nil, "", err
	}
	c.written.add(s, name)
	return s, name, nil
}

// WriteEncrypted creates a file under a fresh key, and may be called concurrently.
func (c *Commit) WriteEncrypted(ctx context.Context, location string, fill func(io.Writer, keymeta.Metadata) error) (File, error) {
	length, err := c.Table.Keys().Length()
	if err != nil {
		return File{}, err
	}
	key, err := keymeta.Generate(length)
	if err != nil {
		return File{}, err
	}
	s, name, err := c.locateNew(ctx, location)
	if err != nil {
		return File{}, err
	}
	key.FileLength, err = store.Write(ctx, s, name, store.CreateOptions{}, func(dst io.Writer) error { return fill(dst, key) })
	return File{location, key}, err
}

// writeMetadata creates a manifest or a manifest list.
func (c *Commit) writeMetadata(ctx context.Context, name string, fill func(io.Writer) error) (File, error) {
	return c.WriteEncrypted(ctx, c.metadataLocation(name), func(dst io.Writer, key keymeta.Metadata) error {
		stream, err := ags1.NewWriter(dst, key.Key, key.AADPrefix)
		if err != nil {
			return err
		}
		return cmp.Or(fill(stream), stream.Close())
	})
}

// written lists the files that nothing refers to yet.
type written struct {
	mu    sync.Mutex
	files []writtenFile
}

type writtenFile struct {
	store store.Store
	name  string
	kept  bool
}

func (w *written) add(s store.Store, name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.files = append(w.files, writtenFile{store: s, name: name})
}

func (w *written) count() int { return len(w.files) }

// keep protects the files so far, because a snapshot may refer to them.
func (w *written) keep() {
	for i := range w.files {
		w.files[i].kept = true
	}
}

// removeSince deletes all but the first count files. It leaves folders, which another writer may be about to use.
func (w *written) removeSince(ctx context.Context, count int, log *slog.Logger) {
	for _, file := range w.files[count:] {
		if file.kept {
			continue
		}
		ctx, cancel := uninterrupted(ctx)
		err := file.store.Remove(ctx, file.name)
		cancel()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			log.Warn("files that no snapshot needs may be left behind, for orphan cleanup to remove", "error", err)
			break // the store would fail the rest too, and slowly
		}
	}
	w.files = w.files[:count]
}
