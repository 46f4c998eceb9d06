//go:build !linux

package heap

// Shed matters only to a daemon, which runs only on Linux.
func Shed() {}
