package mounts

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Remount changes what the kernel allows in an icefs mount. The daemon carries on as it is.
func Remount(mountpoint string, writable, executable bool) error {
	flags := uintptr(unix.MS_REMOUNT | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOATIME)
	if !writable {
		flags |= unix.MS_RDONLY
	}
	if !executable {
		flags |= unix.MS_NOEXEC
	}
	if find(mountpoint).fsType != fsType {
		return NotMounted(mountpoint)
	}
	if err := unix.Mount("", mountpoint, "", flags, ""); err != nil {
		return fmt.Errorf("cannot remount %s: %w: that takes root, and no file open for writing", mountpoint, err)
	}
	return nil
}
