package store

import (
	"os"

	"golang.org/x/sys/unix"
)

const noAtime = unix.O_NOATIME

func renameNoReplace(folder *os.File, from, to string) error {
	return unix.Renameat2(int(folder.Fd()), from, int(folder.Fd()), to, unix.RENAME_NOREPLACE)
}
