package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/thrift/lib/go/thrift"
	metastore "github.com/beltran/gohive/hive_metastore"
	"github.com/stretchr/testify/assert"

	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
)

func TestACommitThroughAFailingMetastore(t *testing.T) {
	t.Parallel()
	refusal := &metastore.MetaException{Message: "the database is down"}
	for name, c := range map[string]struct {
		method             string
		takesEffect        bool
		failure            error
		code               int
		committed, keepsIt bool
		says               string
	}{
		"the answer to the lock is lost":   {"lock", true, catalogtest.ErrHangUp, exitFailed, false, false, "cannot lock it"},
		"the lock expires":                 {"heartbeat", false, &metastore.NoSuchLockException{}, 0, true, true, "Appended"},
		"the answer to the commit is lost": {"alter", true, catalogtest.ErrHangUp, 0, true, true, "Appended"},
		"the commit is lost on its way":    {"alter", false, catalogtest.ErrHangUp, exitFailed, false, true, "icefs log"},
		"an error follows the commit":      {"alter", true, refusal, 0, true, true, "Appended"},
		"the commit is refused":            {"alter", false, refusal, exitFailed, false, false, "nothing was committed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := liveTable(t, nil)
			hive := catalogtest.Hive(t, tb.Metadata)
			var once sync.Once
			around := func(method string, call func() error) error {
				fails := false
				if method == c.method {
					once.Do(func() { fails = true })
				}
				if !fails {
					return call()
				} else if c.takesEffect {
					_ = call()
				}
				return c.failure
			}
			hive.With(func(s *catalogtest.State) { s.Around = around })
			flags, dataFiles := slices.Concat(catalogFlags("hive", hive.Properties), tb.Flags()), func() int {
				return strings.Count(fmt.Sprint(testlake.Fingerprint(t, tb.Folder)), ".parquet")
			}
			rows, files := tb.Current.RowCount, dataFiles()
			assert.Contains(t, runIcefs(t, c.code, append([]string{"append", catalogtest.Name, idFile(t, 7)}, flags...)...).stderr, c.says)
			if c.committed {
				rows++
			}
			if c.keepsIt {
				files++
			}
			assert.Len(t, runLines(t, append([]string{"rows", catalogtest.Name}, flags...)...), int(rows))
			assert.Equal(t, files, dataFiles())
			assert.Empty(t, hive.State().Locks)
		})
	}
}

func TestACommitWaitsForTheLockOnlyOnce(t *testing.T) {
	t.Parallel()
	tb := liveTable(t, nil)
	hive := catalogtest.Hive(t, tb.Metadata)
	var requests atomic.Int32
	hive.With(func(s *catalogtest.State) {
		s.Locks = []catalogtest.Lock{{ID: -1, Agent: "another writer"}}
		s.Around = func(method string, call func() error) error {
			if method == "lock" {
				requests.Add(1)
			}
			return call()
		}
	})
	flags := catalogFlags("hive", hive.Properties, append(tb.Flags(), "--conf", "iceberg.hive.lock-timeout-ms=50")...)
	assertRefused(t, tb.Lake, "have held its lock for 50ms", flags, "append", catalogtest.Name, idFile(t, 7))
	assert.EqualValues(t, 1, requests.Load())
	assert.Len(t, hive.State().Locks, 1)
}

func TestAMetastoreWithoutLocks(t *testing.T) {
	t.Parallel()
	tb := liveTable(t, nil)
	hive := catalogtest.Hive(t, tb.Metadata)
	hive.With(func(s *catalogtest.State) {
		s.Around = func(method string, call func() error) error {
			if method == "lock" {
				return thrift.NewTApplicationException(thrift.INTERNAL_ERROR, "no table HIVE_LOCKS")
			}
			return call()
		}
	})
	flags := catalogFlags("hive", hive.Properties, tb.Flags()...)
	assertRefused(t, tb.Lake, "HIVE-26882", flags, "append", catalogtest.Name, idFile(t, 7))
	runIcefs(t, 0, append(flags, "append", catalogtest.Name, idFile(t, 7), "--conf", "iceberg.engine.hive.lock-enabled=false")...)
}
