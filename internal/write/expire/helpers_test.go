package expire

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"icefs/internal/catalog"
	"icefs/internal/inspect/verify"
	"icefs/internal/store"
	"icefs/internal/store/stores"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
	"icefs/internal/testkit/testtable"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/mend"
)

func TestMain(m *testing.M) {
	testserver.IsolateClouds()
	os.Exit(m.Run())
}

type jsonObject = map[string]any

var (
	// onlyHeads has a present of its own, so that it does not matter when Java wrote the tables.
	onlyHeads   = Options{OlderThan: new(time.Duration(0)), Keep: 1, Now: time.Now().Add(2 * time.Hour)}
	withOrphans = Options{OlderThan: new(100 * 365 * day), Orphans: true}
)

// A fixture is a copy of one of Java's tables.
type fixture struct {
	*testlake.Table
	t       *testing.T
	options table.Options
	// wrap, if set, stands between icefs and the folder.
	wrap func(store.Store) store.Store
	s3   *testserver.S3
}

// inCatalog keeps Java's names for the metadata files.
func inCatalog(t *testing.T, name string) *fixture {
	t.Helper()
	f := &fixture{Table: testlake.Copy(t, name), t: t}
	f.options = testtable.Options(t, f.Table)
	require.NoError(t, os.Remove(f.at("expected.json")))
	return f
}

// inFolder renames them to vN.
func inFolder(t *testing.T, name string) *fixture {
	t.Helper()
	f := inCatalog(t, name)
	for i, location := range f.Expected.MetadataFiles {
		testtable.WriteVersion(t, f.Table, i+1, testlake.ReadFile(t, f.Stored(location)))
		require.NoError(t, os.Remove(f.Stored(location)))
	}
	return f
}

func inHive(t *testing.T, name string) *fixture {
	f := inCatalog(t, name)
	f.s3 = testserver.FakeS3(t, "lake")
	f.s3.Upload(t, f.Lake, testlake.Bucket)
	hive := catalogtest.Hive(t, f.Expected.CurrentMetadata)
	hive.With(func(s *catalogtest.State) { s.Parameters["encryption.key-id"] = testlake.MasterKeyID })
	f.useCatalog("hive", hive.Properties, catalogtest.Name)
	return f
}

func (f *fixture) useCatalog(kind string, properties map[string]string, name string) {
	client, err := catalog.New(kind, properties)
	require.NoError(f.t, err)
	f.options.Catalog, err = client.Table(name)
	require.NoError(f.t, err)
}

func (f *fixture) at(path string) string { return filepath.Join(f.Folder, path) }

func (f *fixture) write(path, content string) {
	f.t.Helper()
	require.NoError(f.t, os.MkdirAll(filepath.Dir(f.at(path)), 0o700))
	require.NoError(f.t, os.WriteFile(f.at(path), []byte(content), 0o600))
}

// edit changes the current metadata file in place.
func (f *fixture) edit(change func(document jsonObject)) {
	f.t.Helper()
	document := f.ReadMetadata(f.t)
	change(document)
	require.NoError(f.t, os.WriteFile(f.Metadata, tablemeta.JSON(document), 0o600))
}

func (f *fixture) setProperty(name, value string) {
	f.edit(func(document jsonObject) { document["properties"].(jsonObject)[name] = value })
}

// age makes every file look older than any orphan must be.
func (f *fixture) age() {
	for _, path := range f.paths() {
		require.NoError(f.t, os.Chtimes(f.at(path), time.Time{}, time.Now().Add(-4*day)))
	}
}

func (f *fixture) paths() (paths []string) {
	require.NoError(f.t, fs.WalkDir(os.DirFS(f.Folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func (f *fixture) tryOpen() (*table.Table, error) {
	options := f.options
	if f.s3 != nil {
		options.Dialer = stores.NewDialer(testserver.S3Properties(f.s3.URL))
	}
	if f.wrap != nil {
		options.Name, options.Dialer = storetest.Wrapping(f.t, f.Folder, f.wrap)
	}
	return testtable.Open(f.t, options)
}

func (f *fixture) open() *table.Table {
	f.t.Helper()
	opened, err := f.tryOpen()
	require.NoError(f.t, err)
	return opened
}

func (f *fixture) plan(options Options) *mend.Plan {
	f.t.Helper()
	plan, err := Plan(f.t.Context(), f.open(), options)
	require.NoError(f.t, err)
	return plan
}

// try is one run of the command.
func (f *fixture) try(options Options) error {
	opened, err := f.tryOpen()
	if err != nil {
		return err
	}
	plan, err := Plan(f.t.Context(), opened, options)
	if err == nil {
		_, err = plan.Apply(f.t.Context(), options.Detached)
	}
	return err
}

// expire requires a run after which nothing is left to do, and returns what its plan said.
func (f *fixture) expire(options Options) string {
	f.t.Helper()
	plan := f.plan(options)
	_, err := plan.Apply(f.t.Context(), false)
	require.NoError(f.t, err)
	options.Snapshots = nil
	if options.OlderThan != nil {
		again := f.plan(options)
		require.NoError(f.t, again.Failure)
		require.False(f.t, again.Changes(), again.Lines)
	}
	return strings.Join(plan.Lines, "\n")
}

func (f *fixture) refuse(options Options, says string) {
	f.t.Helper()
	before := testlake.Fingerprint(f.t, f.Lake)
	require.ErrorContains(f.t, f.try(options), says)
	require.Equal(f.t, before, testlake.Fingerprint(f.t, f.Lake))
}

// commit is another writer's.
func (f *fixture) commit(options commit.Options, updates ...update.Update) commit.Result {
	f.t.Helper()
	c, err := commit.Begin(f.t.Context(), f.open(), options)
	require.NoError(f.t, err)
	result, err := c.Publish(f.t.Context(), func(context.Context) (*update.Transaction, error) { return &update.Transaction{Updates: updates}, nil })
	require.NoError(f.t, err)
	return result
}

func (f *fixture) retained() (ids []int64) {
	for _, s := range f.open().Meta().Snapshots {
		ids = append(ids, s.ID)
	}
	return ids
}

// javaNeeds returns the files in the folder that Java says the retained snapshots need.
func (f *fixture) javaNeeds() []string {
	meta, paths := f.open().Meta(), map[string]bool{}
	add := func(location string) {
		if path, inside := strings.CutPrefix(location, f.Expected.Location+"/"); inside {
			paths[path] = true
		}
	}
	for _, s := range f.Expected.Snapshots {
		for _, location := range s.Files {
			if meta.ByID(s.ID) != nil {
				add(location)
			}
		}
	}
	for _, file := range meta.Statistics {
		add(file.Path)
	}
	return slices.Sorted(maps.Keys(paths))
}

// usableMetadata returns the older metadata files whose current snapshots are retained.
func (f *fixture) usableMetadata() (names []string) {
	opened := f.open()
	require.NoError(f.t, opened.History().OtherMetadata(f.t.Context(), func(name string, other *tablemeta.Metadata) bool {
		if opened.Meta().ByID(other.CurrentSnapshotID) != nil {
			names = append(names, name)
		}
		return true
	}))
	return names
}

// requireOnlyNeeded allows, besides, the usable metadata files with their hint, and some others.
func (f *fixture) requireOnlyNeeded(others ...string) {
	f.t.Helper()
	for _, orphan := range f.Expected.Orphans {
		others = append(others, f.Path(orphan.Location))
	}
	require.ElementsMatch(f.t, slices.Concat(f.javaNeeds(), others, f.usableMetadata(), []string{f.open().Source().Name, "metadata/version-hint.text"}), f.paths())
}

// onlyOld returns a file of one kind that the oldest snapshot needs, and the current one does not.
func (f *fixture) onlyOld(kind string) string {
	for _, file := range f.Files {
		if file.Kind == kind && slices.Contains(f.Snapshots[0].Files, file.Location) && !slices.Contains(f.Current.Files, file.Location) {
			return f.Path(file.Location)
		}
	}
	f.t.Fatal("there is no such ", kind)
	return ""
}

func (f *fixture) requireSound() {
	f.t.Helper()
	_, err := verify.Run(f.t.Context(), f.open(), verify.Options{}, func(finding verify.Finding) error {
		if finding.IsFailure() {
			return fmt.Errorf("%s: %s", *finding.Path, finding.Message)
		}
		return nil
	})
	require.NoError(f.t, err)
}

// hooked asks hook before each request.
type hooked struct {
	store.Store
	hook func(op, name string) error
	// hides says which files a listing lacks. It may be nil.
	hides func(path string) bool
}

func (h *hooked) Stat(ctx context.Context, name string) (store.Info, error) {
	if err := h.hook("stat", name); err != nil {
		return store.Info{}, err
	}
	return h.Store.Stat(ctx, name)
}

func (h *hooked) Open(ctx context.Context, name string) (store.Object, error) {
	if err := h.hook("open", name); err != nil {
		return nil, err
	}
	return h.Store.Open(ctx, name)
}

func (h *hooked) List(ctx context.Context, dir string) ([]store.Info, error) {
	if err := h.hook("list", dir); err != nil {
		return nil, err
	}
	infos, err := h.Store.List(ctx, dir)
	return slices.DeleteFunc(infos, func(info store.Info) bool { return h.hides != nil && h.hides(filepath.Join(dir, info.Name)) }), err
}

func (h *hooked) Create(ctx context.Context, name string, options store.CreateOptions) (store.Writer, error) {
	if err := h.hook("create", name); err != nil {
		return nil, err
	}
	return h.Store.Create(ctx, name, options)
}

func (h *hooked) Remove(ctx context.Context, name string) error {
	if err := h.hook("remove", name); err != nil {
		return err
	}
	return h.Store.Remove(ctx, name)
}

func (f *fixture) hook(hook func(op, name string) error, hides func(string) bool) {
	f.wrap = func(s store.Store) store.Store { return &hooked{s, hook, hides} }
}
