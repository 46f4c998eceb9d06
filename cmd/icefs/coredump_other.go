//go:build !linux

package main

import "syscall"

// forbidCoreDumps keeps keys and plaintext off the disk after a crash.
func forbidCoreDumps() { _ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}) }
