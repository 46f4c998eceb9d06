package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestDemoMountsAndCleansUp(t *testing.T) {
	t.Parallel()
	testlake.RequireFUSE(t)
	for name, args := range map[string][]string{"temporary": nil, "new": {"--dir", "play ground"}, "existing": {"--dir", "."}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			writeTestFile(t, filepath.Join(dir, "mine"), "keep me")
			p := newIcefs(t, append([]string{"demo"}, args...)...)
			p.Dir, p.Env = dir, append(p.Env, "TMPDIR="+dir)
			p.start().await("the tour", func() bool { return strings.Contains(p.stdout.String(), "Ctrl-C") })
			firstLine, _, _ := strings.Cut(p.stdout.String(), "\n")
			_, mountpoint, _ := strings.Cut(firstLine, " mounted at ")
			require.True(t, isMounted(mountpoint), firstLine)

			files, err := filepath.Glob(filepath.Join(mountpoint, "data/*/*.parquet"))
			require.NoError(t, err)
			require.NotEmpty(t, files)
			for _, file := range files {
				assert.NotEmpty(t, testlake.ParquetIDs(t, testlake.ReadFile(t, file)))
				stored := filepath.Join(filepath.Dir(mountpoint), "orders", strings.TrimPrefix(file, mountpoint))
				assert.Equal(t, "PARE", string(testlake.ReadFile(t, stored)[:4]))
			}

			assert.Contains(t, p.stdout.String(), "lake.default.orders")
			assert.Equal(t, http.StatusOK, engineOf(t, mountpoint).send("POST", "default/tables/orders", setOwner("me")).status)

			require.NoError(t, p.Process.Signal(os.Interrupt))
			p.finish(0)
			left, err := filepath.Glob(filepath.Join(dir, "*"))
			require.NoError(t, err)
			assert.Equal(t, []string{filepath.Join(dir, "mine")}, left)
		})
	}
}

func TestDemoOverwritesNothing(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"keys.json", "orders/mine"} {
		dir := t.TempDir()
		writeTestFile(t, filepath.Join(dir, name), "keep me")
		before := testlake.Fingerprint(t, dir)
		assert.Contains(t, runIcefs(t, 1, "demo", "--dir", dir).stderr, "--dir")
		assert.Equal(t, before, testlake.Fingerprint(t, dir))
	}
}
