package store

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path"
	"strings"
	"syscall"
	"time"
)

// A Scratch is a file that is built at any offsets, and then published whole.
// For a disk it lies in the store, so that publishing is a rename. For an
// object store it lies nameless in the temporary folder, and is uploaded.
type Scratch struct {
	*os.File
	store Store
	name  string // in the store, until it is published
	// reserved is how many bytes it is sure to have room for.
	reserved int64
}

// NewScratch begins a file, in dir if the store is a disk.
func NewScratch(s Store, dir string) (*Scratch, error) {
	d := s.Capabilities().Disk
	if d == nil {
		file, err := os.CreateTemp("", TempPrefix)
		if err != nil {
			return nil, &WriteError{err}
		}
		_ = os.Remove(file.Name()) // at worst ciphertext is left behind
		return &Scratch{File: file, store: s}, nil
	}
	name := dir + "/" + TempPrefix + rand.Text()
	if err := d.makeDirs(dir, 0o777, d.syncDir); err != nil {
		return nil, d.writeError(dir, err)
	}
	file, err := d.root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, d.writeError(name, err)
	}
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_EX) // tells SweepScratch that it is in use
	return &Scratch{File: file, store: s, name: name}, nil
}

// Written starts flushing a finished range to the disk, which shortens the fsync before publishing.
func (s *Scratch) Written(off, size int64) {
	if s.mustLast() {
		startWriteback(s.File, off, size)
	}
}

func (s *Scratch) mustLast() bool { return s.name != "" && !s.store.Capabilities().Disk.skipsSync }

// Reserve takes room for size bytes, where the filesystem can promise that.
func (s *Scratch) Reserve(size int64) error {
	if size <= s.reserved {
		return nil
	}
	const maxAhead = 32 << 20
	var err error
	for _, end := range []int64{size + min(size, maxAhead), size} { // the first saves calls for a file that grows
		if err = allocate(s.File, s.reserved, end-s.reserved); err == nil || isUnsupported(err) {
			s.reserved = end
			return nil
		}
	}
	return &WriteError{err}
}

// Finish cuts the file to size bytes, and on a disk makes them durable.
func (s *Scratch) Finish(size int64) error {
	CrashPoint()
	s.reserved = size
	err := s.Truncate(size)
	if err == nil && s.mustLast() {
		err = s.Sync()
	}
	if err != nil {
		return &WriteError{err}
	}
	return nil
}

// Publish makes a finished Scratch of size bytes visible as name. It can still be read. Errors are as those of Writer.Commit, with CreateOptions.Once.
func (s *Scratch) Publish(ctx context.Context, name string, size int64, replace bool) (err error) {
	d := s.store.Capabilities().Disk
	if d == nil {
		return upload(ctx, s.store, name, replace, s, size)
	}
	CrashPoint()
	if replace {
		err = d.root.Rename(s.name, name)
	} else {
		err = d.renameExclusive(s.name, name)
	}
	if errors.Is(err, syscall.EXDEV) { // a part of the table is another filesystem
		return upload(ctx, d, name, replace, s, size)
	}
	if err == nil {
		s.unlink()
		err = d.syncDir(path.Dir(name))
	}
	return d.writeError(name, err)
}

func (s *Scratch) unlink() {
	if s.name != "" {
		_ = s.store.Capabilities().Disk.root.Remove(s.name)
		s.name = ""
	}
}

// Close discards the file, unless it was published.
func (s *Scratch) Close() error {
	s.unlink()
	return s.File.Close()
}

// SweepScratch removes the files that killed processes left in dir. Their keys are gone.
func SweepScratch(ctx context.Context, s Store, dir string) {
	d := s.Capabilities().Disk
	if d == nil {
		return
	}
	entries, _ := d.List(ctx, dir)
	for _, entry := range entries {
		const lockedWithin = time.Minute // a new file is unlocked for a moment
		if !strings.HasPrefix(entry.Name, TempPrefix) || entry.Size == 0 && time.Since(entry.ModTime) < lockedWithin {
			continue
		}
		if file, err := d.root.OpenFile(dir+"/"+entry.Name, os.O_RDWR|syscall.O_NONBLOCK, 0); err == nil {
			if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
				_ = d.root.Remove(dir + "/" + entry.Name)
			}
			_ = file.Close()
		}
	}
}
