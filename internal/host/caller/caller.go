// Package caller looks in /proc at the process behind a FUSE request.
package caller

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

func signalSet(signals ...syscall.Signal) (set uint64) {
	for _, signal := range signals {
		set |= 1 << (signal - 1)
	}
	return set
}

// The kernel also marks SIGKILL pending for any signal that is going to be fatal.
var stopSignals = signalSet(syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGKILL, syscall.SIGALRM)

// WantsToStop reports whether a thread has a signal pending that asks it to
// give up. For one that cannot be seen, it returns the kernel's own opinion.
func WantsToStop(tid uint32, interrupted bool) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	if err != nil {
		return interrupted
	}
	var pending, blocked uint64
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":")
		set, _ := strconv.ParseUint(strings.TrimSpace(value), 16, 64)
		switch name {
		case "SigPnd", "ShdPnd":
			pending |= set
		case "SigBlk":
			blocked = set
		}
	}
	if pending&signalSet(syscall.SIGKILL) != 0 {
		return true
	}
	return pending&^blocked&stopSignals != 0 && !inPageFault(tid)
}

// Name returns the name of a thread's program, or "" if it cannot be seen.
func Name(tid uint32) string {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", tid))
	return strings.TrimSuffix(string(name), "\n")
}

// inPageFault reports whether a thread waits outside a system call. Failing its
// read would send SIGBUS to a program that meant to handle the signal.
func inPageFault(tid uint32) bool {
	call, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", tid))
	return strings.HasPrefix(string(call), "-1 ")
}
