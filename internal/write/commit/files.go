package commit

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"sync"

	"golang.org/x/sync/errgroup"

	"icefs/ags1"
	"icefs/internal/base/task"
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
	c.newFiles.add(s, name)
	return s, name, nil
}

// A Fill writes a file's content, encrypted with a key.
type Fill = func(io.Writer, keymeta.Metadata) error

// AsStream encrypts what fill writes as AGS1, which is the envelope of everything but Parquet.
func AsStream(fill func(io.Writer) error) Fill {
	return func(dst io.Writer, key keymeta.Metadata) error {
		stream, err := ags1.NewWriter(dst, key.Key, key.AADPrefix)
		if err != nil {
			return err
		}
		if err := fill(stream); err != nil {
			return err
		}
		return stream.Close()
	}
}

// WriteUnderNewKey has a file written, and returns its key, which has its stored length.
func WriteUnderNewKey(dst io.Writer, keyLength int, fill Fill) (keymeta.Metadata, error) {
	key, err := keymeta.Generate(keyLength)
	if err != nil {
		return key, err
	}
	err = fill(io.MultiWriter(dst, task.Counter(func(n int64) { key.FileLength += n })), key)
	return key, err
}

// WriteEncrypted is WriteUnderNewKey for a file of this commit. It may be called concurrently. Publishing makes the file durable.
func (c *Commit) WriteEncrypted(ctx context.Context, location string, fill Fill) (File, error) {
	length, err := c.Table.Keys().Length()
	if err != nil {
		return File{}, err
	}
	s, name, err := c.locateNew(ctx, location)
	if err != nil {
		return File{}, err
	}
	file := File{Location: location}
	_, err = store.Write(ctx, s, name, store.CreateOptions{Batch: &c.newFiles.batch}, func(dst io.Writer) (err error) {
		file.Key, err = WriteUnderNewKey(dst, length, fill)
		return err
	})
	return file, err
}

// unreferenced lists the files that nothing refers to yet.
type unreferenced struct {
	mu    sync.Mutex
	files []newFile
	// manifests counts, for their names.
	manifests int
	wereKept  bool
	// writing has the writes under way, if there are any.
	writing *errgroup.Group
	batch   store.Batch
}

type newFile struct {
	store store.Store
	name  string
	kept  bool
}

func (w *unreferenced) add(s store.Store, name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.files = append(w.files, newFile{store: s, name: name})
}

func (w *unreferenced) nextManifest() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.manifests++
	return w.manifests - 1
}

// start begins a write, as soon as few enough are under way.
func (w *unreferenced) start(write func() error) {
	const atOnce = 8
	w.mu.Lock()
	if w.writing == nil {
		w.writing = new(errgroup.Group)
		w.writing.SetLimit(atOnce)
	}
	writing := w.writing
	w.mu.Unlock()
	writing.Go(func() error { return task.Guard(write) })
}

// wait returns the first failure of the writes that were started.
func (w *unreferenced) wait() error {
	writing := w.writing
	if writing == nil {
		return nil
	}
	w.writing = nil
	return writing.Wait()
}

func (w *unreferenced) count() int { return len(w.files) }

// keep protects the files so far, because a snapshot may refer to them.
func (w *unreferenced) keep() {
	w.wereKept = true
	for i := range w.files {
		w.files[i].kept = true
	}
}

// removeSince deletes all but the first count files. It leaves folders, which another writer may be about to use.
func (w *unreferenced) removeSince(ctx context.Context, count int, log *slog.Logger) {
	_ = w.wait() // the commit has failed already, and a file must not appear after its removal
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
