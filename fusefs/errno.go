package fusefs

import (
	"context"
	"errors"
	"io/fs"
	"syscall"

	"icefs/internal/base/fault"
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
	f.meter.Failed(status)
	f.Log.Warn(operation+" failed", "path", path, "status", status, "error", err)
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EROFS} {
		if errors.Is(err, errno) { // what keeps the store from taking a write is the writer's business too
			return errno
		}
	}
	if errors.Is(err, fault.ErrWrite) && errors.Is(err, fs.ErrPermission) {
		return syscall.EACCES
	}
	if status == fault.NoKey {
		return errNoKey
	}
	return syscall.EIO
}

// openErrno is errno for a file that is open, and so cannot be absent.
func (f *filesystem) openErrno(operation, path string, err error) syscall.Errno {
	if fault.Of(err) == fault.Missing {
		err = fault.Mark(fault.Unreadable, err)
	}
	return f.errno(operation, path, err)
}
