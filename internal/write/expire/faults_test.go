package expire

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/load"
	"icefs/internal/write/sweep"
)

var errDown = errors.New("the store is down")

// atEach runs a scenario with the first of some requests failing, then the second, and so on until it has none to fail.
func atEach(t *testing.T, name string, ops string, staysDown bool, check func(f *fixture, err error)) {
	for at := int64(1); ; at++ {
		f := inFolder(t, name)
		dead := f.onlyOld("manifest-list")
		f.write(path.Dir(dead)+"/."+path.Base(dead)+".crc", "crc")
		var count atomic.Int64
		f.hook(func(op, _ string) error {
			if slices.Contains(strings.Fields(ops), op) && count.Add(1) == at || staysDown && count.Load() >= at {
				return errDown
			}
			return nil
		}, nil)
		err := f.try(onlyHeads)
		f.wrap = nil
		check(f, err)
		if count.Load() < at {
			require.Greater(t, at, int64(5))
			return
		}
	}
}

func finishedBySecondRun(f *fixture, _ error) {
	require.Subset(f.t, f.paths(), f.javaNeeds())
	require.FileExists(f.t, f.at(fmt.Sprintf("metadata/v%s.metadata.json", testlake.ReadFile(f.t, f.at("metadata/version-hint.text")))))
	require.NoError(f.t, f.try(onlyHeads))
	require.Len(f.t, f.retained(), 1)
	f.requireOnlyNeeded()
	require.Equal(f.t, "metadata/v"+string(testlake.ReadFile(f.t, f.at("metadata/version-hint.text")))+".metadata.json", f.open().Source().Name)
}

func TestASecondRunFinishesAfterACrashAtEveryWrite(t *testing.T) {
	t.Parallel()
	atEach(t, "deletes", "create remove", true, finishedBySecondRun)
}

func TestOneFailedRequestLosesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, ops := range []string{"stat", "open", "list create remove"} {
		t.Run(ops, func(t *testing.T) {
			t.Parallel()
			atEach(t, "plain_v1", ops, false, finishedBySecondRun)
		})
	}
}

func TestACommitThatTheListingAndTheHintLackStopsTheSweep(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "parquet_basic")
	newest := strings.TrimPrefix(f.Metadata, f.Folder+"/")
	f.write("metadata/version-hint.text", fmt.Sprint(len(f.Expected.MetadataFiles)-1))
	f.age()
	f.hook(func(string, string) error { return nil }, func(name string) bool { return name == newest })
	f.refuse(withOrphans, "listing lacks it")
}

func TestALaggingListingDoesNotHideANestedTable(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "parquet_basic")
	f.write("inner/metadata/v1.metadata.json", "{}")
	f.write("inner/data/x.parquet", "PAR1")
	f.age()
	f.hook(func(string, string) error { return nil }, func(name string) bool { return name == "inner/metadata" })
	f.expire(withOrphans)
	assert.FileExists(t, f.at("inner/data/x.parquet"))
}

func TestWhatIsCommittedDuringTheSearchStays(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "parquet_basic")
	f.write("data/adopted.stats", "PFA1")
	f.age()
	other, once := *f, sync.Once{}
	f.hook(func(op, name string) error {
		if op == "list" && name == "data" {
			once.Do(func() {
				other.commit(commit.Options{}, update.SetPartitionStatistics{File: fmt.Appendf(nil,
					`{"snapshot-id":%d,"statistics-path":"%s/data/adopted.stats","file-size-in-bytes":4}`, f.Current.ID, f.Expected.Location)})
			})
		}
		return nil
	}, nil)
	f.sweep(sweep.Options{Orphans: true})
	assert.FileExists(t, f.at("data/adopted.stats"))
}

func TestTheListOfAKeyThatHasJustArrivedStays(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "parquet_basic")
	c, err := commit.Begin(t.Context(), f.open(), commit.Options{MasterKeyID: testlake.MasterKeyID})
	require.NoError(t, err)
	_, err = c.Publish(t.Context(), func(ctx context.Context) (*update.Transaction, error) {
		tx := new(update.Transaction)
		err := c.AddSnapshot(ctx, tx, commit.OnMain(c.Table.Meta(), "append"))
		tx.Updates = slices.DeleteFunc(tx.Updates, func(u update.Update) bool { _, isKey := u.(update.AddKey); return !isKey })
		return tx, err
	})
	require.NoError(t, err)
	lists := func() int {
		return len(slices.DeleteFunc(f.paths(), func(name string) bool { return !strings.Contains(name, "snap-") }))
	}
	options := Options{OlderThan: withOrphans.OlderThan}
	f.expire(options)
	assert.Equal(t, 4, lists())
	options.Now = time.Now().Add(2 * sweep.RetryTime)
	f.expire(options)
	assert.Equal(t, 3, lists())
}

// input returns a plain file that fits the table.
func (f *fixture) input() string {
	opened, name := f.open(), path.Join(f.t.TempDir(), "in.parquet")
	plain, err := opened.Files().OpenPath(f.t.Context(), f.Path(f.Live("data")[0].Location))
	require.NoError(f.t, err)
	data := make([]byte, plain.Size())
	_, err = plain.ReadAt(data, 0)
	require.NoError(f.t, errors.Join(err, plain.Close(), os.WriteFile(name, data, 0o600)))
	return name
}

func TestAppendsGoOnBesideExpiries(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "parquet_basic")
	input, appended := f.input(), 0
	var done atomic.Bool
	var expiries sync.WaitGroup
	for range 2 {
		expiries.Go(func() {
			for !done.Load() {
				_ = f.try(onlyHeads) // one may find its snapshots gone
			}
		})
	}
	for range 15 {
		opened, err := f.tryOpen()
		if err == nil {
			_, err = load.Append(t.Context(), opened, []string{input}, load.Options{Options: commit.Options{MasterKeyID: testlake.MasterKeyID}})
		}
		if assert.NoError(t, err) {
			appended++
		}
	}
	done.Store(true)
	expiries.Wait()
	f.expire(onlyHeads)
	f.requireSound()
	assert.Equal(t, fmt.Sprint(len(f.Live("data"))+appended), f.open().Meta().Current().Summary["total-data-files"])
}

func TestAnAppendOnAVersionThatHasBeenSweptGoesOn(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "parquet_basic")
	input, stale, options := f.input(), f.open(), load.Options{Options: commit.Options{MasterKeyID: testlake.MasterKeyID}}
	_, err := load.Append(t.Context(), f.open(), []string{input}, options)
	require.NoError(t, err)
	f.expire(onlyHeads)
	_, err = load.Append(t.Context(), stale, []string{input}, options)
	require.NoError(t, err)
	f.requireSound()
}
