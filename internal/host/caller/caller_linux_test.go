package caller

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlySomeSignalsAskToStop(t *testing.T) {
	for signal, want := range map[syscall.Signal]bool{syscall.SIGTERM: true, syscall.SIGALRM: true, syscall.SIGPROF: false, syscall.SIGUSR1: false} {
		child := exec.Command("sleep", "600")
		require.NoError(t, child.Start())
		t.Cleanup(func() { _, _ = child.Process.Kill(), child.Wait() })
		pid := child.Process.Pid
		require.Eventually(t, func() bool { // or it could be stopped outside a system call, as if in a page fault
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return strings.Contains(string(stat), "(sleep) S ")
		}, time.Minute, time.Millisecond)
		// A stopped process leaves its signals pending, as one that waits for FUSE does.
		require.NoError(t, child.Process.Signal(syscall.SIGSTOP))
		_, err := syscall.Wait4(pid, nil, syscall.WUNTRACED, nil)
		require.NoError(t, err)
		assert.False(t, WantsToStop(uint32(pid), true))
		require.NoError(t, child.Process.Signal(signal))
		assert.Equal(t, want, WantsToStop(uint32(pid), !want), signal)
	}
}

// A caller in another PID namespace comes as 0.
func TestTheKernelDecidesForAnUnseenCaller(t *testing.T) {
	assert.True(t, WantsToStop(0, true))
	assert.False(t, WantsToStop(0, false))
}
