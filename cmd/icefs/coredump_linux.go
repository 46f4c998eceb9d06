package main

import "golang.org/x/sys/unix"

// forbidCoreDumps keeps keys and plaintext off the disk after a crash. The
// limit alone would not do: the kernel ignores it when it pipes a dump to a collector.
func forbidCoreDumps() {
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}
