package caller

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
func Process(tid uint32) uint32 { return relative(tid, "Tgid") }

// Parent returns the parent of a thread's process, or 0 if it cannot be seen.
func Parent(tid uint32) uint32 { return relative(tid, "PPid") }

func relative(tid uint32, name string) uint32 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	pid, _ := strconv.ParseUint(field(status, name), 10, 32)
	return uint32(pid)
}

// IsExiting reports whether a thread has begun to exit. It does not wait for one that is in execve, as ExitOf does.
func IsExiting(tid uint32) bool {
	// An exiting thread gives up its memory before it closes its files.
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	return err == nil && field(status, "VmSize") == ""
}

// An Exit says how a process ends. Neither is set for one that exits with an error, or cannot be seen.
type Exit struct{ Succeeded, Killed bool }

// ExitOf says how an exiting thread's process ends.
func ExitOf(tid uint32) Exit {
	const firstAfterName, exitCodeField, signalMask = 3, 52, 0x7f
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", tid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= exitCodeField-firstAfterName {
		return Exit{}
	}
	code, _ := strconv.ParseUint(fields[exitCodeField-firstAfterName], 10, 64)
	return Exit{Succeeded: code == 0, Killed: code&signalMask != 0}
}

// A File is a file in a mount, as /proc shows it.
type File struct {
	Inode uint64
	Name  string
}

// HeldBy reports whether a process has a descriptor open for writing on the file.
func (f File) HeldBy(pid uint32) bool {
	descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	return slices.ContainsFunc(descriptors, func(fd os.DirEntry) bool { return f.isAt(pid, fd.Name()) })
}

// IsOutputOf reports whether the stdout or stderr of a process is redirected to the file.
func (f File) IsOutputOf(pid uint32) bool { return f.isAt(pid, "1") || f.isAt(pid, "2") }

func (f File) isAt(pid uint32, fd string) bool {
	// Following the link, as stat does, would send a request to the mount that is asking.
	if target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", pid, fd)); !strings.HasSuffix(strings.TrimSuffix(target, " (deleted)"), "/"+f.Name) {
		return false
	}
	info, _ := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/%s", pid, fd))
	flags, _ := strconv.ParseUint(field(info, "flags"), 8, 64)
	number := field(info, "ino") // absent before Linux 5.14
	return flags&syscall.O_ACCMODE != syscall.O_RDONLY && (number == "" || number == fmt.Sprint(f.Inode))
}

// Children returns the processes that a process has started.
func Children(pid uint32) (children []uint32) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for number := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.ParseUint(number, 10, 32)
			children = append(children, uint32(child))
		}
	}
	return children
}

// Runs reports whether a process is alive and has a name. From another PID namespace, the number would be a stranger's.
func Runs(pid uint32, name string) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return strings.Contains(field(status, "Name"), name) && !strings.HasPrefix(field(status, "State"), "Z")
}
