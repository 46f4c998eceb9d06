//go:build !linux

package memory

// Shed matters only to a daemon, which runs only on Linux.
func Shed() {}
