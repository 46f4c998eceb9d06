package fusefs

import "syscall"

const (
	errNoKey = syscall.ENOKEY

	mountFlags    = syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOATIME
	mountReadOnly = syscall.MS_RDONLY
)
