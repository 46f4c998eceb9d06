package mounts

// IsMount reports whether an icefs mount is at a resolved path.
func IsMount(mountpoint string) bool { return find(mountpoint).fsType == fsType }
