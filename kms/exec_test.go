package kms

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/apache/iceberg-go/encryption"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// openScript names the script by a relative path, and then leaves its folder.
func openScript(t *testing.T, script string) (client *remote, dir string) {
	t.Helper()
	dir = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "our kms"), []byte("#!/bin/sh\n"+script), 0o700))
	t.Chdir(dir)
	client = openQuick(t, map[string]string{"encryption.kms-type": "exec", "kms.exec.command": "./our kms"})
	t.Chdir(t.TempDir())
	return client, dir
}

func TestExecPassesTheIDAsOneWord(t *testing.T) {
	client, dir := openScript(t, `printf '[%s]' "$@" >> "$0.log"; tr a-zA-Z n-za-mN-ZA-M`)
	t.Setenv("LC_ALL", "C")
	const id = `key $(id); 'quoted' *`
	wrapped := mustWrap(t, client, id)
	assert.NotEqual(t, testKEK, wrapped)
	assertUnwraps(t, client, id, wrapped)
	for _, id := range []string{"", "--help", "a\x00"} {
		assertFails(t, client, id, wrapped, encryption.ErrUnknownKeyID, "looks like an option")
	}
	calls, err := os.ReadFile(filepath.Join(dir, "our kms.log"))
	require.NoError(t, err)
	assert.Equal(t, "[wrap]["+id+"][unwrap]["+id+"]", string(calls))
}

func TestExecFailures(t *testing.T) {
	for _, c := range []struct {
		script  string
		verdict error
		says    string
	}{
		{`cat; printf 'log in\n\033[2Jfirst\n' >&2; exit 1`, nil, `exit status 1: log in \x1b[2Jfirst: check kms.exec.command`},
		{`exit 65`, encryption.ErrAuthenticationFailed, "does not fit"},
		{`exit 66`, encryption.ErrUnknownKeyID, "exit status 66"},
		{`exit 75`, nil, "in 4 attempts"},
		{`echo oops >&2`, nil, "printed nothing: oops"},
		{`cat; echo`, nil, "printed 17 bytes"},
		{`yes`, nil, "printed more than"},
		{`yes | head -c 200000 >&2; exit 2`, nil, "exit status 2: y y"},
	} {
		client, _ := openScript(t, c.script)
		assertFails(t, client, "k", testKEK, c.verdict, c.says)
	}
	client, _ := openScript(t, `sleep 600`)
	client.limits.total = 20 * time.Millisecond
	assertFails(t, client, "k", testKEK, nil, "did not finish in time")
}

func TestCancelEndsTheCommandsChildren(t *testing.T) {
	client, dir := openScript(t, `sleep 600 > "$0.fifo" & wait`)
	fifo := filepath.Join(dir, "our kms.fifo")
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		held, err := os.Open(fifo) // returns once the child runs
		cancel()
		if err == nil {
			_, err = io.ReadAll(held) // returns once it has gone
			_ = held.Close()
		}
		ended <- err
	}()
	_, err := client.UnwrapKey(ctx, "k", testKEK)
	assert.ErrorIs(t, err, context.Canceled)
	select {
	case err := <-ended:
		assert.NoError(t, err)
	case <-time.After(time.Minute):
		t.Error("the command's child still runs")
	}
}
