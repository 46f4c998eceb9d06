package main

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

// crashVariable holds the number of the crash point at which icefs kills itself, and a file that gets a byte for each one passed.
const crashVariable = "ICEFS_TEST_CRASH"

func init() {
	number, tally, set := strings.Cut(os.Getenv(crashVariable), " ")
	if !set {
		return
	}
	at, _ := strconv.Atoi(number)
	var mu sync.Mutex
	passed := 0
	store.CrashPoint = func() {
		mu.Lock()
		defer mu.Unlock()
		passed++
		if _ = os.Truncate(tally, int64(passed)); passed == at {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
}

// A crash kills a process at one of the points before and after its writes to a site.
type crash struct {
	*writeSite
	at     int // counted from 1; 0 lets the process live
	passed func() int
}

// start starts the process that is to die.
func (c *crash) start(p *icefsProcess) *icefsProcess {
	if c.proxy == nil {
		tally := writeTestFile(c.t, filepath.Join(c.t.TempDir(), "tally"), "")
		p.Env = append(p.Env, fmt.Sprintf("%s=%d %s", crashVariable, c.at, tally))
		c.passed = func() int { return len(testlake.ReadFile(c.t, tally)) }
		return p.start()
	}
	var mu sync.Mutex
	passed := 0
	c.passed = func() int {
		mu.Lock()
		defer mu.Unlock()
		return passed
	}
	point := func() {
		if c.at > 0 && passed >= c.at { // a request that was already on its way
			panic(http.ErrAbortHandler)
		}
		if passed++; passed == c.at {
			_ = p.Process.Kill()
			panic(http.ErrAbortHandler)
		}
	}
	isWrite := func(r testserver.Request) bool { return slices.Contains([]string{"PUT", "POST", "DELETE"}, r.Op) }
	c.proxy.Inject(isWrite, testserver.Always, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		point()
		testserver.After(func(*httptest.ResponseRecorder) { point() })(w, r, next)
	})
	mu.Lock()
	defer mu.Unlock()
	return p.start()
}

// finish waits for the process to die, or to succeed if it was to live.
func (c *crash) finish(p *icefsProcess) {
	c.t.Helper()
	p.finish(anyExit)
	if c.at == 0 || c.passed() < c.at { // writers that race to make a folder do not pass the same number of points each time
		p.finish(0)
	} else {
		p.finish(-1)
	}
	if c.proxy != nil {
		c.proxy.Heal()
	}
}

// crashAtEveryWrite runs a scenario once to count its points, and then on a fresh copy of a table for each.
// Outside CI it takes every fifth, counted from the end: points come in pairs, so those fall before and after writes.
func crashAtEveryWrite(t *testing.T, table string, scenario func(*testing.T, *crash)) {
	t.Parallel()
	for _, kind := range siteKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			whole := &crash{writeSite: newWriteSite(t, kind, table)}
			scenario(t, whole)
			require.GreaterOrEqual(t, whole.passed(), 4)
			for at := whole.passed(); at > 0; at -= testlake.Sample(5, 1) {
				t.Run(fmt.Sprint(at), func(t *testing.T) {
					t.Parallel()
					scenario(t, &crash{writeSite: newWriteSite(t, kind, table), at: at})
				})
			}
		})
	}
}

// writtenFiles returns the SHA-256 of the plaintext of each file that a table's folder has gained.
func writtenFiles(t *testing.T, site *writeSite) map[string]string {
	type line struct {
		Path, Kind, Status, Reason, SHA256 string
	}
	sums := map[string]string{}
	for _, file := range parseJSONLines[line](t, runIcefs(t, 0, site.args("ls", "--json", "--hash")...).stdout) {
		require.Equal(t, "ok", file.Status, "%s: %s", file.Path, file.Reason)
		if file.Kind == "other" && file.Path != "expected.json" {
			sums[file.Path] = file.SHA256
		}
	}
	return sums
}

func TestCrashOfTheDaemon(t *testing.T) {
	first, second, third := []byte("first"), noise(1, mebibyte+1), []byte("third")
	write := func(name string, data []byte) func(*testMount) error {
		return func(m *testMount) error { return os.WriteFile(m.path(name), data, 0o600) }
	}
	rename := func(from, to string) func(*testMount) error {
		return func(m *testMount) error { return syscall.Rename(m.path(from), m.path(to)) }
	}
	type files = map[string]string
	sum := testlake.SHA256
	steps := []struct {
		do    func(*testMount) error
		after files
	}{
		{write("a", first), files{"a": sum(first)}},
		{write("a", second), files{"a": sum(second)}},
		{func(m *testMount) error { return os.Mkdir(m.path("d"), 0o700) }, files{"a": sum(second)}},
		{write("d/b", third), files{"a": sum(second), "d/b": sum(third)}},
		{rename("a", "d/b"), files{"d/b": sum(second)}},
		{rename("d", "e"), files{"e/b": sum(second)}},
		{func(m *testMount) error { return syscall.Unlink(m.path("e/b")) }, files{}},
	}
	crashAtEveryWrite(t, "empty", func(t *testing.T, c *crash) {
		m := newTestMount(t, c.location, append([]string{"-f", "--rw"}, c.flags...))
		// Until it is ready, go-fuse has a file open in its own mount, and a daemon killed then would wait for itself.
		ready, err := net.ListenPacket("unixgram", "@icefs-test-"+rand.Text())
		require.NoError(t, err)
		defer func() { _ = ready.Close() }()
		m.Env = append(m.Env, "NOTIFY_SOCKET="+ready.LocalAddr().String())
		c.start(m.icefsProcess)
		require.NoError(t, ready.SetDeadline(time.Now().Add(patience)))
		_, _, err = ready.ReadFrom(make([]byte, 64))
		require.NoError(t, err, m.stderr.String())

		acknowledged, attempted := files{}, files{}
		for _, step := range steps {
			if attempted = step.after; step.do(m) != nil {
				break
			}
			acknowledged = step.after
		}
		if c.at == 0 {
			require.Empty(t, attempted, "a step failed: %s", m.stderr.String())
			m.unmount()
		}
		c.finish(m.icefsProcess)

		allowed := []files{acknowledged, attempted}
		if c.s3 != nil { // a rename there may leave the file under both names
			both := maps.Clone(acknowledged)
			maps.Copy(both, attempted)
			allowed = append(allowed, both)
		}
		assert.Contains(t, allowed, writtenFiles(t, c.writeSite))
	})
}

// encryptedCopy names a new table beside the site's, and returns the command that makes it.
func (c *crash) encryptedCopy() (dest *writeSite, args []string) {
	dest = new(*c.writeSite)
	dest.location += "-encrypted"
	return dest, c.args("encrypt", dest.location, "--key-id", testlake.MasterKeyID)
}

// verifiedSnapshots verifies a table, and counts its snapshots.
func verifiedSnapshots(t *testing.T, site *writeSite) int {
	runIcefs(t, 0, site.args("verify")...)
	return strings.Count(runIcefs(t, 0, site.args("log", "--json")...).stdout, "\n")
}

func TestCrashOfEncrypt(t *testing.T) {
	crashAtEveryWrite(t, "plain", func(t *testing.T, c *crash) {
		dest, args := c.encryptedCopy()
		c.finish(c.start(newIcefs(t, args...)))
		if c.at == 0 || slices.ContainsFunc(dest.names(), func(name string) bool { return strings.HasSuffix(name, ".metadata.json") }) {
			assert.Equal(t, len(c.table.Snapshots), verifiedSnapshots(t, dest))
		}
	})
}

func TestCrashOfAppend(t *testing.T) {
	crashAtEveryWrite(t, "plain", func(t *testing.T, c *crash) {
		dest, args := c.encryptedCopy()
		runIcefs(t, 0, args...)
		rows := writeTestFile(t, filepath.Join(t.TempDir(), "rows.parquet"), testlake.ReadFile(t, c.table.Stored(c.table.Live("data")[0].Location)))
		c.finish(c.start(newIcefs(t, dest.args("append", rows)...)))
		allowed := []int{len(c.table.Snapshots) + 1}
		if c.at > 0 {
			allowed = append(allowed, len(c.table.Snapshots))
		}
		assert.Contains(t, allowed, verifiedSnapshots(t, dest))
	})
}

func TestCrashOfCreate(t *testing.T) {
	rows := idFile(t, 7)
	crashAtEveryWrite(t, "empty", func(t *testing.T, c *crash) {
		dest, _ := c.encryptedCopy()
		args := dest.args("create", "--from", rows, "--key-id", testlake.MasterKeyID)
		c.finish(c.start(newIcefs(t, args...)))
		again := newIcefs(t, args...).start().finish(anyExit)
		if strings.Contains(again.stderr, "what a killed `icefs create` left") {
			assert.NotZero(t, c.at)
			runIcefs(t, exitTable, dest.args("rows")...)
			return
		}
		assert.Equal(t, `{"id":7}`+"\n", runIcefs(t, 0, dest.args("rows", "--json")...).stdout, again.stderr)
	})
}
