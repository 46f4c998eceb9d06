package hdfsstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"

	"icefs/internal/store"
)

// startSize is how much of a file the first of its small reads fetches. Most metadata fits.
const startSize = 64 << 10

// An object is one version of a file.
type object struct {
	cluster *cluster
	uri     string
	// path leads to this file even if another takes its name.
	path string
	info store.Info
	// start is nil until something within it is read.
	start atomic.Pointer[[]byte]

	store.Lifetime
}

func (f *folder) Open(ctx context.Context, name string) (store.Object, error) {
	o := &object{cluster: f.cluster, uri: f.URI(name)}
	err := f.at(ctx, name, &f.cluster.heads, func(l *link, path string) error {
		info, err := l.Stat(path)
		switch {
		case err != nil:
			return err
		case info.IsDir():
			return lasting{errors.New("it is a folder")}
		case statusOf(info).GetEcPolicy() != nil: // the library would return one stripe's bytes as the file's
			return lasting{errors.New("it is erasure-coded, which icefs cannot read: copy the table to a replicated folder, or to a disk")}
		}
		o.path, o.info = lastingPath(path, info), describe(info)
		return nil
	})
	if err != nil {
		return nil, err
	}
	o.Begin(ctx)
	return o, nil
}

// lastingPath names a file by its inode, unless it is in a snapshot. That path never changes
// its meaning, whereas the inode leads to the live file, which may have grown or be gone.
func lastingPath(path string, info fs.FileInfo) string {
	if strings.Contains(path, "/.snapshot/") {
		return path
	}
	return fmt.Sprint("/.reserved/.inodes/", statusOf(info).GetFileId())
}

func (o *object) Info() store.Info { return o.info }
func (o *object) Remote() bool     { return true }

func (o *object) ReadAt(p []byte, off int64) (int, error) {
	return o.ReadWith(o.uri, o.info.Size, p, off, func(ctx context.Context, p []byte) error {
		if off+int64(len(p)) > startSize {
			return o.request(ctx, p, off)
		}
		if o.start.Load() == nil {
			start := make([]byte, min(o.info.Size, startSize))
			if err := o.request(ctx, start, 0); err != nil {
				return err
			}
			o.start.Store(&start)
		}
		copy(p, (*o.start.Load())[off:])
		return nil
	})
}

func (o *object) request(ctx context.Context, p []byte, off int64) error {
	return o.cluster.do(ctx, request{uri: o.uri, count: &o.cluster.gets, version: o.info.Version, run: func(l *link) error { return o.fetch(l, p, off) }})
}

func (o *object) fetch(l *link, p []byte, off int64) (err error) {
	if l.version != o.info.Version {
		file, err := l.Open(o.path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && describe(file.Stat()).Version != o.info.Version {
			return lasting{store.ErrChanged}
		} else if err != nil {
			return err
		}
		l.file, l.version = file, o.info.Version
	}
	n, err := l.file.ReadAt(p, off)
	o.cluster.bytesRead.Add(int64(n))
	if err != nil {
		return errors.New(err.Error()) // with no status: the next try finds out whether the file is gone
	}
	// This ends the stream from the datanode. Left open, it would also be used for a read of an
	// earlier block, since the library takes an offset in the file for one in the block when it skips.
	_, err = l.file.Seek(0, io.SeekEnd)
	return err
}
