package store

import (
	"os"

	"golang.org/x/sys/unix"
)

const noAtime = unix.O_NOATIME

func recordsAtimes(file *os.File) bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &stat) != nil || stat.Flags&(unix.ST_RDONLY|unix.ST_NOATIME) == 0
}

func renameNoReplace(fromDir *os.File, from string, toDir *os.File, to string) error {
	return unix.Renameat2(int(fromDir.Fd()), from, int(toDir.Fd()), to, unix.RENAME_NOREPLACE)
}

func startWriteback(file *os.File, off, size int64) {
	_ = unix.SyncFileRange(int(file.Fd()), off, size, unix.SYNC_FILE_RANGE_WRITE) // fsync reports any failure
}

func allocate(file *os.File, off, size int64) error {
	// A call that fails would first take all the room that there is.
	var stat unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &stat) == nil && stat.Blocks > 0 && uint64(size) > stat.Bfree*uint64(stat.Bsize) {
		return unix.ENOSPC
	}
	return unix.Fallocate(int(file.Fd()), 0, off, size)
}
