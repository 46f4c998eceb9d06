package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// local is a folder on a disk. It holds the folder open, so it keeps working
// after the process changes its directory.
type local struct {
	root *os.Root
	dir  string
	// fence is a folder inside dir that must never be entered: the daemon's own mountpoint.
	fence string
}

// OpenLocal opens an existing folder.
func OpenLocal(dir string) (Store, error) { return openLocal(dir, "") }

func openLocal(dir, mountpoint string) (*local, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	l := &local{dir: dir}
	if mountpoint != "" {
		resolved := ResolvePath(dir)
		if _, inside := Within(mountpoint, resolved); inside {
			return nil, fmt.Errorf("%s is inside the mountpoint %s: mount somewhere else", dir, mountpoint)
		}
		l.fence, _ = Within(resolved, mountpoint)
	}
	if l.root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *local) URI(name string) string { return filepath.Join(l.dir, name) }
func (l *local) Remote() bool           { return false }
func (l *local) Close() error           { return l.root.Close() }

func (l *local) Stat(_ context.Context, name string) (Info, error) {
	if err := l.checkFence(name); err != nil {
		return Info{}, err
	}
	info, err := l.root.Lstat(path.Clean("./" + name))
	if err != nil {
		return Info{}, l.describe(name, err)
	}
	return l.follow(name, info), nil
}

// follow describes a symlink by its target. One that dangles or leads out of
// the root stays visible, as an empty file that cannot be opened.
func (l *local) follow(name string, info fs.FileInfo) Info {
	if info.Mode()&fs.ModeSymlink == 0 {
		return infoOf(info)
	}
	result := Info{Name: info.Name(), ModTime: info.ModTime()}
	if l.fence == "" {
		if target, err := l.root.Stat(name); err == nil {
			result = infoOf(target)
		}
	}
	result.IsLink = true
	return result
}

func (l *local) List(_ context.Context, dir string) ([]Info, error) {
	folder, err := l.open(dir, syscall.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	var infos []Info
	for {
		batch, err := folder.Readdir(1024)
		for _, info := range batch {
			infos = append(infos, l.follow(path.Join(dir, info.Name()), info))
		}
		if len(batch) == 0 || err != nil {
			slices.SortFunc(infos, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
			return infos, l.describe(dir, ignoreEOF(err))
		}
	}
}

func (l *local) Open(_ context.Context, name string) (Object, error) {
	// O_NONBLOCK, because opening a FIFO that was put in a file's place would hang.
	file, err := l.open(name, syscall.O_NONBLOCK)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("not a regular file")
	}
	if err != nil {
		_ = file.Close()
		return nil, l.describe(name, err)
	}
	return &localObject{file, infoOf(info)}, nil
}

func (l *local) open(name string, flags int) (*os.File, error) {
	if err := l.checkFence(name); err != nil {
		return nil, err
	}
	clean := path.Clean("./" + name)
	file, err := l.root.OpenFile(clean, os.O_RDONLY|flags|noAtime, 0)
	if errors.Is(err, syscall.EPERM) { // only a file's owner may keep its atime
		file, err = l.root.OpenFile(clean, os.O_RDONLY|flags, 0)
	}
	return file, l.describe(name, err)
}

// checkFence keeps the daemon out of its own mount, where it would wait for
// itself. A symlink could lead there unseen, so a fenced root follows none.
func (l *local) checkFence(name string) error {
	if l.fence == "" {
		return nil
	}
	walked := ""
	for element := range strings.SplitSeq(path.Clean("./"+name), "/") {
		if walked = path.Join(walked, element); walked == l.fence {
			return fmt.Errorf("%s is inside icefs's own mountpoint: mount somewhere else", l.URI(name))
		}
		info, err := l.root.Lstat(walked)
		if err != nil {
			return l.describe(name, err)
		}
		if info.Mode()&fs.ModeSymlink != 0 {
			return fmt.Errorf("%s is a symlink, which is not followed here: add --map with its target", l.URI(walked))
		}
	}
	return nil
}

// describe names the whole path, where os.Root names only a part of it.
func (l *local) describe(name string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG) {
		err = syscall.ENOENT
	}
	return fmt.Errorf("%s: %w", l.URI(name), err)
}

func infoOf(info fs.FileInfo) Info {
	result := Info{Name: info.Name(), ModTime: info.ModTime(), IsDir: info.IsDir()}
	if result.IsDir {
		return result
	}
	result.Size = info.Size()
	version := strconv.AppendInt(make([]byte, 0, 48), info.ModTime().UnixNano(), 36)
	version = strconv.AppendInt(append(version, '-'), info.Size(), 36)
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		version = strconv.AppendUint(append(version, '-'), stat.Ino, 36)
	}
	result.Version = string(version)
	return result
}

type localObject struct {
	*os.File
	info Info
}

func (o *localObject) Info() Info   { return o.info }
func (o *localObject) Remote() bool { return false }
