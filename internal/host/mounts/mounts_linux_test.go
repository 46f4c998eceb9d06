package mounts

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

// mountUnanswered makes a mount whose daemon hangs. Closing the device makes it stale.
func mountUnanswered(t *testing.T) (dir string, device *os.File) {
	t.Helper()
	if testlake.RequireFUSE(t); os.Geteuid() != 0 {
		t.Skip("only root can mount without a daemon")
	}
	dir = filepath.Join(Resolve(t.TempDir()), "a - b")
	require.NoError(t, os.Mkdir(dir, 0o700))
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = device.Close(), syscall.Unmount(dir, syscall.MNT_DETACH) })
	require.NoError(t, syscall.Mount("test", dir, fsType, 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device.Fd())))
	return dir, device
}

func TestUnmountDoesNotWaitForTheDaemon(t *testing.T) {
	dir, device := mountUnanswered(t)
	rescue := time.AfterFunc(30*time.Second, func() { _ = device.Close() })
	require.NoError(t, Unmount(Resolve(dir), false))
	assert.True(t, rescue.Stop(), "it returned only once the daemon had died")
	assert.ErrorContains(t, Unmount(dir, false), "not an icefs mount")
}

func TestAStaleMountIsFoundThroughLinks(t *testing.T) {
	dir, device := mountUnanswered(t)
	require.NoError(t, device.Close())
	relative, absolute := filepath.Join(filepath.Dir(dir), "near"), filepath.Join(t.TempDir(), "far")
	require.NoError(t, os.Symlink(filepath.Base(dir), relative))
	require.NoError(t, os.Symlink(relative, absolute))
	assert.Equal(t, dir, Resolve(absolute+"/"))
	assert.True(t, IsWritable(dir))
	assert.ErrorContains(t, checkFolder(dir), "stale")
	require.NoError(t, Unmount(dir, false))
	assert.NoError(t, checkFolder(dir))
}

func TestTheTopmostMountCounts(t *testing.T) {
	const table = `30 1 0:40 / /mnt/a\040b\134 rw,relatime shared:1 - fuse.icefs s3://b/t rw
31 30 0:41 / /mnt/a\040b\134 ro - tmpfs none rw
32 1 0:42 / /mnt/a ro,nosuid master:2 shared:3 - fuse.icefs /mnt/b ro
`
	assert.Equal(t, "tmpfs", findIn(table, `/mnt/a b\`).fsType)
	assert.Equal(t, entry{"/mnt/a", "0:42", fsType, "/mnt/b", "ro,nosuid"}, findIn(table, "/mnt/a"))
	assert.Zero(t, findIn(table, "/mnt/b"))
}

func TestOnlyFusermountsCauseSaysBusy(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	script := "#!/bin/sh\necho \"fusermount3: failed to unmount $3: $CAUSE\" >&2\nexit 1\n"
	require.NoError(t, os.WriteFile(filepath.Join(bin, "fusermount3"), []byte(script), 0o700))
	t.Setenv("CAUSE", "Device or resource busy")
	assert.ErrorIs(t, runFusermount("-u", "/mnt/busybox"), syscall.EBUSY)
	t.Setenv("CAUSE", "Operation not permitted")
	assert.ErrorContains(t, runFusermount("-u", "/mnt/busybox"), "not permitted")
}
