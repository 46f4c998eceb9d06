package store

import (
	"os"

	"golang.org/x/sys/unix"
)

const noAtime = unix.O_NOATIME

func renameNoReplace(fromDir *os.File, from string, toDir *os.File, to string) error {
	return unix.Renameat2(int(fromDir.Fd()), from, int(toDir.Fd()), to, unix.RENAME_NOREPLACE)
}

func startWriteback(file *os.File, off, size int64) {
	_ = unix.SyncFileRange(int(file.Fd()), off, size, unix.SYNC_FILE_RANGE_WRITE) // fsync reports any failure
}
