package testlake

import (
	"errors"
	"os"
	"os/exec"
	"testing"
)

// RequireFUSE skips the test where nothing can be mounted. Under CI=true it fails instead, so that
// a green run has really mounted.
func RequireFUSE(t testing.TB) {
	t.Helper()
	err := probeFUSE()
	if err == nil {
		return
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("FUSE is required under CI=true: %v", err)
	}
	t.Skipf("FUSE is not available: %v", err)
}

func probeFUSE() error {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		return err
	}
	_ = device.Close()
	if os.Geteuid() == 0 {
		return nil // root mounts without a helper
	}
	for _, helper := range []string{"fusermount3", "fusermount"} {
		if _, err := exec.LookPath(helper); err == nil {
			return nil
		}
	}
	return errors.New("fusermount3 is not on PATH")
}
