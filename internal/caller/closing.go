package caller

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// field returns a value from a file of "name: value" lines.
func field(lines []byte, name string) string {
	_, rest, _ := strings.Cut("\n"+string(lines), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

// Process returns the process that a thread belongs to, or 0 if it cannot be seen.
func Process(tid uint32) uint32 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	pid, _ := strconv.ParseUint(field(status, "Tgid"), 10, 32)
	return uint32(pid)
}

// IsExiting reports whether a thread has begun to exit. It does not wait for one that is in execve, as Killed does.
func IsExiting(tid uint32) bool {
	// An exiting thread gives up its memory before it closes its files.
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	return err == nil && field(status, "VmSize") == ""
}

// Killed reports whether an exiting thread is dying by a signal.
func Killed(tid uint32) bool {
	const firstAfterName, exitCodeField, signalMask = 3, 52, 0x7f
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", tid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= exitCodeField-firstAfterName {
		return false
	}
	code, _ := strconv.ParseUint(fields[exitCodeField-firstAfterName], 10, 64)
	return code&signalMask != 0
}

// HoldsForWriting reports whether a process has a descriptor open for writing
// on the file with an inode number and a name.
func HoldsForWriting(pid uint32, inode uint64, name string) bool {
	dir := fmt.Sprintf("/proc/%d/", pid)
	descriptors, _ := os.ReadDir(dir + "fd")
	for _, fd := range descriptors {
		// Following the link, as stat does, would send a request to the mount that is asking.
		if target, _ := os.Readlink(dir + "fd/" + fd.Name()); !strings.HasSuffix(target, "/"+name) {
			continue
		}
		info, _ := os.ReadFile(dir + "fdinfo/" + fd.Name())
		flags, _ := strconv.ParseUint(field(info, "flags"), 8, 64)
		number := field(info, "ino") // absent before Linux 5.14
		if flags&syscall.O_ACCMODE != syscall.O_RDONLY && (number == "" || number == fmt.Sprint(inode)) {
			return true
		}
	}
	return false
}

// Runs reports whether a process is alive and has a name. From another PID namespace, the number would be a stranger's.
func Runs(pid uint32, name string) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return strings.Contains(field(status, "Name"), name) && !strings.HasPrefix(field(status, "State"), "Z")
}
