package logging

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func collect(lines *[]string) func(Entry) {
	return func(e Entry) { *lines = append(*lines, e.Message) }
}

func TestLines(t *testing.T) {
	var first []string
	log := New(slog.LevelInfo, collect(&first))
	log.Logger().Debug("hidden")
	log.Logger().With("table", "t").Error("cannot read", "error", errors.New("bad\ntag"), "path", "a b")
	file := filepath.Join(t.TempDir(), "log")
	log.ToFile(file, "/mnt")
	log.Logger().Info("mounted", "path", "\x1b[2J")
	assert.Equal(t, []string{`cannot read path='a b' table=t: bad\ntag`}, first)
	second, err := os.ReadFile(log.File())
	require.NoError(t, err)
	assert.Contains(t, string(second), `INFO /mnt: mounted path=$'\033[2J'`)
	assert.Len(t, log.Recent(), 1, "only failures are kept")
}

func TestARepeatedFailureIsLoggedOncePerPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lines []string
		logger := New(slog.LevelInfo, collect(&lines)).Logger()
		for range 4 {
			logger.Warn("again")
			time.Sleep(repeatPause / 2)
		}
		assert.Len(t, lines, 2)
	})
}

func TestRecentKeepsTheLatest(t *testing.T) {
	log := New(slog.LevelInfo, func(Entry) {})
	assert.NotNil(t, log.Recent(), "JSON shows an empty list, not null")
	for i := range keptFailures + 3 {
		log.Logger().Warn(fmt.Sprint(i))
	}
	require.Len(t, log.Recent(), keptFailures)
	assert.Equal(t, "3", log.Recent()[0].Message)
}
