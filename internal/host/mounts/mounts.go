// Package mounts checks, finds and removes mountpoints.
package mounts

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"icefs/internal/base/text"
	"icefs/internal/store"
)

const fsType = "fuse.icefs"

// An entry is a line of the mount table.
type entry struct{ mountpoint, device, fsType, source, options string }

var octalEscape = regexp.MustCompile(`\\[0-7]{3}`)

// find returns the topmost mount at a path. It does not touch the mount, which may be dead.
func find(mountpoint string) entry { return findIn(mountTable(), mountpoint) }

func mountTable() string {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	return string(table)
}

func findIn(table, mountpoint string) (found entry) {
	for _, mount := range parse(table) {
		if mount.mountpoint == mountpoint {
			found = mount
		}
	}
	return found
}

func parse(table string) (entries []entry) {
	for line := range strings.Lines(table) {
		before, after, _ := strings.Cut(line, " - ")
		if fields, more := strings.Split(before, " "), strings.Split(after, " "); len(fields) > 5 && len(more) > 1 {
			entries = append(entries, entry{unescape(fields[4]), fields[2], more[0], unescape(more[1]), fields[5]})
		}
	}
	return entries
}

// A Mount is one of icefs's, and what it says that it shows.
type Mount struct{ Mountpoint, Source string }

// List returns the icefs mounts that this process can see.
func List() (found []Mount) {
	for _, mount := range parse(mountTable()) {
		if mount.fsType == fsType {
			found = append(found, Mount{mount.mountpoint, mount.source})
		}
	}
	return found
}

func unescape(field string) string {
	return octalEscape.ReplaceAllStringFunc(field, func(escape string) string {
		code, _ := strconv.ParseUint(escape[1:], 8, 8)
		return string([]byte{byte(code)})
	})
}

// Resolve returns a mountpoint as the mount table spells it. It follows links
// one at a time, so that it never touches an icefs mount, which may be dead.
func Resolve(mountpoint string) string {
	const maxLinks = 40 // as in the kernel
	for range maxLinks {
		if abs, err := filepath.Abs(mountpoint); err == nil {
			mountpoint = filepath.Join(store.ResolvePath(filepath.Dir(abs)), filepath.Base(abs))
		}
		if find(mountpoint).fsType == fsType {
			break
		}
		target, err := os.Readlink(mountpoint)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(mountpoint), target)
		}
		mountpoint = target
	}
	return mountpoint
}

// IsWritable reports whether an icefs mount with --rw is at a resolved path.
func IsWritable(mountpoint string) bool {
	mount := find(mountpoint)
	return mount.fsType == fsType && strings.HasPrefix(mount.options, "rw")
}

var descriptorName = regexp.MustCompile(`^/dev/fd/[0-9]+$`)

// Prepare returns the resolved folder at which to mount, or says why icefs cannot. It
// returns "" for /dev/fd/N, since only the parent that mounted that descriptor knows where.
func Prepare(mountpoint string) (folder string, err error) {
	if runtime.GOOS != "linux" {
		return "", errors.New("icefs mounts only on Linux: use `icefs cat`, `ls`, `verify` or `export` here")
	}
	if !descriptorName.MatchString(mountpoint) {
		folder = Resolve(mountpoint)
		return folder, checkFolder(folder)
	}
	if info, err := os.Stat(mountpoint); err != nil || info.Mode()&fs.ModeCharDevice == 0 {
		return "", fmt.Errorf("%s is not an open descriptor of /dev/fuse: have the parent process open and mount one, or name a folder", mountpoint)
	}
	return "", nil
}

func checkFolder(mountpoint string) error {
	remedy := text.Shell("icefs", "unmount", mountpoint)
	info, err := os.Stat(mountpoint)
	switch {
	case isStale(mountpoint):
		return fmt.Errorf("%s is a stale mount whose daemon has ended: run `%s` first", mountpoint, remedy)
	case find(mountpoint).fsType == fsType:
		return fmt.Errorf("a table is already mounted at %s: run `%s` first", mountpoint, remedy)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the mountpoint %s does not exist: run `%s` first", mountpoint, text.Shell("mkdir", "-p", mountpoint))
	case err != nil:
		return fmt.Errorf("the mountpoint: %w", err)
	case !info.IsDir():
		return fmt.Errorf("the mountpoint %s is not a folder: name an empty one", mountpoint)
	}
	return nil
}

// isStale reports whether a mount has lost its daemon. stat cannot tell, while
// the kernel still answers it from its cache.
func isStale(mountpoint string) bool {
	return IsDisconnected(syscall.Statfs(mountpoint, new(syscall.Statfs_t)))
}

// IsDisconnected recognises the error of a call on a mount that has lost its daemon.
func IsDisconnected(err error) bool {
	return errors.Is(err, syscall.ENOTCONN) || errors.Is(err, syscall.ECONNABORTED)
}

// Explain adds the remedy to a failure to mount.
func Explain(mountpoint string, err error) error {
	hint := "check that you own the mountpoint, and may use /dev/fuse"
	if _, statErr := os.Stat("/dev/fuse"); statErr != nil {
		hint = "FUSE is missing: run `sudo modprobe fuse`, or give the container `--device /dev/fuse --cap-add SYS_ADMIN`"
	} else if _, lookErr := fusermount(); lookErr != nil {
		hint = lookErr.Error()
	}
	return fmt.Errorf("cannot mount at %s: %s; %s. `icefs cat` reads a table without FUSE", mountpoint, strings.TrimSpace(err.Error()), hint)
}

func fusermount() (string, error) {
	for _, name := range []string{"fusermount3", "fusermount", "/bin/fusermount3"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("fusermount3 is missing: install the fuse3 package")
}

// NotMounted says that no icefs mount is at a path.
func NotMounted(mountpoint string) error {
	return fmt.Errorf("%s is not an icefs mount: `icefs status` lists those", mountpoint)
}

// Unmount removes an icefs mount, whether or not its daemon lives. A lazy
// unmount also detaches one that is in use.
func Unmount(mountpoint string, lazy bool) error {
	if find(mountpoint).fsType != fsType {
		return NotMounted(mountpoint)
	}
	err := unmount(mountpoint, lazy)
	if errors.Is(err, syscall.EBUSY) && isStale(mountpoint) { // only now, since a daemon that hangs would not answer
		err = unmount(mountpoint, true)
	}
	if errors.Is(err, syscall.EBUSY) {
		return fmt.Errorf("%s is in use: close its files and leave its folders (`%s` shows who has them), or add --lazy", mountpoint, text.Shell("fuser", "-vm", mountpoint))
	} else if err != nil {
		return fmt.Errorf("cannot unmount %s: %w", mountpoint, err)
	}
	return nil
}

func unmount(mountpoint string, lazy bool) error {
	const detach = 2 // MNT_DETACH
	flags, option := 0, "-u"
	if lazy {
		flags, option = detach, "-uz"
	}
	if err := syscall.Unmount(mountpoint, flags); !errors.Is(err, syscall.EPERM) {
		return err
	}
	return runFusermount(option, mountpoint)
}

func runFusermount(option, mountpoint string) error {
	program, err := fusermount()
	if err != nil {
		return err
	}
	said, err := exec.Command(program, option, "--", mountpoint).CombinedOutput()
	switch said = bytes.TrimSpace(said); {
	case err == nil:
		return nil
	case bytes.HasSuffix(said, []byte("busy")):
		return syscall.EBUSY
	}
	return fmt.Errorf("%s (%w)", said, err)
}

// SetReadAhead sets how far the kernel reads ahead in a mount. Only root may, so others keep the default.
func SetReadAhead(mountpoint string, size int) {
	if mount := find(mountpoint); mount.fsType == fsType {
		_ = os.WriteFile("/sys/class/bdi/"+mount.device+"/read_ahead_kb", []byte(strconv.Itoa(size>>10)), 0)
	}
}

var optionSyntax = regexp.MustCompile(`[,\\"[:cntrl:]]`)

// SourceName returns a table's name as the mount table shows it. A comma would begin a mount option.
func SourceName(location string) string { return optionSyntax.ReplaceAllString(location, "_") }
