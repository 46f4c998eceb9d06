package memory

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// Shed gives back what starting the program has touched: the libraries'
// garbage, and the pages of code for SDKs that a daemon will never run again.
// The kernel maps a page anew if it is wanted after all.
func Shed() {
	debug.FreeOSMemory()
	program, _ := os.Readlink("/proc/self/exe")
	mappings, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	for line := range strings.Lines(string(mappings)) {
		fields := strings.Fields(line)
		switch {
		case len(fields) >= 5 && strings.Contains(fields[0], "-"):
			if start, end = 0, 0; !strings.Contains(fields[1], "w") && strings.HasSuffix(line, " "+program+"\n") {
				_, _ = fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			}
		// A mapping with anonymous pages has been changed, by relocation, and could not be read back.
		case len(fields) > 1 && fields[0] == "Anonymous:" && fields[1] == "0" && end > start:
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
