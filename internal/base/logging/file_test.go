package logging

import (
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestDefaultFile(t *testing.T) {
	t.Setenv("HOME", "/home/someone")
	t.Setenv("XDG_STATE_HOME", "/state")
	assert.Equal(t, "/state/icefs/icefs.log", DefaultFile())
	t.Setenv("XDG_STATE_HOME", "relative")
	assert.Equal(t, "/home/someone/.local/state/icefs/icefs.log", DefaultFile())
	t.Setenv("HOME", "")
	if account, err := user.Current(); err == nil && filepath.IsAbs(account.HomeDir) {
		assert.Equal(t, filepath.Join(account.HomeDir, ".local/state/icefs/icefs.log"), DefaultFile())
	}
}

func TestFileSinkRotates(t *testing.T) {
	name := filepath.Join(t.TempDir(), "new", "icefs.log")
	sink := fileSink(name, "/mnt")
	log := func(message string) string {
		sink(Entry{time.Unix(0, 0), slog.LevelWarn, message})
		return "1970-01-01T00:00:00Z WARN /mnt: " + message + "\n"
	}
	assert.NoFileExists(t, name)
	want := log("one") + log("two")
	assert.Equal(t, want, string(testlake.ReadFile(t, name)))

	require.NoError(t, os.Truncate(name, maxFileSize+1))
	want = log("after its own rotation")
	assert.Equal(t, want, string(testlake.ReadFile(t, name)))
	older, err := os.Stat(name + ".1")
	require.NoError(t, err)
	assert.EqualValues(t, maxFileSize+1, older.Size())
	assert.EqualValues(t, 0o600, older.Mode())

	require.NoError(t, os.Rename(name, name+".moved"))
	want = log("after logrotate")
	assert.Equal(t, want, string(testlake.ReadFile(t, name)))
}
