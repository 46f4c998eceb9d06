//go:build !linux

package fusefs

import "syscall"

// Only Linux mounts. These let the commands that need no mount compile elsewhere.
const (
	errNoKey = syscall.EACCES

	mapDirect      = 0
	atomicTruncate = 0
	mountFlags     = 0
	mountReadOnly  = 0
)
