package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

// assertRepaired has repair write a metadata file in which the current snapshot is sound, and returns that file.
func assertRepaired(t *testing.T, tb *testlake.Table, rows int64, says string, flags ...string) (metadata string) {
	t.Helper()
	before := testlake.Fingerprint(t, tb.Lake)
	assert.Contains(t, runIcefs(t, 0, tableArgs("repair", tb, flags...)...).stdout, says)
	require.Equal(t, before, testlake.Fingerprint(t, tb.Lake), "a plan changes nothing")
	metadata = strings.TrimSpace(runIcefs(t, 0, tableArgs("repair", tb, append(flags, "--apply", "--detached")...)...).stdout)
	assert.Subset(t, testlake.Fingerprint(t, tb.Lake), before)
	runIcefs(t, 0, append([]string{"verify", metadata, "--snapshot", "main"}, tb.Flags()...)...)
	assert.Len(t, runLines(t, append([]string{"rows", metadata}, tb.Flags()...)...), int(rows))
	return metadata
}

// assertNotRepaired checks that repair gives its reason, and commits nothing even if it may drop files.
func assertNotRepaired(t *testing.T, tb *testlake.Table, says string) {
	t.Helper()
	before := testlake.Fingerprint(t, tb.Lake)
	result := runIcefs(t, exitFailed, tableArgs("repair", tb, "--drop-unreadable", "--apply", "--detached")...)
	assert.Contains(t, result.stderr, says)
	assert.Equal(t, before, testlake.Fingerprint(t, tb.Lake))
}

// committable gives a site's table the layout that needs no catalog.
func (s *writeSite) committable() *writeSite {
	copied := new(*s)
	copied.location += "-committable"
	runIcefs(s.t, 0, s.args("encrypt", copied.location, "--key-id", testlake.MasterKeyID)...)
	return copied
}

func (s *writeSite) remove(name string) {
	if s.s3 == nil {
		require.NoError(s.t, os.Remove(filepath.Join(s.location, name)))
	} else {
		s.s3.Delete(s.t, s.location+"/"+name)
	}
}

func (s *writeSite) rowCount() int64 {
	return int64(strings.Count(runIcefs(s.t, 0, s.args("rows")...).stdout, "\n"))
}

func TestRepairDropsOnlyWhatIsLost(t *testing.T) {
	t.Parallel()
	onDiskAndS3(t, func(t *testing.T, source *writeSite) {
		s, victim := source.committable(), addedByCurrent(t, source.table, "data")
		path, before := s.table.Path(victim.Location), s.names()
		assert.Contains(t, runIcefs(t, 0, s.args("repair", "--drop-unreadable", "--apply")...).stderr, "nothing to repair")
		if s.proxy != nil {
			s.proxy.Inject(testserver.On("", filepath.Base(path)), testserver.Always, testserver.Answer(403, "text/plain", ""))
			assert.Contains(t, runIcefs(t, exitFailed, s.args("repair", "--drop-unreadable", "--apply")...).stderr, "a failure that may pass")
			s.proxy.Heal()
		}
		require.Equal(t, before, s.names())

		s.remove(path)
		for _, command := range [][]string{{"verify"}, {"log"}, {"explain", path}} {
			said := strings.Split(strings.TrimSpace(runIcefs(t, anyExit, s.args(command[0], command[1:]...)...).stderr), "\n")
			assert.Contains(t, said[len(said)-1], "icefs repair "+s.location, command)
		}
		assert.Contains(t, runIcefs(t, exitFailed, s.args("repair", "--apply")...).stderr, "--drop-unreadable")
		assert.Contains(t, runIcefs(t, 0, s.args("repair", "--drop-unreadable", "--apply")...).stderr, fmt.Sprintf("lose %d row", victim.RecordCount))
		assert.Equal(t, s.table.Current.RowCount-victim.RecordCount, s.rowCount())
	})
}

func TestRekeyKeepsTheFilesThatAMountWrote(t *testing.T) {
	t.Parallel()
	s := newWriteSite(t, "disk", "deletes").committable()
	m := s.mount("--rw")
	writeTestFile(t, m.path("notes"), "kept")
	m.unmount()
	runIcefs(t, 0, "keygen", "--key-id", "next", s.table.KeyFile)
	assert.Contains(t, runIcefs(t, 0, s.args("rekey", "--to-key-id", "next")...).stdout, "no answer to a leaked key")
	runIcefs(t, exitKey, s.args("rekey", "--to-key-id", "absent", "--apply")...)
	runIcefs(t, 0, s.args("rekey", "--to-key-id", "next", "--apply")...)
	revokeAllBut(t, s.table.KeyFile, "next")
	runIcefs(t, 0, s.args("verify")...)
	assert.Equal(t, "kept", s.cat("notes"))
	assert.Equal(t, s.table.Current.RowCount, s.rowCount())
}

// finishEither runs a command that may be killed, and requires that state then says what it said before or after.
func finishEither[T any](c *crash, args []string, state func() T, before, after T) {
	c.finish(c.start(newIcefs(c.t, args...)))
	if c.at == 0 {
		assert.Equal(c.t, after, state())
	} else {
		assert.Contains(c.t, []T{before, after}, state())
	}
}

func TestCrashOfRollback(t *testing.T) {
	crashAtEveryWrite(t, "parquet_basic", func(t *testing.T, c *crash) {
		s, first := c.committable(), c.table.Snapshots[0]
		finishEither(c, s.args("rollback", fmt.Sprint(first.ID), "--apply"), s.rowCount, c.table.Current.RowCount, first.RowCount)
	})
}

func TestCrashOfRepair(t *testing.T) {
	crashAtEveryWrite(t, "parquet_basic", func(t *testing.T, c *crash) {
		s, victim := c.committable(), addedByCurrent(t, c.table, "data")
		s.remove(c.table.Path(victim.Location))
		args, commits := s.args("repair", "--drop-unreadable", "--apply"), func() int { return len(runLines(t, s.args("log", "--json")...)) }
		finishEither(c, args, commits, len(c.table.Snapshots), len(c.table.Snapshots)+1)
		runIcefs(t, 0, args...)
		assert.Equal(t, c.table.Current.RowCount-victim.RecordCount, s.rowCount())
	})
}

func TestCrashOfRekey(t *testing.T) {
	crashAtEveryWrite(t, "parquet_basic", func(t *testing.T, c *crash) {
		s := c.committable()
		m := s.mount("--rw")
		writeTestFile(t, m.path("notes"), "kept")
		m.unmount()
		runIcefs(t, 0, "keygen", "--key-id", "next", c.table.KeyFile)
		args := s.args("rekey", "--to-key-id", "next", "--apply")
		c.finish(c.start(newIcefs(t, args...)))
		runIcefs(t, 0, s.args("verify")...)
		runIcefs(t, 0, args...)
		revokeAllBut(t, c.table.KeyFile, "next")
		runIcefs(t, 0, s.args("verify")...)
		assert.Equal(t, "kept", s.cat("notes"))
	})
}

func TestCrashOfAConvertingAppend(t *testing.T) {
	crashAtEveryWrite(t, "parquet_basic", func(t *testing.T, c *crash) {
		s, before := c.committable(), c.table.Current.RowCount
		finishEither(c, slices.Concat(s.args("append"), []string{narrowIDFile(t, 7)}), s.rowCount, before, before+1)
	})
}

// trinodb/trino#25481
func TestRepairInABucketThatRefusesToList(t *testing.T) {
	t.Parallel()
	s, notAllowed := newWriteSite(t, "s3", "parquet_basic"), testserver.Answer(405, "application/xml", "<Error><Code>MethodNotAllowed</Code></Error>")
	victim := addedByCurrent(t, s.table, "data")
	s.remove(s.table.Path(victim.Location))
	s.proxy.Inject(func(r testserver.Request) bool { return r.Query.Has("list-type") }, testserver.Always, notAllowed)
	s.location = s.table.Expected.CurrentMetadata
	s.mount().assertFiles(s.table, s.table.Live("manifest")...)
	s.location = strings.TrimSpace(runIcefs(t, 0, s.args("repair", "--drop-unreadable", "--apply", "--detached")...).stdout)
	assert.Equal(t, s.table.Current.RowCount-victim.RecordCount, s.rowCount())
}
