package store

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	// syncedSingly is how many files of a batch get an fsync each. One sync of their filesystem covers
	// the rest, where that reports failures: it is far quicker, but also waits for what others have written.
	syncedSingly = 64
	syncsAtOnce  = 16
)

// A Batch makes many new files on disks durable together, so that their writers need not wait for each. The files have
// their names from the start, so nothing may refer to one before Sync has succeeded. The zero Batch is ready for concurrent use.
type Batch struct {
	// Alone says that no other writer can come to rely on a folder that is made for the batch.
	Alone bool

	mu    sync.Mutex
	files int
	// folders have new entries.
	folders map[batchFolder]bool
	// filesystems are to be synced whole, by device.
	filesystems map[uint64]*batchFilesystem
	syncs       *errgroup.Group
	// failure stays, since the kernel reports one only once.
	failure error
}

type batchFolder struct {
	disk *Disk
	name string
}

type batchFilesystem struct {
	disk *Disk
	// witness has been open since before the writes, so syncing through it reports their failures.
	witness *os.File
}

func (f *batchFilesystem) sync() error { return f.disk.writeError("", syncFilesystem(f.witness)) }

func (b *Batch) create(d *Disk, name string, mode fs.FileMode) (Writer, error) {
	syncDir := d.syncDir
	if b.Alone {
		syncDir = func(dir string) error {
			b.noteFolder(d, dir)
			return nil
		}
	}
	CrashPoint()
	file, err := d.createFile(name, mode, syncDir)
	if err != nil {
		return nil, d.writeError(name, err)
	}
	return &batchWriter{localFile: localFile{store: d, file: file, name: name}, batch: b, isCovered: b.cover(d, file)}, nil
}

func (b *Batch) noteFolder(d *Disk, name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.folders == nil {
		b.folders = map[batchFolder]bool{}
	}
	b.folders[batchFolder{d, name}] = true
}

// cover reports whether Sync will sync all of a new file's filesystem.
func (b *Batch) cover(d *Disk, file *os.File) bool {
	device, isKnown := deviceOf(file)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.files++
	if b.files <= syncedSingly || !isKnown {
		return false
	}
	if b.filesystems[device] != nil {
		return true
	}
	witness := witnessFor(file)
	if witness == nil {
		return false
	}
	if b.filesystems == nil {
		b.filesystems = map[uint64]*batchFilesystem{}
	}
	b.filesystems[device] = &batchFilesystem{disk: d, witness: witness}
	return true
}

// start begins a sync, as soon as few enough are under way.
func (b *Batch) start(sync func() error) {
	b.mu.Lock()
	if b.syncs == nil {
		b.syncs = new(errgroup.Group)
		b.syncs.SetLimit(syncsAtOnce)
	}
	syncs := b.syncs
	b.mu.Unlock()
	syncs.Go(sync)
}

// Sync makes the files that were committed durable. No file of the batch may be under way. More can be added afterwards.
func (b *Batch) Sync() error {
	for _, f := range b.filesystems {
		b.start(f.sync)
	}
	for folder := range b.folders {
		if !b.covers(folder) {
			b.start(func() error { return folder.disk.writeError(folder.name, folder.disk.syncDir(folder.name)) })
		}
	}
	b.Close()
	return b.failure
}

func (b *Batch) covers(folder batchFolder) bool {
	if len(b.filesystems) == 0 {
		return false
	}
	dir, err := folder.disk.root.Open(folder.name)
	if err != nil {
		return false
	}
	defer func() { _ = dir.Close() }()
	device, isKnown := deviceOf(dir)
	return isKnown && b.filesystems[device] != nil
}

// Close frees what the batch holds. Files that have not been synced are then only fit to be removed.
func (b *Batch) Close() {
	if b.syncs != nil {
		b.failure = cmp.Or(b.failure, b.syncs.Wait())
	}
	for _, f := range b.filesystems {
		_ = f.witness.Close()
	}
	b.files, b.folders, b.filesystems, b.syncs = 0, nil, nil, nil
}

type batchWriter struct {
	localFile
	batch *Batch
	// isCovered says that the file needs no fsync of its own.
	isCovered, isDone bool
}

func (w *batchWriter) Commit() error {
	CrashPoint()
	w.batch.noteFolder(w.store, path.Dir(w.name))
	if !w.isCovered {
		w.isDone = true
		w.batch.start(func() error { return w.store.writeError(w.name, cmp.Or(w.file.Sync(), w.file.Close())) })
		return nil
	}
	err := w.file.Close()
	w.isDone = err == nil
	return w.store.writeError(w.name, err)
}

func (w *batchWriter) Abort() {
	if !w.isDone {
		w.isDone = true
		_ = w.file.Close()
		_ = w.store.root.Remove(w.name)
	}
}
