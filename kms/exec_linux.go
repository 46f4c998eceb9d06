package kms

import "syscall"

// ownSession gives a command a process group to kill, and no terminal to wait
// on. Ctrl-C does not reach it there, so it ends with this process.
func ownSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}
