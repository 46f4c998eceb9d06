package store

import (
	"context"
	"errors"
	"io"
	"path"
	"syscall"
)

// These operations are atomic on a disk. An object store has no folders and no
// renames, so there they are made of creations and removals.

// MakeDir creates a folder, which in an object store is an empty marker.
func MakeDir(ctx context.Context, s Store, name string) error {
	if l, ok := s.(*local); ok {
		return l.writeError(name, l.makeDirs(name, 0o777))
	}
	return WriteFile(ctx, s, name+"/", CreateOptions{Replace: true}, nil)
}

// Delete durably removes a file or an empty folder.
func Delete(ctx context.Context, s Store, name string, isDir bool) error {
	l, ok := s.(*local)
	if !ok {
		if isDir {
			name += "/"
		}
		return s.Remove(ctx, name)
	}
	if err := l.Remove(ctx, name); err != nil {
		return err
	}
	return l.writeError(name, l.syncDir(path.Dir(name)))
}

// Move renames a file or a folder, replacing a file or an empty folder. In an
// object store each file is whole under its new name before it loses the old.
func Move(ctx context.Context, s Store, from, to string, isDir bool) error {
	if l, ok := s.(*local); ok {
		if isDir {
			_ = l.root.Remove(to) // Go's Rename replaces no folder; it reports what is still in the way
		}
		CrashPoint()
		err := l.root.Rename(from, to)
		if err == nil {
			err = errors.Join(l.syncDir(path.Dir(to)), l.syncDir(path.Dir(from)))
		}
		return l.writeError(to, err)
	}
	if err := moveContent(ctx, s, from, to, isDir); err != nil {
		return err
	}
	return Delete(ctx, s, from, isDir)
}

func moveContent(ctx context.Context, s Store, from, to string, isDir bool) error {
	if !isDir {
		object, err := s.Open(ctx, from)
		if err != nil {
			return err
		}
		defer func() { _ = object.Close() }()
		return upload(ctx, s, to, true, object, object.Info().Size)
	}
	entries, err := s.List(ctx, from)
	if err == nil {
		err = MakeDir(ctx, s, to)
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		err = Move(ctx, s, from+"/"+entries[i].Name, to+"/"+entries[i].Name, entries[i].IsDir)
	}
	return err
}

func upload(ctx context.Context, s Store, name string, replace bool, src io.ReaderAt, size int64) error {
	_, err := Write(ctx, s, name, CreateOptions{Replace: replace}, func(dst io.Writer) error {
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
	if l, ok := s.(*local); ok {
		var stat syscall.Statfs_t
		if syscall.Statfs(l.dir, &stat) == nil {
			return int64(stat.Bavail) * int64(stat.Bsize)
		}
	}
	return 1 << 50
}
