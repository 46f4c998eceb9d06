package store

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// TempPrefix begins the name of a file that has not been committed.
const TempPrefix = ".icefs-tmp-"

// tempPrefixInMount is used when the folder is itself an icefs mount, which refuses names with TempPrefix.
const tempPrefixInMount = ".icefs-new-"

func (d *Disk) writeError(name string, err error) error {
	if err == nil {
		return nil
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	return &WriteError{d.describe(name, err)}
}

func (d *Disk) Create(_ context.Context, name string, options CreateOptions) (Writer, error) {
	mode := fs.FileMode(0o777)
	if options.Private {
		mode = 0o700
	}
	name = path.Clean("./" + name)
	if options.Batch != nil {
		return options.Batch.create(d, name, mode)
	}
	w := &localWriter{localFile: localFile{store: d, name: name}, replace: options.Replace}
	err := w.begin(TempPrefix, mode)
	if errors.Is(err, syscall.EPERM) {
		err = w.begin(tempPrefixInMount, mode)
	}
	if err != nil {
		return nil, d.writeError(name, err)
	}
	return w, nil
}

// createFile makes a new file, and the folders that lead to it. mode is that of a folder.
func (d *Disk) createFile(name string, mode fs.FileMode, syncDir func(string) error) (*os.File, error) {
	const tries = 6 // expire removes folders that are empty, as a new one is at first
	for try := 1; ; try++ {
		file, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode&0o666)
		if !errors.Is(err, fs.ErrNotExist) || try == tries {
			return file, err
		}
		if err := d.makeDirs(path.Dir(name), mode, syncDir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
}

// makeDirs is MkdirAll that has each new folder made durable.
func (d *Disk) makeDirs(dir string, mode fs.FileMode, syncDir func(string) error) error {
	if _, err := d.root.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == "." {
		return err
	}
	if err := d.makeDirs(path.Dir(dir), mode, syncDir); err != nil {
		return err
	}
	if err := d.root.Mkdir(dir, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(path.Dir(dir))
}

func (d *Disk) syncDir(dir string) error {
	CrashPoint()
	if d.skipsSync {
		return nil
	}
	folder, err := d.root.Open(dir)
	if err != nil {
		return err
	}
	return syncAndClose(folder)
}

func syncAndClose(folder *os.File) error {
	err := folder.Sync()
	if isUnsupported(err) {
		err = nil // some filesystems have nothing to sync
	}
	return errors.Join(err, folder.Close())
}

func (d *Disk) Remove(_ context.Context, name string) error {
	CrashPoint()
	return d.writeError(name, d.root.Remove(path.Clean("./"+name)))
}

// writebackStep is how much a writer takes before the disk is told to begin.
const writebackStep = 8 << 20

// A writeback has the disk work while a large file is written, so that little is left for the fsync at its end.
type writeback struct{ size, flushed int64 }

func (w *writeback) add(written int, flush func(off, size int64)) {
	w.size += int64(written)
	if w.size-w.flushed >= writebackStep {
		flush(w.flushed, w.size-w.flushed)
		w.flushed = w.size
	}
}

// A localFile is being written from start to end.
type localFile struct {
	store     *Disk
	file      *os.File
	name      string
	writeback writeback
}

func (w *localFile) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if !w.store.skipsSync {
		w.writeback.add(n, func(off, size int64) { startWriteback(w.file, off, size) })
	}
	return n, w.store.writeError(w.name, err)
}

// A localWriter's file gets its name once it is durable.
type localWriter struct {
	localFile
	temp    string
	replace bool
}

func (w *localWriter) begin(prefix string, mode fs.FileMode) (err error) {
	w.temp = path.Join(path.Dir(w.name), prefix+rand.Text())
	w.file, err = w.store.createFile(w.temp, mode, w.store.syncDir)
	return err
}

func (w *localWriter) Commit() error {
	defer w.Abort()
	CrashPoint()
	var err error
	if !w.store.skipsSync {
		err = w.file.Sync()
	}
	if err == nil {
		err = w.file.Close()
	}
	if err == nil && w.replace {
		err = w.store.root.Rename(w.temp, w.name)
	} else if err == nil {
		err = w.store.renameExclusive(w.temp, w.name)
	}
	if err == nil {
		err = w.store.syncDir(path.Dir(w.name))
	}
	return w.store.writeError(w.name, err)
}

func (w *localWriter) Abort() {
	_ = w.file.Close()
	_ = w.store.root.Remove(w.temp)
}

// renameExclusive moves a file, unless the new name is taken. It may leave the old name too.
func (d *Disk) renameExclusive(from, to string) (err error) {
	var folders [2]*os.File
	for i, name := range []string{from, to} {
		if folders[i], err = d.root.Open(path.Dir(name)); err != nil {
			return err
		}
		defer func() { _ = folders[i].Close() }()
	}
	err = renameNoReplace(folders[0], path.Base(from), folders[1], path.Base(to))
	if isUnsupported(err) { // NFS has only links
		err = d.root.Link(from, to)
		if isUnsupported(err) || errors.Is(err, syscall.EPERM) { // rclone's mounts and exFAT have neither
			err = d.renameOverPlaceholder(from, to)
		}
	}
	return err
}

// renameOverPlaceholder claims a name with an empty file, which a crash can leave behind.
func (d *Disk) renameOverPlaceholder(from, to string) error {
	placeholder, err := d.root.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = placeholder.Close(); err == nil {
		err = d.root.Rename(from, to)
	}
	if err != nil {
		_ = d.root.Remove(to)
	}
	return err
}

func isUnsupported(err error) bool {
	return errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)
}
