//go:build !linux

package kms

import "syscall"

// ownSession gives a command a process group to kill, and no terminal to wait on.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
