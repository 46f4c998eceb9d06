package store

import (
	"context"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ListNames is List for a caller that needs only each entry's Name and IsDir. On a disk, that saves a system call for each.
func ListNames(ctx context.Context, s Store, dir string) ([]Info, error) {
	d, isDisk := s.(*Disk)
	if !isDisk {
		return s.List(ctx, dir)
	}
	folder, err := d.open(dir, syscall.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	// A folder that was opened in an os.Root would look at every entry.
	descriptor, err := unix.FcntlInt(folder.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, d.describe(dir, err)
	}
	unrooted := os.NewFile(uintptr(descriptor), d.URI(dir))
	defer func() { _ = unrooted.Close() }()
	entries, err := unrooted.ReadDir(-1)
	infos := make([]Info, len(entries))
	for i, entry := range entries {
		infos[i] = Info{Name: entry.Name(), IsDir: entry.IsDir()}
		if entry.Type()&fs.ModeSymlink != 0 {
			target, _ := d.Stat(ctx, path.Join(dir, entry.Name())) // as in List, one that leads nowhere is a file
			infos[i].IsDir = target.IsDir
		}
	}
	slices.SortFunc(infos, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
	return infos, d.describe(dir, err)
}
