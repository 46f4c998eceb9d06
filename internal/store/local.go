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

// A Disk is a local folder. It holds the folder open, so it keeps working
// after the process changes its directory.
type Disk struct {
	root *os.Root
	// resolved is dir without symlinks.
	dir, resolved string
	// dialer knows the folders that this process serves, and so must never enter.
	dialer *Dialer
	// skipsSync is set by Unsynced.
	skipsSync bool
}

// OpenLocal opens an existing folder.
func OpenLocal(dir string) (Store, error) { return openDisk(dir, &Dialer{}) }

func openDisk(dir string, dialer *Dialer) (Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	d := &Disk{dir: dir, resolved: ResolvePath(dir), dialer: dialer}
	if err := d.checkOutside(dialer.avoided()); err != nil {
		return nil, err
	}
	if d.root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Disk) checkOutside(mountpoints []string) error {
	for _, mountpoint := range mountpoints {
		if _, inside := Within(mountpoint, d.resolved); inside {
			return fmt.Errorf("%s is inside the mountpoint %s: mount somewhere else", d.dir, mountpoint)
		}
	}
	return nil
}

// innerMounts returns the mountpoints inside the folder, relative to it.
func (d *Disk) innerMounts() (names []string) {
	for _, mountpoint := range d.dialer.avoided() {
		if name, _ := Within(d.resolved, mountpoint); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (d *Disk) URI(name string) string     { return filepath.Join(d.dir, name) }
func (d *Disk) Capabilities() Capabilities { return Capabilities{Disk: d} }
func (d *Disk) Close() error               { return d.root.Close() }

func (d *Disk) Stat(_ context.Context, name string) (Info, error) {
	if err := d.checkPath(name); err != nil {
		return Info{}, err
	}
	info, err := d.root.Lstat(path.Clean("./" + name))
	if err != nil {
		return Info{}, d.describeRead(name, err)
	}
	return d.follow(name, info), nil
}

// follow describes a symlink by its target. One that dangles or leads out of
// the root stays visible, as an empty file that cannot be opened.
func (d *Disk) follow(name string, info fs.FileInfo) Info {
	if info.Mode()&fs.ModeSymlink == 0 {
		return infoOf(info)
	}
	result := Info{Name: info.Name(), ModTime: info.ModTime()}
	if d.innerMounts() == nil {
		if target, err := d.root.Stat(name); err == nil {
			result = infoOf(target)
		}
	}
	result.IsLink = true
	return result
}

func (d *Disk) List(_ context.Context, dir string) ([]Info, error) {
	folder, err := d.open(dir, syscall.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	var infos []Info
	for {
		batch, err := folder.Readdir(1024)
		for _, info := range batch {
			infos = append(infos, d.follow(path.Join(dir, info.Name()), info))
		}
		if len(batch) == 0 || err != nil {
			slices.SortFunc(infos, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
			return infos, d.describe(dir, ignoreEOF(err))
		}
	}
}

func (d *Disk) Open(ctx context.Context, name string) (Object, error) {
	// O_NONBLOCK, because opening a FIFO that was put in a file's place would hang.
	file, err := d.open(name, syscall.O_NONBLOCK)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("not a regular file")
	}
	if err != nil {
		_ = file.Close()
		return nil, d.describe(name, err)
	}
	return &localObject{file, infoOf(info), ctx}, nil
}

func (d *Disk) open(name string, flags int) (*os.File, error) {
	if err := d.checkPath(name); err != nil {
		return nil, err
	}
	clean := path.Clean("./" + name)
	file, err := d.root.OpenFile(clean, os.O_RDONLY|flags|noAtime, 0)
	if errors.Is(err, syscall.EPERM) { // only a file's owner may keep its atime
		file, err = d.root.OpenFile(clean, os.O_RDONLY|flags, 0)
		if err == nil && recordsAtimes(file) {
			d.dialer.warnOfAtimes(d.dir)
		}
	}
	return file, d.describeRead(name, err)
}

// checkPath keeps the daemon out of its own mount, where it would wait for
// itself. A symlink could lead there unseen, so a folder that holds a mountpoint follows none.
func (d *Disk) checkPath(name string) error {
	mounts := d.innerMounts()
	if mounts == nil {
		return nil
	}
	walked := ""
	for element := range strings.SplitSeq(path.Clean("./"+name), "/") {
		walked = path.Join(walked, element)
		if slices.Contains(mounts, walked) {
			return fmt.Errorf("%s is inside icefs's own mountpoint: mount somewhere else", d.URI(name))
		}
		info, err := d.root.Lstat(walked)
		if err != nil {
			return d.describe(name, err)
		}
		if info.Mode()&fs.ModeSymlink != 0 {
			return fmt.Errorf("%s is a symlink, which is not followed here: add --map with its target", d.URI(walked))
		}
	}
	return nil
}

// describe names the whole path, where os.Root names only a part of it.
func (d *Disk) describe(name string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG) {
		err = syscall.ENOENT
	}
	return fmt.Errorf("%s: %w", d.URI(name), err)
}

// describeRead is describe for a failure to find a name. What lies behind a
// symlink that leads nowhere is not missing: its disk may not be mounted.
func (d *Disk) describeRead(name string, err error) error {
	if err == nil || d.innerMounts() != nil { // then checkPath has refused every symlink
		return d.describe(name, err)
	}
	for at := path.Clean("./" + name); at != "." && at != ".."; at = path.Dir(at) {
		info, statErr := d.root.Lstat(at)
		if statErr != nil {
			continue
		}
		if info.Mode()&fs.ModeSymlink != 0 && d.follow(at, info).leadsNowhere() {
			return fmt.Errorf("%s: %s is a symlink that dangles or leads out of %s: restore its target, or name that with --map", d.URI(name), at, d.dir)
		}
		break
	}
	return d.describe(name, err)
}

func (i Info) leadsNowhere() bool { return i.IsLink && !i.IsDir && i.Version == "" }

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
	file *os.File
	info Info
	ctx  context.Context
}

func (o *localObject) Info() Info   { return o.info }
func (o *localObject) Remote() bool { return false }
func (o *localObject) Detach()      { o.ctx = context.Background() }
func (o *localObject) Close() error { return o.file.Close() }

func (o *localObject) ReadAt(p []byte, off int64) (int, error) {
	if err := o.ctx.Err(); err != nil {
		return 0, err
	}
	return o.file.ReadAt(p, off)
}
