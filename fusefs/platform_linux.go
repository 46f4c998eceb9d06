package fusefs

import "syscall"

const (
	errNoKey = syscall.ENOKEY

	mountFlags    = syscall.MS_NOSUID | syscall.MS_NODEV
	mountReadOnly = syscall.MS_RDONLY
)
