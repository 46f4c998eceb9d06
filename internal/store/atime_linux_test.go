package store

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAnotherUsersAccessTimesAreMentionedOnce(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "evidence"), []byte("x"), 0o644))
	file, err := os.Open(dir)
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	if os.Geteuid() != 0 || !recordsAtimes(file) {
		t.Skip("it needs root, to act as another user, and a disk that records access times")
	}
	var log bytes.Buffer
	dialer := (&Dialer{Log: slog.New(slog.NewTextHandler(&log, nil))}).ForTable(nil)
	defer func() { _ = dialer.Close() }()
	folder, err := dialer.Open(t.Context(), dir)
	require.NoError(t, err)
	read := func() {
		_, _, err := ReadFile(t.Context(), folder, "evidence", 1)
		assert.NoError(t, err)
	}
	read()
	assert.Empty(t, log.String())

	runtime.LockOSThread() // the user id is this thread's alone
	defer runtime.UnlockOSThread()
	require.NoError(t, unix.Setfsuid(65534))
	defer func() { _ = unix.Setfsuid(0) }()
	read()
	read()
	assert.Equal(t, 1, strings.Count(log.String(), "mount their disk read-only"))
}
