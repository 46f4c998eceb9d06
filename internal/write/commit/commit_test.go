package commit_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metastore "github.com/beltran/gohive/hive_metastore"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/catalog"
	"icefs/internal/format/manifest"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/datafile"
	"icefs/kms"
)

var encrypted = map[string]string{"encryption.key-id": testlake.MasterKeyID}

// A site is a place for one table.
type site struct {
	t       *testing.T
	options table.Options
}

func newSite(t *testing.T) *site {
	t.Helper()
	keys, err := kms.OpenKeyFile(filepath.Join(testlake.Dir(), "keys.json"))
	require.NoError(t, err)
	s := &site{t, table.Options{Name: filepath.Join(t.TempDir(), "table"), KMS: keys, Dialer: &store.Dialer{}}}
	t.Cleanup(func() { _ = s.options.Dialer.Close() })
	return s
}

func createdSite(t *testing.T, tx *update.Transaction) *site {
	t.Helper()
	s := newSite(t)
	_, err := commit.Create(t.Context(), s.options, tx)
	require.NoError(t, err)
	return s
}

func (s *site) inHive(properties map[string]string, name string) {
	s.t.Helper()
	hive, err := catalog.New("hive", properties)
	require.NoError(s.t, err)
	s.options.Catalog, err = hive.Table(name)
	require.NoError(s.t, err)
}

func (s *site) open() *table.Table {
	s.t.Helper()
	opened, err := table.Open(s.t.Context(), s.options)
	require.NoError(s.t, err)
	s.t.Cleanup(opened.Close)
	return opened
}

func (s *site) try(options commit.Options, fill func(*commit.Commit, *update.Transaction) error) error {
	s.t.Helper()
	options.MasterKeyID = testlake.MasterKeyID
	c, err := commit.Begin(s.t.Context(), s.open(), options)
	require.NoError(s.t, err)
	defer c.Close(s.t.Context())
	_, err = c.Publish(s.t.Context(), func(context.Context) (*update.Transaction, error) {
		tx := new(update.Transaction)
		return tx, fill(c, tx)
	})
	return err
}

func (s *site) update(updates ...update.Update) {
	s.t.Helper()
	require.NoError(s.t, s.try(commit.Options{}, func(_ *commit.Commit, tx *update.Transaction) error {
		tx.Add(updates...)
		return nil
	}))
}

// snapshot commits a snapshot on main.
func (s *site) snapshot(change func(*commit.NewSnapshot)) {
	s.t.Helper()
	require.NoError(s.t, s.try(commit.Options{}, func(c *commit.Commit, tx *update.Transaction) error {
		snapshot := commit.OnMain(c.Table.Meta(), "overwrite")
		change(&snapshot)
		return c.AddSnapshot(s.t.Context(), tx, snapshot)
	}))
}

// files describes data files of ten rows each, which are not written. Each one's name is its bound, and its partition if it has one.
func (s *site) files(names ...string) []commit.Added {
	s.t.Helper()
	t := s.open()
	schema, err := t.Model().Current()
	require.NoError(s.t, err)
	added := commit.Added{}
	added.Layout, err = datafile.NewLayout(schema, t.Model().Spec(0), nil, nil)
	require.NoError(s.t, err)
	for _, name := range names {
		file := manifest.DataFile{Location: store.Join(t.Meta().Location, "data/"+name[:1]), Records: 10, Size: 100, Lower: map[int][]byte{1: []byte(name)}}
		if len(added.Layout.Partition) > 0 {
			file.Partition = [][]byte{[]byte(name)}
		}
		added.Files = append(added.Files, file)
	}
	return []commit.Added{added}
}

// An entry is what must outlast a rewrite of its manifest.
type entry struct {
	name            string
	status          manifest.Status
	sequence, rowID int64
}

// read returns the current snapshot's manifests and entries, and the plaintext of its list and of the entries' bounds.
func (s *site) read() (manifests []entries.Manifest, found []entry, text string) {
	s.t.Helper()
	ctx, t := s.t.Context(), s.open()
	current := table.Snapshot{Snapshot: *t.Meta().Current()}
	manifests, err := t.Listed(ctx, current)
	require.NoError(s.t, err)
	reader := entries.NewReader(t, t.Files(), t.Model())
	defer reader.Close()
	for _, m := range manifests {
		for _, summary := range m.Partitions {
			text += string(summary.Lower) + string(summary.Upper)
		}
		require.NoError(s.t, reader.Each(ctx, m, func(e *manifest.Entry, _ model.Partition) error {
			lower, _ := e.Bounds(1)
			text += string(lower)
			found = append(found, entry{filepath.Base(string(e.Location)), e.Status, e.SequenceNumber, e.FirstRowID})
			return nil
		}))
	}
	slices.SortFunc(found, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return manifests, found, text
}

func (s *site) removal(name string, erase bool) commit.Removal {
	manifests, _, _ := s.read()
	removal := commit.Removal{Rewritten: map[string]bool{}, Erase: erase, Drop: func(e *manifest.Entry) bool { return filepath.Base(string(e.Location)) == name }}
	for _, m := range manifests {
		removal.Rewritten[m.Stored.Path] = name != ""
	}
	return removal
}

func TestRemovingMergingAndErasing(t *testing.T) {
	t.Parallel()
	s := createdSite(t, update.NewTable([]byte(`{"fields":[{"id":1,"name":"who","required":true,"type":"string"}]}`),
		[]byte(`{"fields":[{"name":"who","transform":"identity","source-id":1}]}`), encrypted))
	s.snapshot(func(n *commit.NewSnapshot) { n.Add = s.files("ann", "bob", "zoe") })
	s.snapshot(func(n *commit.NewSnapshot) { n.Add = s.files("cy") })
	s.snapshot(func(n *commit.NewSnapshot) {
		n.Add, n.Remove = s.files("dee"), s.removal("a", false)
		n.Add[0].Files[0].SequenceNumber = new(int64(1))
	})
	manifests, found, text := s.read()
	assert.Equal(t, []entry{{"a", manifest.Deleted, 1, 0}, {"b", manifest.Existing, 1, 10}, {"c", manifest.Existing, 2, 30}, {"d", manifest.Added, 1, 40}, {"z", manifest.Existing, 1, 20}}, found)
	assert.EqualValues(t, 1, manifests[0].MinSequenceNumber)
	assert.Contains(t, text, "ann")
	assert.Subset(t, s.open().Meta().Current().Summary, map[string]string{
		"added-data-files": "1", "deleted-data-files": "1", "deleted-records": "10", "removed-files-size": "100", "total-records": "40", "changed-partition-count": "2",
	})

	s.snapshot(func(n *commit.NewSnapshot) { n.Remove = s.removal("", true) })
	_, _, text = s.read()
	assert.NotContains(t, text, "ann", "an earlier snapshot's DELETED entry")
	s.snapshot(func(n *commit.NewSnapshot) { n.Remove = s.removal("z", true) })
	_, _, text = s.read()
	assert.NotContains(t, text, "zoe")

	for _, c := range []struct{ minCount, want int }{{4, 3}, {3, 1}} {
		s.snapshot(func(n *commit.NewSnapshot) { n.Merge = commit.Merging{MinCount: c.minCount, TargetBytes: 1 << 20} })
		manifests, found, _ = s.read()
		require.Len(t, manifests, c.want)
		assert.Equal(t, []entry{{"b", manifest.Existing, 1, 10}, {"c", manifest.Existing, 2, 30}, {"d", manifest.Existing, 1, 40}}, found)
	}
	assert.Equal(t, []manifest.Summary{{ContainsNaN: new(false), Lower: []byte("bob"), Upper: []byte("dee")}}, manifests[0].Partitions)
	assert.Equal(t, "30", s.open().Meta().Current().Summary["total-records"])
}

// checkSeveralSnapshots takes an empty, encrypted table.
func (s *site) checkSeveralSnapshots() {
	t := s.t
	s.snapshot(func(n *commit.NewSnapshot) { n.ID, n.Add = 11, s.files("aaaaaaaa") })
	s.update(update.SetRef{Name: "v1", Type: update.Tag, SnapshotID: 11, MaxRefAgeMS: new(int64(1e12))})
	require.NoError(t, s.try(commit.Options{}, func(c *commit.Commit, tx *update.Transaction) error {
		require.NoError(t, c.AddSnapshot(t.Context(), tx, commit.NewSnapshot{Operation: "append", ID: 12, Parent: new(int64(11)), Refs: []string{"v1", "side"}, Add: s.files("bbbbbbbb")}))
		require.NoError(t, c.AddSnapshot(t.Context(), tx, commit.NewSnapshot{Operation: "append", ID: 13, Parent: new(int64(12)), Refs: []string{update.Main}, Add: s.files("cccccccc")}))
		tx.Add(update.RemoveSnapshots{IDs: []int64{11}}, update.RemoveKey{ID: c.Table.Meta().ByID(11).Key.KeyID})
		return nil
	}))
	meta := s.open().Meta()
	assert.Len(t, meta.Snapshots, 2)
	assert.Len(t, meta.Keys, 3)
	assert.EqualValues(t, 12, meta.Refs["side"].SnapshotID)
	tag, err := update.MoveRef(meta, "v1", meta.Refs["v1"].SnapshotID)
	require.NoError(t, err)
	assert.Equal(t, update.SetRef{Name: "v1", Type: update.Tag, SnapshotID: 12, MaxRefAgeMS: new(int64(1e12))}, tag)
	_, found, _ := s.read()
	assert.Equal(t, []entry{{"a", manifest.Added, 1, 0}, {"b", manifest.Added, 2, 10}, {"c", manifest.Added, 3, 20}}, found)
}

func TestSeveralSnapshotsInOneCommit(t *testing.T) {
	t.Parallel()
	createdSite(t, newTable(encrypted)).checkSeveralSnapshots()
}

func TestTheCallerChoosesWhetherAConflictIsRetried(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		once, requires bool
		attempts       int
	}{{false, false, 2}, {true, false, 1}, {false, true, 2}} {
		s, attempts := createdSite(t, newTable(encrypted)), 0
		var before map[string]string
		err := s.try(commit.Options{Once: c.once}, func(ours *commit.Commit, tx *update.Transaction) error {
			attempts++
			if attempts == 1 {
				s.snapshot(func(*commit.NewSnapshot) {})
				before = testlake.Fingerprint(t, s.options.Name)
			}
			if c.requires {
				tx.Require(update.AssertRef{Name: update.Main})
			}
			return ours.AddSnapshot(t.Context(), tx, commit.OnMain(ours.Table.Meta(), "append"))
		})
		assert.Equal(t, c.attempts, attempts)
		if c.once || c.requires {
			assert.ErrorIs(t, err, catalog.ErrConflict)
			assert.Equal(t, before, testlake.Fingerprint(t, s.options.Name))
		} else {
			assert.NoError(t, err)
			assert.Len(t, s.open().Meta().Snapshots, 2)
		}
	}
}

func TestCreateRefusesAFolderThatHasATable(t *testing.T) {
	t.Parallel()
	s := createdSite(t, newTable(encrypted))
	s.snapshot(func(*commit.NewSnapshot) {})
	require.NoError(t, os.Remove(filepath.Join(s.options.Name, "metadata/v1.metadata.json")))
	before := testlake.Fingerprint(t, s.options.Name)
	_, err := commit.Create(t.Context(), s.options, newTable(encrypted))
	assert.ErrorIs(t, err, catalog.ErrConflict)
	assert.Equal(t, before, testlake.Fingerprint(t, s.options.Name))
}

func TestCreatingInAMetastoreThatFails(t *testing.T) {
	t.Parallel()
	refusal := &metastore.MetaException{Message: "no"}
	for name, c := range map[string]struct {
		applies bool
		failure error
		message string
		files   int
	}{
		"lost answer":     {true, catalogtest.ErrHangUp, "", 1},
		"late failure":    {true, refusal, "", 1},
		"refusal":         {false, refusal, "no table was made", 0},
		"unknown outcome": {false, catalogtest.ErrHangUp, "may or may not", 1},
	} {
		server, s := catalogtest.Hive(t, ""), newSite(t)
		server.With(func(state *catalogtest.State) {
			state.Parameters = nil
			state.Around = func(_ string, call func() error) error {
				if c.applies {
					assert.NoError(t, call())
				}
				return c.failure
			}
		})
		s.inHive(server.Properties, catalogtest.Name)
		tx := newTable(encrypted)
		tx.Add(update.SetLocation{Location: s.options.Name})
		_, err := commit.Create(t.Context(), s.options, tx)
		files, _ := filepath.Glob(filepath.Join(s.options.Name, "metadata/*"))
		assert.Len(t, files, c.files, name)
		if c.message != "" {
			assert.ErrorContains(t, err, c.message, name)
			continue
		}
		require.NoError(t, err, name)
		s.open()
		answer, err := s.options.Catalog.Locate(t.Context())
		require.NoError(t, err)
		assert.True(t, answer.ChecksWhole(), "it has a hash")
	}
}

func TestJavaUsesATableCreatedInHive(t *testing.T) {
	t.Parallel()
	server, s := catalogtest.RealHive(t), newSite(t)
	keys, err := kms.OpenKeyFile(server.KeyFile)
	require.NoError(t, err)
	s.options.KMS = keys
	folder := &site{t, s.options}
	properties := map[string]string{"uri": server.URI}
	s.inHive(properties, "db.made")
	_, err = commit.Create(t.Context(), s.options, newTable(encrypted))
	require.NoError(t, err)
	_, err = commit.Create(t.Context(), s.options, newTable(encrypted))
	require.ErrorIs(t, err, catalog.ErrConflict)
	assertHashed := func() {
		s.open()
		answer, err := s.options.Catalog.Locate(t.Context())
		require.NoError(t, err)
		require.True(t, answer.ChecksWhole())
	}
	assertHashed()
	require.NotContains(t, server.Ask(t, "append made 2"), "error")
	assert.NotEmpty(t, s.open().Meta().Current().Key.KeyID)

	s.update(update.AddSchema{Schema: []byte(twoColumns)}, update.SetCurrentSchema{ID: update.LastAdded})
	s.snapshot(func(n *commit.NewSnapshot) { n.Merge = commit.Merging{MinCount: 2, TargetBytes: 1 << 20} })
	s.update(update.RemoveSnapshots{IDs: []int64{*s.open().Meta().Current().ParentID}}, update.CutMetadataLog{})
	assertHashed()
	manifests, _, _ := s.read()
	assert.Len(t, manifests, 1)
	assert.Equal(t, "20 390", server.Ask(t, "read made")) // the ids 10 to 29

	_, err = commit.Create(t.Context(), folder.options, newTable(encrypted))
	require.NoError(t, err)
	folder.snapshot(func(*commit.NewSnapshot) {})
	s.inHive(properties, "db.registered")
	_, err = commit.Register(t.Context(), folder.open(), s.options.Catalog)
	require.NoError(t, err)
	assertHashed()
	require.NotContains(t, server.Ask(t, "append registered 1"), "error")
	assert.Equal(t, "10 345", server.Ask(t, "read registered"))
}
