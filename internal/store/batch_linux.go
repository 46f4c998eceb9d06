package store

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

func deviceOf(file *os.File) (device uint64, isKnown bool) {
	var stat unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &stat)
	return uint64(stat.Dev), err == nil
}

// syncfsReportsFailures is true from Linux 5.8 on.
var syncfsReportsFailures = sync.OnceValue(func() bool {
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	}
	return slices.Compare([]int{major, minor}, []int{5, 8}) >= 0
})

// witnessFor returns another descriptor of a file, or nil unless syncFilesystem is as good there as an fsync of each file.
// On FUSE, network and overlay filesystems it may do nothing, or hide a failure.
func witnessFor(file *os.File) *os.File {
	trusted := []uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC}
	var stat unix.Statfs_t
	if !syncfsReportsFailures() || unix.Fstatfs(int(file.Fd()), &stat) != nil || !slices.Contains(trusted, uint32(stat.Type)) {
		return nil
	}
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), file.Name())
}

// syncFilesystem ends with an fsync, since ext4 without a journal writes some blocks after it has flushed the disk's cache.
func syncFilesystem(witness *os.File) error {
	return cmp.Or(unix.Syncfs(int(witness.Fd())), witness.Sync())
}
