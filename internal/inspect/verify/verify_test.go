package verify

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testlake"
	"icefs/kms"
)

// A readHook sees each read of a data file, and may fail it. closed ends with the object.
type readHook func(name string, off int64, size int, closed <-chan struct{}) error

// hookedStore shows a local folder as a remote store.
type hookedStore struct {
	store.Store
	location string
	hook     readHook
}

func (s hookedStore) Capabilities() store.Capabilities {
	return store.Capabilities{Slow: true, Flat: true}
}
func (s hookedStore) URI(name string) string { return store.Join(s.location, name) }

func (s hookedStore) Open(ctx context.Context, name string) (store.Object, error) {
	object, err := s.Store.Open(ctx, name)
	if err != nil || !strings.HasPrefix(name, "data/") {
		return object, err
	}
	alive, stop := context.WithCancel(ctx)
	return hookedObject{object, name, s.hook, alive.Done(), stop}, nil
}

type hookedObject struct {
	store.Object
	name   string
	hook   readHook
	closed <-chan struct{}
	stop   func()
}

func (o hookedObject) Remote() bool { return true }
func (o hookedObject) Close() error { o.stop(); return o.Object.Close() }

func (o hookedObject) ReadAt(p []byte, off int64) (int, error) {
	if err := o.hook(o.name, off, len(p), o.closed); err != nil {
		return 0, err
	}
	return o.Object.ReadAt(p, off)
}

// openTable opens a table on disk, or with a hook as a remote one.
func openTable(t *testing.T, tb *testlake.Table, hook readHook) *table.Table {
	t.Helper()
	keys, err := kms.OpenKeyFile(tb.KeyFile)
	require.NoError(t, err)
	var local store.Dialer
	options := table.Options{Name: tb.Folder, KMS: keys, Dialer: &local}
	if hook != nil {
		options.Name = tb.Expected.Location
		options.Dialer = storetest.Dialer(func(ctx context.Context, location string) (store.Store, error) {
			folder, err := local.Open(ctx, filepath.Join(tb.Lake, strings.TrimPrefix(location, testlake.Bucket)))
			return &hookedStore{folder, location, hook}, err
		})
	}
	opened, err := table.Open(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { opened.Close(); _ = local.Close() })
	return opened
}

// findingsOf leaves out the files that nothing refers to.
func findingsOf(t *testing.T, opened *table.Table, options Options) (findings []Finding) {
	t.Helper()
	_, err := Run(t.Context(), opened, options, func(finding Finding) error {
		if finding.Location != nil {
			findings = append(findings, finding)
		}
		return nil
	})
	require.NoError(t, err)
	return findings
}

// problemsOf makes only the pass over the files' bytes.
func problemsOf(t *testing.T, opened *table.Table, options Options) map[string]error {
	t.Helper()
	health, err := Health(t.Context(), opened, options)
	require.NoError(t, err)
	return health.Problems
}

func splitSmallFiles(t *testing.T) {
	local, remote := localRange, remoteRange
	localRange, remoteRange = 1024, 1024
	t.Cleanup(func() { localRange, remoteRange = local, remote })
}

func TestAFailingStoreIsNeverDamage(t *testing.T) {
	for _, name := range []string{"avro_data", "parquet_rich", "plain", "position_deletes"} {
		for _, where := range []string{"start", "middle", "end"} {
			t.Run(name+"/"+where, func(t *testing.T) {
				tb := testlake.Load(t, name)
				victim := tb.Live("data")[0]
				bad := map[string]int64{"middle": victim.StoredSize / 2, "end": victim.StoredSize - 1}[where]
				findings := findingsOf(t, openTable(t, tb, func(name string, off int64, size int, _ <-chan struct{}) error {
					if name == tb.Path(victim.Location) && off <= bad && bad < off+int64(size) {
						return syscall.EIO
					}
					return nil
				}), Options{})
				var failures []string
				for _, finding := range findings {
					if finding.Severity == Error {
						failures = append(failures, string(finding.Code)+" "+*finding.Location)
					}
				}
				assert.Equal(t, []string{"unreadable " + victim.Location}, failures)
			})
		}
	}
}

func TestRangesFindWhatOnePassFinds(t *testing.T) {
	tb := testlake.Copy(t, "parquet_rich")
	check := func(t *testing.T) {
		whole := findingsOf(t, openTable(t, tb, nil), Options{})
		require.NotEmpty(t, whole)
		splitSmallFiles(t)
		assert.Equal(t, whole, findingsOf(t, openTable(t, tb, nil), Options{}))
	}
	t.Run("sound", check)
	for _, file := range tb.Live("data") {
		testlake.Flip(t, tb.Stored(file.Location), file.StoredSize/3)
	}
	t.Run("damaged", check)
}

func TestRemoteReadsAreLargeAndQuickMakesNone(t *testing.T) {
	tb := testlake.Load(t, "avro_data")
	big := tb.Live("data")[0]
	var mu sync.Mutex
	var sizes []int
	var advanced int64
	opened := openTable(t, tb, func(name string, _ int64, size int, _ <-chan struct{}) error {
		mu.Lock()
		defer mu.Unlock()
		if name == tb.Path(big.Location) {
			sizes = append(sizes, size)
		}
		return nil
	})
	assert.Empty(t, findingsOf(t, opened, Options{Quick: true}))
	assert.Empty(t, sizes)
	assert.Empty(t, problemsOf(t, opened, Options{Advance: func(n int64) { mu.Lock(); advanced += n; mu.Unlock() }}))
	assert.Equal(t, []int{8, int(big.StoredSize) - 8}, sizes, "the header, and all three blocks at once")
	assert.Equal(t, opened.Files().Index().Progress().Bytes, advanced)
}

func TestThePagesOfPlainParquetShareARequest(t *testing.T) {
	tb := testlake.Load(t, "plain")
	file, reads := tb.Live("data")[0], 0
	assert.Empty(t, problemsOf(t, openTable(t, tb, func(name string, _ int64, _ int, _ <-chan struct{}) error {
		if name == tb.Path(file.Location) {
			reads++
		}
		return nil
	}), Options{}))
	assert.LessOrEqual(t, reads, 6, "the ends and the footer, for the envelope and for the rows, and then the whole")
}

func TestTheBlocksOfOneFileAreReadAtOnce(t *testing.T) {
	splitSmallFiles(t)
	tb := testlake.Load(t, "avro_data")
	meeting := make(chan struct{})
	opened := openTable(t, tb, func(_ string, _ int64, size int, _ <-chan struct{}) error {
		if size > 1<<20 { // each of the two full blocks waits for the other
			select {
			case meeting <- struct{}{}:
			case <-meeting:
			}
		}
		return nil
	})
	assert.Empty(t, problemsOf(t, opened, Options{}))
}

func TestCancellingEndsAReadThatHangsAndBlamesNoFile(t *testing.T) {
	for _, name := range []string{"avro_data", "parquet_basic", "plain"} {
		ctx, cancel := context.WithCancel(t.Context())
		opened := openTable(t, testlake.Load(t, name), func(_ string, _ int64, size int, closed <-chan struct{}) error {
			if size <= 8 {
				return nil
			}
			cancel()
			<-closed
			return errors.New("closed")
		})
		_, err := Run(ctx, opened, Options{}, func(finding Finding) error {
			assert.NotEqual(t, Error, finding.Severity, finding.Message)
			return nil
		})
		assert.ErrorIs(t, err, context.Canceled, name)
	}
}

func TestAFailingReportStopsTheRun(t *testing.T) {
	calls := 0
	_, err := Run(t.Context(), openTable(t, testlake.Load(t, "upgraded"), nil), Options{}, func(Finding) error {
		calls++
		return syscall.ENOSPC
	})
	assert.ErrorIs(t, err, syscall.ENOSPC)
	assert.Equal(t, 1, calls)
}
