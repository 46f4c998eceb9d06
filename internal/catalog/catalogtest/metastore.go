package catalogtest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"icefs/internal/testlake"
)

// wantsMetastore is read before a TestMain can clear the environment.
var wantsMetastore = os.Getenv("ICEFS_TEST_SERVERS") == "1"

// A Metastore is Hive's own, with the encrypted table db.events that Iceberg's HiveCatalog writes.
type Metastore struct {
	URI     string
	KeyFile string
	// Location is the metadata file of the last commit.
	Location string

	requests  io.Writer
	locations *bufio.Scanner
	log       string
}

// RealHive runs interop/hive until the test ends. The table starts with the ids 0 to 9.
func RealHive(t testing.TB) *Metastore {
	t.Helper()
	if !wantsMetastore {
		t.Skip("set ICEFS_TEST_SERVERS=1 to run a Hive metastore, which needs JDK 17, Maven and a download")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().(*net.TCPAddr)
	require.NoError(t, listener.Close())
	dir := t.TempDir()
	m := &Metastore{URI: "thrift://" + address.String(), KeyFile: filepath.Join(dir, "keys.json"), log: filepath.Join(dir, "log")}
	log, err := os.Create(m.log)
	require.NoError(t, err)
	defer func() { _ = log.Close() }()

	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute) // only turns a hang into a failure
	server := exec.CommandContext(ctx, filepath.Join(testlake.Dir(), "../../interop/hive/run"), dir, fmt.Sprint(address.Port))
	server.Stderr, server.SysProcAttr = log, &syscall.SysProcAttr{Setpgid: true}
	server.Cancel = func() error { return syscall.Kill(-server.Process.Pid, syscall.SIGKILL) } // Maven too
	t.Cleanup(func() {
		cancel()
		_ = server.Wait()
	})
	m.requests, err = server.StdinPipe()
	require.NoError(t, err)
	stdout, err := server.StdoutPipe()
	require.NoError(t, err)
	m.locations = bufio.NewScanner(stdout)
	require.NoError(t, server.Start())
	m.awaitCommit(t)
	return m
}

// Append has Java commit the next ten ids.
func (m *Metastore) Append(t testing.TB) {
	t.Helper()
	_, err := io.WriteString(m.requests, "\n")
	require.NoError(t, err)
	m.awaitCommit(t)
}

func (m *Metastore) awaitCommit(t testing.TB) {
	t.Helper()
	if !m.locations.Scan() {
		t.Fatalf("the metastore ended:\n%s", testlake.ReadFile(t, m.log))
	}
	m.Location = m.locations.Text()
}
