package daemon

import (
	"os"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

var descriptorName = regexp.MustCompile(`^/(?:dev|proc/self)/fd/([0-9]+)$`)

// closeInherited closes the descriptors that the parent passed on, such as a lock or the end of a pipe, but
// not those that the paths in inUse name. They are the ones without close-on-exec, which Go sets on all its own.
func closeInherited(inUse []string) {
	kept := []string{"0", "1", "2"}
	for _, path := range inUse {
		if match := descriptorName.FindStringSubmatch(path); match != nil {
			kept = append(kept, match[1])
		}
	}
	entries, _ := os.ReadDir("/proc/self/fd") // a mount without /proc still works
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || slices.Contains(kept, entry.Name()) {
			continue
		}
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}
