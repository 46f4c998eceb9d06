package fusefs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
)

const (
	errNoKey = syscall.ENOKEY

	mapDirect      = fuse.CAP_DIRECT_IO_ALLOW_MMAP
	atomicTruncate = fuse.CAP_ATOMIC_O_TRUNC
	mountFlags     = syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOATIME
	mountReadOnly  = syscall.MS_RDONLY
)
