package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

var (
	// toolFolder is made and removed by TestMain.
	toolFolder string
	// The compiler may need the proxy settings that isolateEnvironment removes.
	startingEnvironment = os.Environ()
)

var buildIcebergIDs = sync.OnceValues(func() (string, error) {
	program := filepath.Join(toolFolder, "icebergids")
	build := exec.CommandContext(context.Background(), "go", "build", "-o", program, "icefs/internal/testkit/icebergids")
	build.Dir, build.Env = testlake.Dir(), startingEnvironment
	if said, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, said)
	}
	return program, nil
})

// icebergIDs runs iceberg-go on the plain table in a folder. An error wraps the errno that it met.
func icebergIDs(t *testing.T, folder string, snapshot ...string) ([]byte, error) {
	t.Helper()
	return runIcebergIDs(t, append([]string{plainMetadataPath(t, folder)}, snapshot...)...)
}

func runIcebergIDs(t *testing.T, args ...string) ([]byte, error) {
	t.Helper()
	program, err := buildIcebergIDs()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	printed, err := exec.CommandContext(ctx, program, args...).Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return nil, fmt.Errorf("%w: %s", syscall.Errno(exit.ExitCode()), exit.Stderr)
	}
	return printed, err
}

// scanPlain reads a snapshot's ids with iceberg-go.
func scanPlain(t *testing.T, folder string, snapshot int64) (ids []int64, err error) {
	t.Helper()
	printed, err := icebergIDs(t, folder, fmt.Sprint(snapshot))
	if err == nil {
		err = json.Unmarshal(printed, &ids)
	}
	return ids, err
}
