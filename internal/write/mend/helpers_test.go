package mend

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/scan"
	"icefs/internal/store"
	"icefs/internal/store/stores"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
	"icefs/internal/testkit/testtable"
)

func TestMain(m *testing.M) {
	testserver.IsolateClouds()
	os.Exit(m.Run())
}

type jsonObject = map[string]any

var dropping = RepairOptions{DropUnreadable: true}

// A fixture is a copy of one of Java's tables, in the layout that needs no catalog.
type fixture struct {
	*testlake.Table
	t       *testing.T
	options table.Options
	// s3 and proxy are set once the table is in a bucket.
	s3    *testserver.S3
	proxy *testserver.Proxy
}

func newFixture(t *testing.T, name string) *fixture {
	t.Helper()
	f := newCatalogFixture(t, name)
	document := f.ReadMetadata(t)
	for _, location := range f.Expected.MetadataFiles {
		require.NoError(t, os.RemoveAll(f.Stored(location)))
	}
	f.writeVersion(1, document)
	return f
}

// newCatalogFixture keeps Java's own metadata files.
func newCatalogFixture(t *testing.T, name string) *fixture {
	t.Helper()
	f := &fixture{Table: testlake.Copy(t, name), t: t}
	f.options = testtable.Options(t, f.Table)
	f.options.AllowDamage = true
	f.options.Mappings = []store.Mapping{store.NewMapping(testlake.Bucket, f.Lake)}
	return f
}

// toS3 moves the table to the location that it records, behind a proxy.
func (f *fixture) toS3() *fixture {
	f.s3 = testserver.FakeS3(f.t, "lake")
	f.s3.Upload(f.t, f.Lake, testlake.Bucket)
	f.proxy = testserver.NewProxy(f.t, f.s3.URL)
	f.options.Name, f.options.Mappings = f.Expected.Location, nil
	return f
}

func (f *fixture) versionPath(version int) string {
	return testtable.VersionPath(f.Table, version)
}

// writeVersion is another writer's commit.
func (f *fixture) writeVersion(version int, document jsonObject) {
	testtable.WriteVersion(f.t, f.Table, version, tablemeta.JSON(document))
}

func (f *fixture) write(path string, data []byte) {
	f.t.Helper()
	require.NoError(f.t, os.WriteFile(path, data, 0o600))
}

func (f *fixture) remove(file testlake.File) {
	f.t.Helper()
	require.NoError(f.t, os.Remove(f.Stored(file.Location)))
}

func (f *fixture) resize(file testlake.File, size int64) {
	f.t.Helper()
	require.NoError(f.t, os.Truncate(f.Stored(file.Location), size))
}

// newest returns a file of one kind that only the current snapshot has.
func (f *fixture) newest(kind string) testlake.File {
	f.t.Helper()
	files, previous := f.Live(kind), f.previous()
	at := slices.IndexFunc(files, func(file testlake.File) bool { return !slices.Contains(previous.Files, file.Location) })
	require.GreaterOrEqual(f.t, at, 0)
	return files[at]
}

func (f *fixture) previous() testlake.Snapshot { return f.Snapshots[len(f.Snapshots)-2] }

func (f *fixture) tryOpen() (*table.Table, error) {
	options := f.options
	if f.proxy != nil {
		options.Dialer = stores.NewDialer(storetest.Quick("s3", storetest.Patient, testserver.S3Properties(f.proxy.URL)))
	}
	return testtable.Open(f.t, options)
}

func (f *fixture) open() *table.Table {
	f.t.Helper()
	opened, err := f.tryOpen()
	require.NoError(f.t, err)
	return opened
}

func (f *fixture) plan(options RepairOptions) *Plan {
	f.t.Helper()
	plan, err := Repair(f.t.Context(), f.open(), options)
	require.NoError(f.t, err)
	return plan
}

func (f *fixture) apply(plan *Plan) {
	f.t.Helper()
	require.NoError(f.t, plan.Failure, wordsOf(plan))
	require.True(f.t, plan.Changes(), wordsOf(plan))
	result, err := plan.Apply(f.t.Context(), false)
	require.NoError(f.t, err)
	f.Metadata = result.Metadata
}

// repair requires a commit after which nothing is left to repair, and returns what its plan said.
func (f *fixture) repair(options RepairOptions) string {
	f.t.Helper()
	plan := f.plan(options)
	f.apply(plan)
	f.requireNothingToDo()
	return wordsOf(plan)
}

func (f *fixture) requireNothingToDo() {
	f.t.Helper()
	plan := f.plan(dropping)
	require.NoError(f.t, plan.Failure, wordsOf(plan))
	require.False(f.t, plan.Changes(), wordsOf(plan))
}

// refuse requires a plan that fails, and that cannot be applied.
func (f *fixture) refuse(options RepairOptions, says string) *Plan {
	f.t.Helper()
	plan := f.plan(options)
	require.ErrorContains(f.t, plan.Failure, says, wordsOf(plan))
	require.NotContains(f.t, wordsOf(plan), "is sound")
	require.False(f.t, plan.Changes())
	f.requireNoCommit(plan, plan.Failure)
	return plan
}

func (f *fixture) requireNoCommit(plan *Plan, want error) {
	f.t.Helper()
	before := testlake.Fingerprint(f.t, f.Lake)
	_, err := plan.Apply(f.t.Context(), false)
	require.ErrorIs(f.t, err, want)
	require.Equal(f.t, before, testlake.Fingerprint(f.t, f.Lake))
}

func (f *fixture) rows() []string {
	f.t.Helper()
	opened := f.open()
	current, err := opened.History().Selected()
	require.NoError(f.t, err)
	var out strings.Builder
	require.NoError(f.t, scan.Rows(f.t.Context(), &out, opened, &current, scan.Query{}))
	return slices.Collect(strings.Lines(out.String()))
}

func wordsOf(plan *Plan) string { return strings.Join(plan.Lines, "\n") }

func snapshotIn(document jsonObject, id int64) jsonObject {
	snapshots := document["snapshots"].([]any)
	return snapshots[slices.IndexFunc(snapshots, func(s any) bool { return fmt.Sprint(s.(jsonObject)["snapshot-id"]) == fmt.Sprint(id) })].(jsonObject)
}
