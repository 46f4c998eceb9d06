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

	"icefs/internal/testkit/testlake"
)

// wantsServers is read before a TestMain can clear the environment.
var wantsServers = os.Getenv("ICEFS_TEST_SERVERS") == "1"

// A Server is a real catalog or cluster, from a folder in interop.
type Server struct {
	URI string
	// KeyFile has the master key of the metastore's own table.
	KeyFile string
	// Location is the metadata file of the last commit.
	Location string

	requests  io.Writer
	locations *bufio.Scanner
	log       string
}

// RealHive runs Hive's metastore until the test ends, with the encrypted table
// db.events that Iceberg's HiveCatalog writes. It starts with the ids 0 to 9.
// environment may give it settings, as system properties in JAVA_TOOL_OPTIONS.
func RealHive(t testing.TB, environment ...string) *Server {
	t.Helper()
	m := startServer(t, "hive", "thrift://", environment)
	m.Append(t)
	return m
}

// RealREST runs Iceberg's REST servlet until the test ends. It is ready once Register returns.
func RealREST(t testing.TB) *Server {
	t.Helper()
	return startServer(t, "rest", "http://", nil)
}

func startServer(t testing.TB, kind, scheme string, environment []string, args ...string) *Server {
	t.Helper()
	if !wantsServers {
		t.Skip("set ICEFS_TEST_SERVERS=1 to run a real server, which needs JDK 17, Maven and a download")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().(*net.TCPAddr)
	require.NoError(t, listener.Close())
	dir := t.TempDir()
	m := &Server{URI: scheme + address.String(), KeyFile: filepath.Join(dir, "keys.json"), log: filepath.Join(dir, "log")}
	log, err := os.Create(m.log)
	require.NoError(t, err)
	defer func() { _ = log.Close() }()

	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute) // only turns a hang into a failure
	server := exec.CommandContext(ctx, filepath.Join(testlake.Dir(), "../../interop", kind, "run"), append([]string{dir, fmt.Sprint(address.Port)}, args...)...)
	server.Env = append(os.Environ(), environment...)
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
	return m
}

// Register has Java register a metadata file as db.name.
func (m *Server) Register(t testing.TB, name, location string) {
	t.Helper()
	m.Location = m.Ask(t, "register "+name+" "+location)
	require.Equal(t, location, m.Location)
}

// Append has Java commit the next ten ids to db.events.
func (m *Server) Append(t testing.TB) {
	t.Helper()
	m.Location = m.Ask(t, "append events 1")
}

// Ask sends one of the requests that interop/hive/run describes, and returns Java's answer.
func (m *Server) Ask(t testing.TB, request string) string {
	t.Helper()
	_, err := fmt.Fprintln(m.requests, request)
	require.NoError(t, err)
	if !m.locations.Scan() {
		t.Fatalf("the server ended:\n%s", testlake.ReadFile(t, m.log))
	}
	return m.locations.Text()
}
