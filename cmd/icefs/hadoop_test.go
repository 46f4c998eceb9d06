package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

func TestHadoopBehindKerberos(t *testing.T) {
	t.Parallel()
	kdc := testserver.Kerberos(t, "ann", catalogtest.HDFSPrincipal, catalogtest.HivePrincipal, catalogtest.WebPrincipal)
	cache := filepath.Join(t.TempDir(), "tickets")
	keytab := []string{"--conf", "kerberos.keytab=" + kdc.Keytab, "--conf", "kerberos.principal=ann"}
	var confDir string
	run := func(t *testing.T, code int, args ...[]string) icefsResult {
		t.Helper()
		p := newIcefs(t, slices.Concat(args...)...)
		p.Env = append(p.Env, "KRB5_CONFIG="+kdc.Config, "KRB5CCNAME=FILE:"+cache, "HADOOP_CONF_DIR="+confDir)
		return p.finish(code)
	}
	// assertLogins runs a command that reads with every kind of login.
	assertLogins := func(t *testing.T, command ...string) {
		require.NoError(t, os.RemoveAll(cache))
		assert.Contains(t, run(t, exitTable, command).stderr, "run kinit")
		writeTestFile(t, cache, "\x05\x04 damaged")
		assert.Contains(t, run(t, exitTable, command).stderr, "run kinit")
		kdc.Kinit(t, "ann", "2s", cache)
		time.Sleep(2 * time.Second)
		assert.Contains(t, run(t, exitTable, command).stderr, "the ticket expired")
		run(t, 0, command, keytab)
		kdc.Kinit(t, "ann", "1h", cache)
		run(t, 0, command)
	}

	t.Run("HDFS", func(t *testing.T) {
		const location = "hdfs://pair/lake/t"
		var cluster *catalogtest.Server
		cluster, confDir = catalogtest.RealHDFS(t, kdc)
		tb, plain := testlake.Load(t, "deletes"), exportDest(t)
		key := []string{"--key-file", tb.KeyFile}
		run(t, 0, []string{"encrypt", tb.Folder, location, "--key-id", testlake.MasterKeyID}, key, keytab)
		assertLogins(t, "verify", "--strict", location, key[0], key[1])
		run(t, 0, []string{"export", location, plain, "--all-snapshots"}, key)
		assertScans(t, tb, plain, tb.Snapshots...)

		assert.Contains(t, run(t, exitFailed, []string{"append", location, idFile(t, 1)}, key).stderr, "use --catalog")
		assert.Contains(t, run(t, exitFailed, []string{"mount", "--rw", location, newMountpoint(t)}, key).stderr, "without --rw")
		confDir = t.TempDir()
		assert.Contains(t, run(t, exitTable, []string{"ls", cluster.URI + "/lake/t", "--conf", "hdfs.retry.num-retries=0"}, key).stderr, "HADOOP_CONF_DIR")
	})
	t.Run("Hive", func(t *testing.T) {
		hive := catalogtest.HiveBehindKerberos(t, kdc)
		plain := []string{"--catalog", "hive", "--key-file", hive.KeyFile, "--conf", "uri=" + strings.Replace(hive.URI, "127.0.0.1", "localhost", 1)}
		flags := append(slices.Clone(plain), "--conf", "hive.metastore.sasl.enabled=true")
		assertLogins(t, append([]string{"verify", "db.events"}, flags...)...)
		run(t, 0, []string{"append", "db.events", idFile(t, 1000)}, flags)
		assert.Equal(t, "11 1045", hive.Ask(t, "read events"))

		assert.Contains(t, run(t, exitTable, []string{"ls", "db.events"}, plain).stderr, "hive.metastore.sasl.enabled")
		wrong := []string{"ls", "db.events", "--conf", "hive.metastore.kerberos.principal=" + catalogtest.HDFSPrincipal}
		assert.Contains(t, run(t, exitTable, wrong, flags).stderr, "check hive.metastore.kerberos.principal")
	})
}
