package lake

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/vfs"
	"icefs/internal/catalog"
	"icefs/internal/connect"
	"icefs/internal/serve/restcatalog"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
	"icefs/internal/tree"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/uncommitted"
)

func newTable(staged bool) restcatalog.NewTable {
	return restcatalog.NewTable{
		Schema:     json.RawMessage(`{"type":"struct","fields":[{"id":0,"name":"id","type":"long","required":false}]}`),
		Properties: map[string]string{"format-version": "2", "owner": "ada"}, Staged: staged,
	}
}

// firstCommit sends back what a staged create has answered, as engines do.
func firstCommit(t *testing.T, staged restcatalog.Table) *update.Transaction {
	var shown struct {
		UUID       string `json:"table-uuid"`
		Location   string
		Schemas    []json.RawMessage
		Properties map[string]string
	}
	require.NoError(t, json.Unmarshal(staged.Metadata, &shown))
	tx := update.NewTable(shown.Schemas[0], json.RawMessage(`{"spec-id":0,"fields":[]}`), shown.Properties)
	tx.Add(update.AssignUUID{UUID: shown.UUID}, update.SetLocation{Location: shown.Location})
	return tx
}

// writeDataFile writes a Parquet file for a staged table as an engine would, and returns its path in the mount.
func (m testMount) writeDataFile(t *testing.T, staged restcatalog.Table) string {
	t.Helper()
	tb := testlake.Load(t, "plain")
	_, path, _ := strings.Cut(must(tablemeta.Parse(staged.Metadata))(t).Location+"/data/rows.parquet", mountpoint+"/")
	file := must(m.writer.Create(t.Context(), path, 0o600, false))(t)
	defer file.Close()
	require.NoError(t, file.WriteAt(t.Context(), testlake.ReadFile(t, tb.Stored(tb.Live("data")[0].Location)), 0))
	require.NoError(t, file.Flush(t.Context(), vfs.Closing{Last: true}))
	return path
}

func (m testMount) realTable(t *testing.T, name identifier) (real *table.Table) {
	t.Helper()
	must(m.withTable(t.Context(), name, func(_ string, _ *tree.Tree, latest tree.Load) (restcatalog.Table, error) {
		real = latest.Table
		return restcatalog.Table{}, nil
	}))(t)
	return real
}

func (m testMount) listed(t *testing.T) (paths []string) {
	require.NoError(t, m.mount.Each(t.Context(), func(path string, _ *connect.Tree, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

// eachSite runs a test on each kind of warehouse. Each call of mount stands for another host.
func eachSite(t *testing.T, test func(t *testing.T, mount func() testMount)) {
	inCatalog := func(kind, uri string) (string, connect.Options) {
		options := writable()
		options.CatalogKind, options.Properties = kind, map[string]string{"uri": uri}
		return "*", options
	}
	for kind, start := range map[string]func(*testing.T) (string, connect.Options){
		"disk": func(t *testing.T) (string, connect.Options) { return t.TempDir(), writable() },
		"s3": func(t *testing.T) (string, connect.Options) {
			options := writable()
			options.Properties = testserver.S3Properties(testserver.FakeS3(t, "lake").URL)
			return "s3://lake/w", options
		},
		"hive": func(t *testing.T) (string, connect.Options) {
			server := catalogtest.RealHive(t)
			name, options := inCatalog("hive", server.URI)
			options.KeyFiles = []string{server.KeyFile}
			return name, options
		},
		"rest": func(t *testing.T) (string, connect.Options) {
			server := catalogtest.RealREST(t)
			server.Register(t, "ready", testlake.Copy(t, "empty").Metadata)
			return inCatalog("rest", server.URI)
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			name, options := start(t)
			test(t, func() testMount { return mountWarehouse(t, name, options) })
		})
	}
}

func TestCreating(t *testing.T) {
	t.Parallel()
	eachSite(t, func(t *testing.T, mount func() testMount) {
		m, worker := mount(), mount()
		assert.ErrorIs(t, failure(m.CreateTable(t.Context(), id("shop", "t"), newTable(true))), restcatalog.ErrNoNamespace)
		must(m.CreateNamespace(t.Context(), namespace{"shop"}, nil))(t)
		assert.ErrorIs(t, failure(worker.CreateNamespace(t.Context(), namespace{"shop"}, nil)), catalog.ErrNamespaceExists)
		assert.Contains(t, must(worker.Namespaces(t.Context(), nil))(t), "shop")
		assert.Empty(t, must(m.LoadNamespace(t.Context(), namespace{"shop"}))(t)["location"])
		t.Run("staged", func(t *testing.T) { testStaged(t, m, worker) })
		t.Run("abandoned", func(t *testing.T) { testAbandoned(t, m, mount) })
		t.Run("race", func(t *testing.T) { testRace(t, m, worker) })
		t.Run("busy", func(t *testing.T) { testBusy(t, m, worker) })
	})
}

func testStaged(t *testing.T, m, worker testMount) {
	ctx, name := t.Context(), id("shop", "staged")
	staged := must(m.CreateTable(ctx, name, newTable(true)))(t)
	assert.Empty(t, staged.MetadataLocation)
	assert.NotContains(t, string(staged.Metadata), "encryption")
	path := worker.writeDataFile(t, staged)
	assert.True(t, bytes.HasPrefix(must(vfs.NewFS(m.mount, 0).ReadFile(path))(t), []byte("PAR1")), "the driver reads what the worker wrote")
	for _, host := range []testMount{m, worker} {
		assert.ErrorIs(t, failure(host.LoadTable(ctx, name)), restcatalog.ErrNoTable)
		assert.Empty(t, must(host.Tables(ctx, name.Namespace))(t))
		assert.Empty(t, must(host.mount.List(ctx, strings.Split(path, "/")[0]))(t))
	}

	moved := firstCommit(t, staged)
	moved.Add(update.SetLocation{Location: "/srv/elsewhere"})
	assert.ErrorIs(t, failure(m.CommitTable(ctx, name, moved)), errLocation)
	created := must(m.CommitTable(ctx, name, firstCommit(t, staged)))(t)
	assert.NotEmpty(t, created.MetadataLocation)
	real := worker.realTable(t, name)
	assert.Equal(t, must(tablemeta.Parse(staged.Metadata))(t).UUID, loaded(t, worker, "shop", "staged").UUID)
	assert.Equal(t, []any{3, testlake.MasterKeyID, "ada"}, []any{real.Meta().FormatVersion, real.Meta().MasterKeyID(), real.Meta().Properties["owner"]})
	assert.NotContains(t, string(real.Meta().Raw), mountpoint)
	assert.ErrorIs(t, failure(table.ReadStaged(ctx, real.Files().Folder())), fs.ErrNotExist)
	assert.Len(t, must(m.mount.List(ctx, strings.Split(path, "/")[0]))(t), 1)
	assert.ErrorIs(t, failure(worker.CommitTable(ctx, name, firstCommit(t, staged))), catalog.ErrExists)
	must(worker.CommitTable(ctx, name, setProperty("a", "b")))(t)
}

func testAbandoned(t *testing.T, m testMount, mount func() testMount) {
	ctx := t.Context()
	m.writeDataFile(t, must(m.CreateTable(ctx, id("shop", "retried"), newTable(true)))(t))
	must(mount().CreateTable(ctx, id("shop", "retried"), newTable(false)))(t)
	loaded(t, m, "shop", "retried")

	m.writeDataFile(t, must(m.CreateTable(ctx, id("shop", "lost"), newTable(true)))(t))
	later := mount()
	require.NoError(t, later.clean(ctx, true, time.Now()))
	require.Len(t, must(later.staged(ctx))(t), 1, "it is young")
	entry := must(later.staged(ctx))(t)[0]
	require.NoError(t, later.clean(ctx, true, time.Now().Add(uncommitted.CleanAge+time.Hour)))
	assert.Empty(t, must(later.staged(ctx))(t))
	dialer := later.mount.Place(entry).Dialer
	defer func() { assert.NoError(t, dialer.Close()) }()
	parent := must(dialer.Open(ctx, strings.TrimPrefix(strings.TrimSuffix(entry.Location, "/lost"), "file:")))(t)
	assert.ErrorIs(t, failure(parent.List(ctx, "lost")), fs.ErrNotExist)

	staged := must(m.CreateTable(ctx, id("shop", "lost"), newTable(true)))(t)
	m.writeDataFile(t, staged)
	must(m.CommitTable(ctx, id("shop", "lost"), firstCommit(t, staged)))(t)
}

func testRace(t *testing.T, hosts ...testMount) {
	name, outcomes := id("shop", "race"), make([]error, 6)
	var racers sync.WaitGroup
	for i := range outcomes {
		racers.Go(func() {
			host, isStaged := hosts[i%len(hosts)], i > 0
			staged, err := host.CreateTable(t.Context(), name, newTable(isStaged))
			if err == nil && isStaged {
				_, err = host.CommitTable(t.Context(), name, firstCommit(t, staged))
			}
			outcomes[i] = err
		})
	}
	racers.Wait()
	losers := slices.DeleteFunc(slices.Clone(outcomes), func(err error) bool { return err == nil })
	assert.Len(t, losers, len(outcomes)-1)
	for _, err := range losers {
		assert.ErrorIs(t, err, catalog.ErrExists)
	}
	for _, host := range hosts {
		loaded(t, host, "shop", "race")
	}
}

func testBusy(t *testing.T, hosts ...testMount) {
	name := id("shop", "busy")
	must(hosts[0].CreateTable(t.Context(), name, newTable(false)))(t)
	var clients sync.WaitGroup
	for i := range 8 {
		clients.Go(func() {
			property := fmt.Sprint("p", i)
			assert.NoError(t, failure(hosts[i%2].CommitTable(t.Context(), name, setProperty(property, "set"))))
			shown, err := hosts[(i+1)%2].LoadTable(t.Context(), name)
			assert.NoError(t, err)
			assert.Contains(t, string(shown.Metadata), `"`+property+`"`)
		})
	}
	clients.Wait()
}

func TestARefusedCreateLeavesNothing(t *testing.T) {
	t.Parallel()
	ctx, folder := t.Context(), t.TempDir()
	m := mountWarehouse(t, folder, writable())
	for reason, change := range map[string]func(*restcatalog.NewTable){
		"location":          func(n *restcatalog.NewTable) { n.Location = "/srv/elsewhere" },
		"encryption.key-id": func(n *restcatalog.NewTable) { n.Properties["encryption.key-id"] = "mine" },
		"write.data.path":   func(n *restcatalog.NewTable) { n.Properties["write.data.path"] = "/srv/elsewhere" },
		"list of fields":    func(n *restcatalog.NewTable) { n.Schema = json.RawMessage(`{"fields":[1]}`) },
		"no column":         func(n *restcatalog.NewTable) { n.Spec = json.RawMessage(`{"fields":[{"source-id":7}]}`) },
	} {
		for _, staged := range []bool{false, true} {
			wanted := newTable(staged)
			change(&wanted)
			assert.ErrorContains(t, failure(m.CreateTable(ctx, id("default", "t"), wanted)), reason)
		}
	}
	assert.ErrorIs(t, failure(m.CreateNamespace(ctx, namespace{"n"}, map[string]string{"location": "/srv"})), errLocation)
	options := writable()
	options.KeyID = "absent"
	assert.ErrorContains(t, failure(mountWarehouse(t, folder, options).CreateTable(ctx, id("default", "t"), newTable(true))), "absent")
	options.KeyID = ""
	assert.ErrorIs(t, failure(mountWarehouse(t, folder, options).CreateTable(ctx, id("default", "t"), newTable(true))), errCannotCreate)
	assert.Empty(t, must(os.ReadDir(folder))(t))

	require.NoError(t, os.CopyFS(filepath.Join(folder, "notes"), os.DirFS(filepath.Join(testlake.Load(t, "plain").Folder, "data"))))
	assert.ErrorContains(t, failure(m.CreateTable(ctx, id("default", "notes"), newTable(true))), "is not empty")
}

func TestTheCleanerDeletesOnlyWhatStagingLeft(t *testing.T) {
	t.Parallel()
	ctx, folder := t.Context(), t.TempDir()
	m := mountWarehouse(t, folder, writable())
	for _, name := range []string{"killed", "used", "created"} {
		must(m.CreateTable(ctx, id("default", name), newTable(true)))(t)
	}
	for _, path := range []string{"killed/metadata/m0.avro", "used/metadata/m0.avro", "used/data/rows.parquet"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, path)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(folder, path), []byte("AGS1"), 0o600))
	}
	assert.Empty(t, m.listed(t), "none is a table, or damage")
	copyTo(t, folder, "parquet_basic", "created")
	used, created := testlake.Fingerprint(t, folder+"/used"), testlake.Fingerprint(t, folder+"/created")

	assert.ErrorContains(t, m.clean(ctx, false, time.Now().Add(uncommitted.CleanAge+time.Hour)), "used/data/rows.parquet")
	assert.NoDirExists(t, folder+"/killed")
	assert.Equal(t, used, testlake.Fingerprint(t, folder+"/used"))
	maps.DeleteFunc(created, func(path, _ string) bool { return strings.HasSuffix(path, table.StagedMarker) })
	assert.Equal(t, created, testlake.Fingerprint(t, folder+"/created"))
}

// A crash can leave the marker and the engine's records in a table that its catalog then calls something else.
func TestATableWithAMarkerNeverPassesForAStagedOne(t *testing.T) {
	t.Parallel()
	ctx, folder := t.Context(), t.TempDir()
	m := mountWarehouse(t, folder, writable())
	must(m.CreateTable(ctx, id("default", "t"), newTable(true)))(t)
	options := m.mount.Place(must(m.staged(ctx))(t)[0])
	defer func() { assert.NoError(t, options.Dialer.Close()) }()
	options.Name = t.TempDir()
	staged := must(table.OpenStaged(ctx, options, folder+"/t"))(t)
	defer staged.Close()
	assert.Nil(t, must(staged.Newer(ctx))(t))
	copyTo(t, folder, "empty", "t")
	assert.ErrorIs(t, failure(staged.Newer(ctx)), catalog.ErrExists)
	assert.ErrorIs(t, failure(table.OpenStaged(ctx, options, folder+"/t")), catalog.ErrExists)
}

// Spark numbers from 0, and nested types before their fields.
func TestFieldsAreNumberedAsInJava(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"struct","identifier-field-ids":[%id],"fields":[{"id":%id,"name":"id","required":true,"type":"long","write-default":9007199254740993},
		{"id":%details,"name":"details","required":false,"type":{"type":"struct","fields":[
			{"id":%tags,"name":"tags","required":false,"type":{"type":"list","element-id":%tag,"element":"long","element-required":false}},
			{"id":%sizes,"name":"sizes","required":false,"type":{"type":"map","key-id":%key,"key":"string","value-id":%value,"value":"double","value-required":false}}]}}]}`
	numbered := func(id, details, tags, sizes, tag, key, value string) string {
		return strings.NewReplacer("%id", id, "%details", details, "%tags", tags, "%sizes", sizes, "%tag", tag, "%key", key, "%value", value).Replace(schema)
	}
	layout := must(freshLayout(restcatalog.NewTable{
		Schema:    json.RawMessage(numbered("0", "1", "5", "6", "2", "3", "4")),
		Spec:      json.RawMessage(`{"spec-id":3,"type":"struct","fields":[{"name":"b","transform":"bucket[4]","source-id":0}]}`),
		SortOrder: json.RawMessage(`{"order-id":1,"fields":[{"transform":"identity","source-id":0,"direction":"asc","null-order":"nulls-first"}]}`),
	}))(t)
	assert.JSONEq(t, numbered("1", "2", "3", "4", "5", "6", "7"), string(layout[0].(update.AddSchema).Schema))
	assert.Contains(t, string(layout[0].(update.AddSchema).Schema), "9007199254740993")
	assert.JSONEq(t, `{"spec-id":0,"fields":[{"name":"b","transform":"bucket[4]","source-id":1,"field-id":1000}]}`, string(layout[2].(update.AddSpec).Spec))
	assert.Contains(t, string(layout[4].(update.AddSortOrder).Order), `"source-id":1`)
}

func TestTheMarkerKeepsItsForm(t *testing.T) {
	t.Parallel()
	const uuid = "de85afe1-9b76-4d22-aad4-064579379028"
	folder := t.TempDir()
	require.NoError(t, os.MkdirAll(folder+"/t/_icefs", 0o700))
	require.NoError(t, os.WriteFile(folder+"/t/_icefs/staged", []byte(`{"table-uuid":"`+uuid+`"}`), 0o600))
	m := mountWarehouse(t, folder, writable())
	must(m.CreateTable(t.Context(), id("default", "t"), newTable(false)))(t)
	assert.Equal(t, uuid, loaded(t, m, "default", "t").UUID)
}

func TestATableThatJavaWouldNotLoadIsNotCreated(t *testing.T) {
	t.Parallel()
	ctx, folder := t.Context(), t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(folder, "db.db"), 0o700))
	m := mountWarehouse(t, folder, writable())
	const flag = `{"id":0,"name":"a","type":"boolean","required":false}`
	for says, wanted := range map[string]restcatalog.NewTable{
		"have the name":    {Schema: []byte(`{"fields":[` + flag + `,{"id":1,"name":"a","type":"int","required":false}]}`)},
		"identifier field": {Schema: []byte(`{"identifier-field-ids":[0],"fields":[` + flag + `]}`), Staged: true},
		"day":              {Schema: []byte(`{"fields":[` + flag + `]}`), Spec: []byte(`{"fields":[{"name":"p","transform":"day","source-id":0}]}`)},
	} {
		_, err := m.CreateTable(ctx, id("db", "t"), wanted)
		assert.ErrorIs(t, err, update.ErrInvalid)
		assert.ErrorContains(t, err, says)
	}
	assert.NoDirExists(t, filepath.Join(folder, "db.db/t"))
}
