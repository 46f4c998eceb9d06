package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/host/mounts"
	"icefs/internal/testkit/testlake"
)

// namespaceSetup fills the working folder, which every user can reach, with icefs, a table and a
// mountpoint. Nothing that it mounts is seen outside the namespace.
const namespaceSetup = `set -eu
detach() { umount -a -l -n -c -t fuse.icefs; }
detach # the namespace's copies of other mounts would keep their daemons alive
trap detach EXIT
mount -n -t tmpfs -o mode=755 none "$PWD" && cd "$PWD"
mount -n -t tmpfs none /run # where mount(8) keeps its notes
mkdir bin mnt && touch bin/icefs && mount --bind "$PROGRAM" bin/icefs
cp -r "$TABLE" table && cp "$KEYS" keys.json && chmod -R a+rX table && chmod 600 keys.json
PATH=$PWD/bin:$PATH
as() { setpriv --reuid "${1%:*}" --regid "${1#*:}" --clear-groups "${@:2}"; }
reads() { as "$1" head -qc4 "mnt/$DATA" 2>&1 | sed 's/.*: //' | grep .; }
`

// inMountNamespace runs a script as root in a mount namespace of its own, and returns its output.
func inMountNamespace(t *testing.T, script string) string {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can make a mount namespace and become other users")
	}
	requirePrograms(t, "fuse", "unshare", "setpriv", "bash", "mount", "findmnt")
	if said, err := exec.Command("unshare", "-m", "true").CombinedOutput(); err != nil {
		t.Skipf("there is no mount namespace to be had: %s", said)
	}
	dir, err := os.MkdirTemp("", "icefs") // only its owner can reach a t.TempDir
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.Remove(dir) })
	tb, p := testlake.Load(t, "parquet_basic"), newIcefs(t)
	p.Env = append(p.Env, "LC_ALL=C", "BASH_ENV=", "PROGRAM="+p.Path, "TABLE="+tb.Folder, "KEYS="+tb.KeyFile, "DATA="+tb.Path(tb.Live("data")[0].Location))
	p.Path, _ = exec.LookPath("unshare")
	p.Args, p.Dir = []string{"unshare", "-m", "--propagation", "private", "bash", "-c", namespaceSetup + script}, mounts.Resolve(dir)
	return p.finish(0).stdout
}

func TestFstab(t *testing.T) {
	assert.Equal(t, `icefs: 1 mount, ro, PAR1
fuse.icefs: 1 mount, ro, PAR1
writable: rw hello
remount: rw
remount,ro: ro
remount,rw: rw
ro,writable: ro
a dry run: 0
unknown flag: --refesh
left: 0
`, inMountNamespace(t, `
mkdir sbin && ln -s "$PWD/bin/icefs" sbin/mount.icefs && ln -s "$PWD/bin/icefs" sbin/mount.fuse.icefs
mount -t overlay -o "lowerdir=$PWD/sbin:$(realpath /sbin)" none /sbin
line() { echo "$PWD/table $PWD/mnt $1 key_file=$PWD/keys.json,$2 0 0" > fstab; }
count() { findmnt -n "$PWD/mnt" | wc -l; }
access() { findmnt -no OPTIONS "$PWD/mnt" | cut -d, -f1; }
for type in icefs fuse.icefs; do
	line $type defaults,rw,_netdev,x-systemd.automount,refresh=1m
	mount -T fstab -a
	mount -T fstab -a
	mount -T fstab -o remount "$PWD/mnt"
	mount -o remount,rw "$PWD/mnt"
	echo "$type: $(count) mount, $(access), $(reads 0:0)"
	umount mnt
done
line icefs writable
mount -T fstab "$PWD/mnt"
echo hello > mnt/note
echo "writable: $(access) $(cat mnt/note)"
for options in remount remount,ro remount,rw; do
	mount -T fstab -o $options "$PWD/mnt"
	echo "$options: $(access)"
done
umount mnt
line icefs ro,writable
mount -T fstab "$PWD/mnt"
echo "ro,writable: $(access)"
umount mnt
mount -f -T fstab "$PWD/mnt"
echo "a dry run: $(count)"
line icefs refesh=1m
mount -T fstab "$PWD/mnt" 2> said && exit 9
grep -o 'unknown flag: --refesh' said
echo "left: $(count)"
`))
}

func TestAllowOther(t *testing.T) {
	assert.Equal(t, `: Permission denied, Permission denied
--umask 0: Permission denied, Permission denied
--allow-other: PAR1, PAR1
--allow-other --umask 077: Permission denied, Permission denied
--allow-other --umask 027 --gid 4001: PAR1, Permission denied
--allow-other --umask 077 --uid 4002: Permission denied, PAR1
`, inMountNamespace(t, `
for flags in "" "--umask 0" --allow-other "--allow-other --umask "{077,"027 --gid 4001","077 --uid 4002"}; do
	icefs mount table mnt --key-file keys.json $flags
	test "$(reads 0:0)" = PAR1 # so that the kernel has it cached
	echo "$flags: $(reads 4001:4001), $(reads 4002:4002)"
	icefs unmount mnt
done
`))
}

func TestMountAsAnOrdinaryUser(t *testing.T) {
	requirePrograms(t, "fusermount3")
	assert.Equal(t, `PAR1, Permission denied
ro,nosuid,nodev
mounts: 0
needs the line user_allow_other
PAR1, PAR1
mounts: 0
`, inMountNamespace(t, `
mknod -m 666 fuse c 10 229 && mount --bind fuse /dev/fuse
touch fuse.conf && chmod 644 fuse.conf
if test -e /etc/fuse.conf; then mount --bind fuse.conf /etc/fuse.conf; fi
user=$(id -u nobody):$(id -g nobody)
chown $user mnt keys.json
as $user icefs mount table mnt --key-file keys.json
echo "$(reads $user), $(reads 4001:4001)"
findmnt -no OPTIONS -M "$PWD/mnt" | cut -d, -f1-3
as $user icefs unmount mnt
echo "mounts: $(findmnt -nt fuse.icefs | wc -l)"
as $user icefs mount table mnt --key-file keys.json --allow-other 2> said && exit 9
grep -o 'needs the line user_allow_other' said
echo user_allow_other > fuse.conf
as $user icefs mount table mnt --key-file keys.json --allow-other
echo "$(reads $user), $(reads 4001:4001)"
as $user icefs unmount mnt
echo "mounts: $(findmnt -nt fuse.icefs | wc -l)"
`))
}

func TestSystemdHearsWhenTheMountIsReady(t *testing.T) {
	t.Parallel()
	address := fmt.Sprint("@icefs-test-", os.Getpid(), "-", time.Now().UnixNano())
	socket, err := net.ListenPacket("unixgram", address)
	require.NoError(t, err)
	defer func() { _ = socket.Close() }()
	tb := testlake.Load(t, "parquet_basic")
	m := newTestMount(t, tb.Folder, append(tb.Flags(), "--foreground"))
	m.Env = append(m.Env, "NOTIFY_SOCKET="+address)
	m.start()
	require.NoError(t, socket.SetDeadline(time.Now().Add(patience)))
	message := make([]byte, 100)
	n, _, err := socket.ReadFrom(message)
	require.NoError(t, err, m.stderr.String())
	assert.Equal(t, "READY=1", string(message[:n]))
	m.assertFiles(tb, tb.Live("data")...)

	require.NoError(t, m.Process.Signal(syscall.SIGTERM))
	m.finish(0) // or `systemctl stop` would leave the unit failed
	assert.False(t, isMounted(m.dir))
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip(err)
	}
	program, err := os.Executable()
	require.NoError(t, err)
	unit := strings.ReplaceAll(string(testlake.ReadFile(t, "../../packaging/icefs@.service")), "/usr/bin/icefs", program)
	said, err := exec.Command("systemd-analyze", "verify", writeTestFile(t, filepath.Join(t.TempDir(), "icefs@orders.service"), unit)).CombinedOutput()
	assert.NoError(t, err, string(said))
	assert.NotContains(t, string(said), "icefs@")
}

func TestDaemonLogsWhereStatusSays(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	damaged := tb.Live("manifest")[0].Location
	testlake.Flip(t, tb.Stored(damaged), 100)
	for _, named := range []string{"", filepath.Join(t.TempDir(), "named.log")} {
		m := mountTable(t, tb, "--log-file="+named)
		log := filepath.Join(m.state, "icefs", "icefs.log")
		assertErrno(t, syscall.EIO, m.readError(tb.Path(damaged)))
		if named != "" {
			assert.NoFileExists(t, log)
			log = named
		}
		assert.Equal(t, mounts.Resolve(log), parseJSONLines[map[string]any](t, m.read(".icefs/status.json"))[0]["log_file"])
		assert.Contains(t, string(testlake.ReadFile(t, log)), " WARN "+m.dir+": read failed path="+tb.Path(damaged))
	}
}

func TestMountRefusesABadLogFile(t *testing.T) {
	t.Parallel()
	tb, dir := testlake.Copy(t, "parquet_basic"), newMountpoint(t)
	for log, code := range map[string]int{filepath.Join(tb.Folder, "log"): 2, filepath.Join(dir, "log"): 2, filepath.Join(tb.Lake, "absent", "log"): 1} {
		assert.Contains(t, runIcefs(t, code, tableArgs("mount", tb, dir, "--log-file", log)...).stderr, log)
		assert.NoFileExists(t, log)
		assert.False(t, isMounted(dir))
	}
}
