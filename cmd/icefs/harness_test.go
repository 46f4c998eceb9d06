package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"icefs/internal/host/daemon"
	"icefs/internal/host/mounts"
	"icefs/internal/testkit/testlake"
)

const (
	// reportsVariable makes the test binary run as icefs, so that -race covers the daemon. It
	// names a folder for what a daemon, which has no stderr, could not tell us otherwise.
	reportsVariable = "ICEFS_TEST_REPORTS"
	// patience only turns a hang into a failure. It is far more than any step needs.
	patience = 90 * time.Second
)

func TestMain(m *testing.M) {
	if reports := os.Getenv(reportsVariable); reports != "" {
		if daemon.IsChild() {
			if file, err := os.Create(filepath.Join(reports, fmt.Sprint("daemon.", os.Getpid()))); err == nil {
				_ = debug.SetCrashOutput(file, debug.CrashOptions{})
				_ = file.Close()
			}
		}
		main()
		return
	}
	// No SDK, here or in a child, may use the developer's credentials or look beyond this machine.
	err := isolateEnvironment()
	if err == nil {
		toolFolder, err = os.MkdirTemp("", "icefs-tools-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer func() { _ = os.RemoveAll(toolFolder) }()
	// Most tests wait for a process or a timer, and Go's default of one for each core would leave the cores idle.
	_ = flag.Set("test.parallel", fmt.Sprint(3*runtime.GOMAXPROCS(0))) // -parallel is parsed later, and overrides it
	m.Run()
}

func isolateEnvironment() error {
	nowhere, err := refusingAddress()
	if err != nil {
		return err
	}
	prefixes := []string{"AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_", "AZURE_", "MSI_", "IDENTITY_", "IMDS_", "VAULT_", "ICEFS_", "HTTP_PROXY", "HTTPS_PROXY"}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(strings.ToUpper(name), prefix) }) {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL":               "http://" + nowhere,
		"AWS_CONFIG_FILE":                os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE":    os.DevNull,
		"AWS_EC2_METADATA_DISABLED":      "true",
		"AWS_ACCESS_KEY_ID":              "test",
		"AWS_SECRET_ACCESS_KEY":          "test",
		"AWS_REGION":                     "us-east-1",
		"GOOGLE_APPLICATION_CREDENTIALS": os.DevNull,
		"GCE_METADATA_HOST":              nowhere,
		"NO_GCE_CHECK":                   "true",
		"AZURE_TOKEN_CREDENTIALS":        "EnvironmentCredential", // leaves out managed identity
		"AZURE_AUTHORITY_HOST":           "https://" + nowhere,
		"AZURE_TENANT_ID":                "test",
		"AZURE_CLIENT_ID":                "test",
		"AZURE_CLIENT_SECRET":            "test",
		"VAULT_ADDR":                     "http://" + nowhere,
	} {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}

// refusingAddress holds a loopback port for as long as the tests run, and never listens on it.
func refusingAddress() (string, error) {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return "", err
	}
	syscall.CloseOnExec(socket)
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return "", err
	}
	address, err := syscall.Getsockname(socket)
	if err != nil {
		return "", err
	}
	return fmt.Sprint("127.0.0.1:", address.(*syscall.SockaddrInet4).Port), nil
}

// A syncBuffer is output that a test can read while the process still writes.
type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// An icefsProcess is one run of icefs. Set Dir, Stdin or more of Env before start or finish.
type icefsProcess struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr syncBuffer
	reports        string
	state          string        // XDG_STATE_HOME, so that no daemon logs into the real home
	ended          chan struct{} // nil until it starts
	waitErr        error
}

// An icefsResult is what a process left.
type icefsResult struct {
	code           int
	stdout, stderr string
}

// anyExit stands for an exit code that the caller checks itself.
const anyExit = -2

// runIcefs runs a command to its end, and stops the test unless it exits with code.
func runIcefs(t *testing.T, code int, args ...string) icefsResult {
	t.Helper()
	return newIcefs(t, args...).finish(code)
}

// tableArgs returns a command on a test table: the command, its folder, more, and its flags.
func tableArgs(command string, tb *testlake.Table, more ...string) []string {
	return slices.Concat([]string{command, tb.Folder}, more, tb.Flags())
}

// newIcefs prepares a process. When the test ends, it and its daemon are ended too, and a data
// race or a crash in either fails the test.
func newIcefs(t *testing.T, args ...string) *icefsProcess {
	t.Helper()
	program, err := os.Executable()
	require.NoError(t, err)
	p := &icefsProcess{Cmd: exec.Command(program, args...), t: t, reports: t.TempDir(), state: t.TempDir()}
	p.Env = append(os.Environ(), reportsVariable+"="+p.reports, "XDG_STATE_HOME="+p.state,
		fmt.Sprintf(`GORACE=atexit_sleep_ms=0 log_path="%s"`, filepath.Join(p.reports, "race")))
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	p.WaitDelay = patience / 2 // a daemon that keeps our pipes open shows as an error from Wait
	t.Cleanup(p.cleanUp)
	return p
}

// highNull is the null device at a high descriptor. Go's child may overwrite the one
// after the highest that it is given, and that would flush another test's file in a mount.
var highNull = sync.OnceValue(func() *os.File {
	null, _ := os.Open(os.DevNull)
	defer func() { _ = null.Close() }()
	fd, _ := unix.FcntlInt(null.Fd(), unix.F_DUPFD_CLOEXEC, 1000)
	return os.NewFile(uintptr(fd), os.DevNull)
})

// traced has the process run under strace.
func (p *icefsProcess) traced(flags ...string) *icefsProcess {
	requirePrograms(p.t, "strace")
	p.Args = slices.Concat([]string{"strace", "-f", "--seccomp-bpf"}, flags, p.Args)
	p.Path, _ = exec.LookPath("strace")
	return p
}

// start must not let the child touch a mount before its exec, as it would if Dir were in one. Until then a garbage
// collection stops this whole process, and so the fake server that the mount may be waiting for.
func (p *icefsProcess) start() *icefsProcess {
	p.t.Helper()
	if p.Stdin == nil {
		p.Stdin = highNull()
	}
	require.NoError(p.t, p.Start())
	p.ended = make(chan struct{})
	go func() {
		p.waitErr = p.Wait()
		close(p.ended)
	}()
	return p
}

func (p *icefsProcess) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// finish starts the process if need be, and stops the test unless it exits with code.
func (p *icefsProcess) finish(code int) icefsResult {
	p.t.Helper()
	if p.ended == nil {
		p.start()
	}
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatalf("icefs %q hangs: %s", p.Args[1:], p.stderr.String())
	}
	require.NotErrorIs(p.t, p.waitErr, exec.ErrWaitDelay, "the daemon kept its parent's output open")
	result := icefsResult{p.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
	require.NotContains(p.t, result.stderr, "goroutine ")
	require.NotContains(p.t, result.stderr, "internal error")
	if code != anyExit {
		require.Equal(p.t, code, result.code, "the exit code of icefs %q, which said: %s", p.Args[1:], result.stderr)
	}
	return result
}

// await waits for something that the running process is to bring about.
func (p *icefsProcess) await(what string, done func() bool) {
	p.t.Helper()
	waitUntil(p.t, what, func() bool { return done() || p.hasEnded() })
	require.True(p.t, done(), "icefs ended before %s: %s", what, p.stderr.String())
}

// awaitStderr waits until the process has said text.
func (p *icefsProcess) awaitStderr(text string) {
	p.t.Helper()
	p.await("it says "+text, func() bool { return strings.Contains(p.stderr.String(), text) })
}

// daemonPID returns the id of the daemon that this process started, or 0.
func (p *icefsProcess) daemonPID() int {
	entries, _ := os.ReadDir(p.reports)
	for _, entry := range entries {
		if id, found := strings.CutPrefix(entry.Name(), "daemon."); found {
			pid, _ := strconv.Atoi(id)
			return pid
		}
	}
	return 0
}

// daemonRuns tells our daemon by its command line, which a zombie has lost.
func (p *icefsProcess) daemonRuns() bool {
	commandLine, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.daemonPID()))
	return bytes.HasPrefix(commandLine, []byte(p.Path+"\x00"))
}

func (p *icefsProcess) cleanUp() {
	if p.ended == nil {
		return
	}
	// SIGTERM comes first, so that whatever is mounted goes too.
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		_ = p.Process.Signal(signal)
		if p.daemonRuns() {
			_ = syscall.Kill(p.daemonPID(), signal)
		}
		if becomesTrue(func() bool { return p.hasEnded() && !p.daemonRuns() }) {
			break
		}
		p.t.Errorf("icefs %q outlived the signal %q", p.Args[1:], signal)
	}
	entries, _ := os.ReadDir(p.reports)
	for _, entry := range entries {
		if said := testlake.ReadFile(p.t, filepath.Join(p.reports, entry.Name())); len(said) > 0 {
			p.t.Errorf("icefs %q had a data race or crashed:\n%s", p.Args[1:], said)
		}
	}
}

// icefsOnTerminal is runIcefs with stdout on a terminal.
func icefsOnTerminal(t *testing.T, code int, args ...string) icefsResult {
	t.Helper()
	screen, terminal, err := pty.Open()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("there is no terminal to be had: %v", err)
	}
	require.NoError(t, err)
	defer func() { _ = screen.Close() }()
	p := newIcefs(t, args...)
	p.Stdout = terminal
	p.start()
	require.NoError(t, terminal.Close())
	shown := make(chan []byte, 1)
	go func() {
		data, _ := io.ReadAll(screen) // ends with EIO once the process has gone
		shown <- data
	}()
	result := p.finish(code)
	result.stdout = strings.ReplaceAll(string(<-shown), "\r\n", "\n")
	return result
}

// A testMount is a mount that goes when its test ends.
type testMount struct {
	*icefsProcess
	dir string
}

// newMountpoint returns an empty folder, and skips the test where nothing can be mounted.
func newMountpoint(t *testing.T) string {
	t.Helper()
	testlake.RequireFUSE(t)
	dir := mounts.Resolve(t.TempDir())
	t.Cleanup(func() { _ = mounts.Unmount(dir, true) }) // what a killed daemon left
	return dir
}

// mountTable mounts a test table with its key and its --map.
func mountTable(t *testing.T, tb *testlake.Table, flags ...string) *testMount {
	t.Helper()
	return mountDaemon(t, tb.Folder, append(tb.Flags(), flags...)...)
}

// mountDaemon runs `icefs mount` with no flags but those given.
func mountDaemon(t *testing.T, table string, flags ...string) *testMount {
	t.Helper()
	m := newTestMount(t, table, flags)
	m.finish(0)
	return m
}

// mountForeground mounts with -f, so that the test can read the log and send signals.
func mountForeground(t *testing.T, table string, flags ...string) *testMount {
	t.Helper()
	m := newTestMount(t, table, append([]string{"-f"}, flags...))
	m.start().await("the mount appears", func() bool { return isMounted(m.dir) })
	return m
}

func newTestMount(t *testing.T, table string, flags []string) *testMount {
	t.Helper()
	dir := newMountpoint(t)
	return &testMount{newIcefs(t, append([]string{"mount", table, dir}, flags...)...), dir}
}

// path joins names to the mountpoint.
func (m *testMount) path(names ...string) string {
	return filepath.Join(m.dir, filepath.Join(names...))
}

func (m *testMount) read(name string) []byte {
	m.t.Helper()
	return testlake.ReadFile(m.t, m.path(name))
}

func (m *testMount) readError(name string) error {
	_, err := os.ReadFile(m.path(name))
	return err
}

// assertFiles checks that the mount shows these files of a table as Java read them.
func (m *testMount) assertFiles(tb *testlake.Table, files ...testlake.File) {
	m.t.Helper()
	for _, file := range files {
		testlake.AssertPlaintext(m.t, m.read(tb.Path(file.Location)), file)
	}
}

// unmount runs `icefs unmount`, and waits until the mount's process has ended.
func (m *testMount) unmount() {
	m.t.Helper()
	var result icefsResult
	// A child that another test forks holds our open files until its exec.
	waitUntil(m.t, "the mount is idle", func() bool {
		result = runIcefs(m.t, anyExit, "unmount", m.dir)
		return !strings.Contains(result.stderr, "in use")
	})
	require.Zero(m.t, result.code, result.stderr)
	waitUntil(m.t, "the mount's process ends", func() bool { return m.hasEnded() && !m.daemonRuns() })
}

// isMounted asks the kernel, without touching the mount.
func isMounted(dir string) bool {
	table, _ := os.ReadFile("/proc/self/mounts")
	return bytes.Contains(table, []byte(" "+strings.ReplaceAll(dir, " ", `\040`)+" fuse.icefs "))
}

func becomesTrue(done func() bool) bool {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// waitUntil polls, and stops the test if done never comes true.
func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	require.True(t, becomesTrue(done), "gave up waiting until %s", what)
}

// assertErrno checks the errno that a call on a mount failed with.
func assertErrno(t *testing.T, want syscall.Errno, err error, msgAndArgs ...any) {
	t.Helper()
	assert.ErrorIs(t, err, want, msgAndArgs...)
}

// errorOf keeps only the error of a call, as in assertErrno(t, syscall.ENOENT, errorOf(os.Stat(path))).
func errorOf[T any](_ T, err error) error { return err }

// parseJSONLines decodes one T from each line. Numbers in an interface are json.Number.
func parseJSONLines[T any, Text string | []byte](t *testing.T, text Text) (values []T) {
	t.Helper()
	for line := range strings.Lines(string(text)) {
		var value T
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&value), line)
		require.True(t, json.Valid([]byte(line)), "more than one value on the line %s", line)
		values = append(values, value)
	}
	return values
}

// writeTestFile writes a file, and the folders above it, and returns its path.
func writeTestFile[Text string | []byte](t *testing.T, path string, data Text) string {
	t.Helper()
	require.NoError(t, cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(data), 0o600)))
	return path
}
