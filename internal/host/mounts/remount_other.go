//go:build !linux

package mounts

// Remount fails, since only Linux mounts.
func Remount(mountpoint string, _, _ bool) error { return NotMounted(mountpoint) }
