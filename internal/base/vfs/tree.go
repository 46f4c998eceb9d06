package vfs

import (
	"context"
	"io"

	"icefs/internal/base/fault"
)

// A Tree says what is at each path. It is safe for concurrent use, and each
// call stops waiting when its context ends.
type Tree interface {
	// Stat describes a path, without following a link.
	Stat(ctx context.Context, path string) (Node, error)
	List(ctx context.Context, path string) ([]Node, error)
	Open(ctx context.Context, path string) (Handle, error)
}

// A Volume is a Tree with the rest of what a mounted filesystem has.
type Volume interface {
	Tree
	// Attach is called just before the volume is mounted. From then on it must
	// not read beneath the mountpoint, where it would wait for itself. The
	// mountpoint is "" if another process has made the mount.
	Attach(mountpoint string) (Traits, error)
	// Detach is called once the kernel has closed every file.
	Detach()
	Usage() Usage
	// XattrNames lists a file's extended attributes, without reading anything.
	XattrNames(path string) []string
	// Xattr returns the value of one of those.
	Xattr(ctx context.Context, path, name string) (string, error)
}

// A Gate is a Volume with folders that can be looked at, but not opened.
type Gate interface {
	// Enter returns why a folder cannot be opened. It lists nothing.
	Enter(ctx context.Context, path string) error
}

// A Closable is a Volume that can be closed while files of its FS are open.
type Closable interface {
	// Lifetime ends when the volume is closed.
	Lifetime() context.Context
}

// Traits say how a Volume is best served.
type Traits struct {
	// Source names the volume in the system's list of mounts.
	Source string
	// Slow says that reads cross a network.
	Slow bool
	// Writer is nil if the volume is read-only.
	Writer Writer
	// Meter is told what programs got from the mount.
	Meter Meter
}

// A Meter counts the bytes that were served and the calls that failed.
type Meter interface {
	Served(bytes int)
	Failed(fault.Status)
}

// Usage is what df shows.
type Usage struct{ Files, Bytes, FreeBytes int64 }

// Copy writes all of an open file to dst.
func Copy(ctx context.Context, dst io.Writer, handle Handle) error {
	buffer := make([]byte, 256<<10)
	for off := int64(0); ctx.Err() == nil; {
		n, readErr := handle.ReadAt(ctx, buffer, off)
		if _, err := dst.Write(buffer[:n]); err != nil {
			return err
		}
		off += int64(n)
		if readErr == io.EOF {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
	return ctx.Err()
}
