package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/keymeta"
)

func TestMountsThatStayUpAcrossARekey(t *testing.T) {
	t.Parallel()
	s := newWriteSite(t, "disk", "parquet_basic").committable()
	withOldKey := s.mount("--rw")
	runIcefs(t, 0, "keygen", "--key-id", "next", s.table.KeyFile)
	withBothKeys := s.mount("--rw")
	writeTestFile(t, withBothKeys.path("before"), "kept")
	runIcefs(t, 0, s.args("rekey", "--to-key-id", "next", "--apply")...)

	writeTestFile(t, withBothKeys.path("after"), "new")
	assert.Error(t, os.WriteFile(withOldKey.path("refused"), []byte("new"), 0o600))
	assert.Equal(t, "kept", string(withBothKeys.read("before")))
	withBothKeys.unmount()
	revokeAllBut(t, s.table.KeyFile, "next")
	assert.Equal(t, "kept", s.cat("before"))
	assert.Equal(t, "new", s.cat("after"))
	runIcefs(t, 0, s.args("verify")...)
}

func TestRekeyToAnotherKeyWithTheTablesOwnID(t *testing.T) {
	t.Parallel()
	s, other := newWriteSite(t, "disk", "parquet_basic"), filepath.Join(t.TempDir(), "other.json")
	runIcefs(t, 0, "keygen", "--key-id", testlake.MasterKeyID, other)
	refused := runIcefs(t, exitUsage, s.args("rekey", "--to-key-id", testlake.MasterKeyID, "--to-key-file", other)...)
	assert.Contains(t, refused.stderr, "an id that the table has never had")
}

func TestRekeyWhileJavaHoldsTheTableOpen(t *testing.T) {
	t.Parallel()
	hive := catalogtest.RealHive(t)
	sparkDefaults := writeTestFile(t, filepath.Join(t.TempDir(), "spark-defaults.conf"), "spark.hadoop.hive.metastore.uris "+hive.URI)
	h := realHive{hive, t, []string{"--catalog", "hive", "--conf-file", sparkDefaults, "--key-file", hive.KeyFile}}
	h.Ask(t, "hold events")
	h.Append(t)
	for _, step := range []struct{ to, ahead, afterwards, rows string }{
		{"second", "touch events", "append events 1", "30 435"},
		{"third", "begin events", "end events", "40 780"},
	} {
		before := h.metadata(h.Ask(t, step.ahead))
		runIcefs(t, 0, "keygen", "--key-id", step.to, h.KeyFile)
		h.commit("rekey", "events", "--to-key-id", step.to, "--apply")
		revokeAllBut(t, h.KeyFile, step.to)

		location := h.Ask(t, step.afterwards)
		require.NotContains(t, location, "error:")
		after := h.metadata(location)
		for _, snapshot := range after.Snapshots {
			kek := keymeta.NewRing(after.Keys, nil).Chain(snapshot.Key)[0]
			assert.Equal(t, step.to, kek.EncryptedByID)
			assert.False(t, slices.ContainsFunc(before.Keys, func(old keymeta.Entry) bool { return old.KeyID == kek.KeyID }))
		}
		assert.Equal(t, step.rows, h.Ask(t, "read events"))
		runIcefs(t, 0, slices.Concat([]string{"verify", "db.events", "--strict"}, h.flags)...)
	}
	h.Ask(t, "release events")
	h.commit("append", "events", idFile(t, 1000))
	h.assertJavaGoesOn("events", "41 1780")
}

func TestRekeyThroughJavasRESTCatalog(t *testing.T) {
	t.Parallel()
	server := catalogtest.RealREST(t)
	tb := testlake.Copy(t, "parquet_basic")
	metadata, _ := encryptedCopy(t, "parquet_basic", tb.KeyFile)
	server.Register(t, "events", metadata)
	flags := []string{"db.events", "--catalog", "rest", "--conf", "uri=" + server.URI, "--key-file", tb.KeyFile}
	runIcefs(t, 0, "keygen", "--key-id", "next", tb.KeyFile)
	runIcefs(t, 0, slices.Concat([]string{"rekey"}, flags, []string{"--to-key-id", "next", "--apply"})...)
	revokeAllBut(t, tb.KeyFile, "next")
	assert.EqualValues(t, tb.Current.RowCount, strings.Count(runIcefs(t, 0, append([]string{"rows"}, flags...)...).stdout, "\n"))
}
