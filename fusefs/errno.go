package fusefs

import (
	"context"
	"errors"
	"syscall"

	"icefs/internal/fault"
)

// errno translates a failure, and logs what the errno cannot say.
func (f *filesystem) errno(operation, path string, err error) syscall.Errno {
	// Only a bare errno is meant for the caller. A wrapped one comes from the store.
	if errno, ok := err.(syscall.Errno); ok {
		return errno
	}
	status := fault.Of(err)
	switch {
	case errors.Is(err, context.Canceled):
		return syscall.EINTR
	case status == fault.Missing:
		return syscall.ENOENT
	}
	f.Log.Warn(operation+" failed", "path", path, "status", status, "error", err)
	if status == fault.NoKey {
		return errNoKey
	}
	return syscall.EIO
}

// readErrno is errno for a file that is open, and so cannot be absent.
func (f *filesystem) readErrno(path string, err error) syscall.Errno {
	if fault.Of(err) == fault.Missing {
		err = fault.Mark(fault.Unreadable, err)
	}
	return f.errno("read", path, err)
}
