package vfs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"path"
	"sync"
	"sync/atomic"
)

// ErrSizeChanged ends a Stream that was made again, and no longer has the size that its reader was told.
var ErrSizeChanged = errors.New("its content has changed since its size was given: open it again")

// An openFile is a file of an FS.
type openFile struct {
	*io.SectionReader
	files  FS
	name   string
	handle Handle
	open   context.Context
	close  context.CancelFunc
	// release closes the handle, when either the file or the volume is closed.
	release func()
	closed  atomic.Bool
	// measured is a Stream's size, once someone has asked for it.
	measured atomic.Pointer[int64]
}

func (f FS) newFile(name string, handle Handle) *openFile {
	file := &openFile{files: f, name: name, handle: handle, release: sync.OnceFunc(handle.Close)}
	lifetime := context.Background()
	if closable, ok := f.volume.(Closable); ok {
		lifetime = closable.Lifetime()
	}
	file.open, file.close = context.WithCancel(lifetime)
	context.AfterFunc(file.open, file.release)
	size := handle.Node().Size
	if handle.Node().Type == Stream {
		size = math.MaxInt64
	}
	file.SectionReader = io.NewSectionReader(readerAt(file.readAt), 0, size)
	return file
}

type readerAt func(p []byte, off int64) (int, error)

func (r readerAt) ReadAt(p []byte, off int64) (int, error) { return r(p, off) }

func (f *openFile) readAt(p []byte, off int64) (n int, err error) {
	if f.open.Err() != nil {
		err = fs.ErrClosed
	}
	for n < len(p) && err == nil { // a Stream gives what it has, and its failure with the next call
		var got int
		got, err = f.handle.ReadAt(f.open, p[n:], off+int64(n))
		n += got
	}
	if f.contradictsSize(off, off+int64(n), err) {
		return 0, f.files.pathError("read", f.name, ErrSizeChanged)
	}
	return n, f.files.pathError("read", f.name, err)
}

// contradictsSize reports whether a read shows that a Stream ends before or after the size that was given.
func (f *openFile) contradictsSize(start, end int64, err error) bool {
	size := f.measured.Load()
	switch {
	case size == nil:
		return false
	case end < *size:
		return err == io.EOF
	case end == *size && err == nil: // a reader that knows the size asks no further
		more, _ := f.handle.ReadAt(f.open, make([]byte, 1), end)
		return more > 0
	}
	return end > max(start, *size)
}

// size makes all of a Stream, since tar and HTTP servers read no further than the size.
func (f *openFile) size() (int64, error) {
	if node := f.handle.Node(); node.Type != Stream {
		return node.Size, nil
	}
	if size := f.measured.Load(); size != nil {
		return *size, nil
	}
	size, err := io.Copy(io.Discard, io.NewSectionReader(f, 0, math.MaxInt64))
	if err == nil {
		f.measured.Store(&size)
	}
	return size, err
}

func (f *openFile) Seek(offset int64, whence int) (int64, error) {
	if whence != io.SeekEnd {
		return f.SectionReader.Seek(offset, whence)
	}
	size, err := f.size()
	if err != nil {
		return 0, err
	}
	return f.SectionReader.Seek(size+offset, io.SeekStart)
}

func (f *openFile) Stat() (fs.FileInfo, error) {
	size, err := f.size()
	if err != nil {
		return nil, err
	}
	node := f.handle.Node()
	node.Name = path.Base(f.name)
	node.Size = size
	return fileInfo{node}, nil
}

func (f *openFile) Close() error {
	if f.closed.Swap(true) {
		return f.files.pathError("close", f.name, fs.ErrClosed)
	}
	f.close()
	f.release()
	return nil
}
