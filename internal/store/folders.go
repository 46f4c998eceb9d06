package store

import (
	"context"
	"errors"
	"io"
	"path"
	"syscall"
)

// These operations are atomic on a disk. An object store has no folders and no renames.

// MakeDir creates a folder, which in an object store is an empty marker.
func MakeDir(ctx context.Context, s Store, name string) error {
	if d := s.Capabilities().Disk; d != nil {
		return d.writeError(name, d.makeDirs(name, 0o777, d.syncDir))
	}
	if maker, hasFolders := s.(interface {
		MakeDir(ctx context.Context, name string) error
	}); hasFolders {
		return maker.MakeDir(ctx, name)
	}
	return WriteFile(ctx, s, name+"/", CreateOptions{Replace: true}, nil)
}

// Delete durably removes a file or an empty folder.
func Delete(ctx context.Context, s Store, name string, isDir bool) error {
	d := s.Capabilities().Disk
	if d == nil {
		if isDir {
			name += "/"
		}
		return s.Remove(ctx, name)
	}
	if err := d.Remove(ctx, name); err != nil {
		return err
	}
	return d.writeError(name, d.syncDir(path.Dir(name)))
}

// RemoveVersion deletes a file, unless it has been replaced by another version than the one named.
func RemoveVersion(ctx context.Context, s Store, name, version string) error {
	remover, ok := s.(interface {
		RemoveVersion(ctx context.Context, name, version string) error
	})
	if !ok {
		return errors.ErrUnsupported
	}
	return remover.RemoveVersion(ctx, name, version)
}

// Rename moves a file or a folder on a disk, replacing a file or an empty folder.
func Rename(s Store, from, to string, isDir bool) error {
	d := s.Capabilities().Disk
	if d == nil {
		return errors.ErrUnsupported
	}
	if isDir {
		_ = d.root.Remove(to) // Go's Rename replaces no folder; it reports what is still in the way
	}
	CrashPoint()
	err := d.root.Rename(from, to)
	if err == nil {
		err = errors.Join(d.syncDir(path.Dir(to)), d.syncDir(path.Dir(from)))
	}
	return d.writeError(to, err)
}

func upload(ctx context.Context, s Store, name string, replace bool, src io.ReaderAt, size int64) error {
	_, err := Write(ctx, s, name, CreateOptions{Replace: replace, Once: true}, func(dst io.Writer) error {
		n, err := io.CopyBuffer(dst, io.NewSectionReader(src, 0, size), make([]byte, min(size+1, 8<<20)))
		if err == nil && n < size {
			err = io.ErrUnexpectedEOF
		}
		return err
	})
	return err
}

// FreeSpace returns the bytes that a store has room for.
func FreeSpace(s Store) int64 {
	if d := s.Capabilities().Disk; d != nil {
		var stat syscall.Statfs_t
		if syscall.Statfs(d.dir, &stat) == nil {
			return int64(stat.Bavail) * int64(stat.Bsize)
		}
	}
	return 1 << 50
}
