package daemon

import (
	"context"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// awkward is a list of arguments that a command line or a line of text would not carry.
var awkward = []string{"ready", "", "a\nb\x00\xff"}

// TestMain is also the daemon, which does what its first argument says.
func TestMain(m *testing.M) {
	if !IsChild() {
		os.Exit(m.Run())
	}
	switch args, _ := Args(); args[0] {
	case "ready":
		if slices.Equal(args, awkward) && Ready() == nil {
			os.Exit(0)
		}
	case "crash":
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case "quit":
		os.Exit(0)
	case "hang":
		time.Sleep(time.Minute)
	}
	os.Exit(4)
}

func TestStartRelaysArgumentsAndTheExitCode(t *testing.T) {
	for want, args := range map[int][]string{0: awkward, 4: {"fail"}} {
		code, err := Start(t.Context(), "test", args)
		require.NoError(t, err)
		assert.Equal(t, want, code)
	}
}

func TestADaemonThatEndsUnreadyIsNoSuccess(t *testing.T) {
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx        context.Context
		does, says string
	}{{t.Context(), "crash", "(signal: killed)"}, {t.Context(), "quit", "(exit status 0)"}, {interrupted, "hang", "(signal: terminated)"}} {
		_, err := Start(c.ctx, "test", []string{c.does})
		assert.ErrorContains(t, err, c.says)
	}
}
