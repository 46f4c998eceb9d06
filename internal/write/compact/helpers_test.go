package compact

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/inspect/verify"
	"icefs/internal/scan"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/copytable"
	"icefs/internal/write/liverows"
	"icefs/kms"
)

// A fixture is an encrypted copy of another writer's table, with all its history, in a folder that takes commits.
type fixture struct {
	t      *testing.T
	folder string
}

func open(t *testing.T, folder string) *table.Table {
	t.Helper()
	keys, err := kms.OpenKeyFile(filepath.Join(testlake.Dir(), "keys.json"))
	require.NoError(t, err)
	opened, err := table.Open(t.Context(), table.Options{
		Name: folder, KMS: keys, OwnKeys: true, Accept: []fault.DoubtKind{fault.PlaintextSnapshot},
		Mappings: []store.Mapping{store.NewMapping(testlake.Bucket+"warehouse/", testlake.Dir()+"/warehouse/")},
	})
	require.NoError(t, err)
	t.Cleanup(opened.Close)
	return opened
}

func fromLake(t *testing.T, name string) *fixture {
	return newFixture(t, testlake.Load(t, name).Folder)
}

func newFixture(t *testing.T, source string) *fixture {
	t.Helper()
	f := &fixture{t, store.Absolute(filepath.Join(t.TempDir(), "t"))}
	_, err := copytable.Encrypt(t.Context(), open(t, source), copytable.MasterKey{ID: testlake.MasterKeyID}, copytable.Options{Dest: f.folder, Progress: task.NoProgress{}})
	require.NoError(t, err)
	return f
}

func (f *fixture) open() *table.Table { return open(f.t, f.folder) }

func head(t *testing.T, opened *table.Table) table.Selection {
	t.Helper()
	current, err := opened.History().Selected()
	require.NoError(t, err)
	return current
}

var place = regexp.MustCompile(`"_file":"[^"]*","_pos":\d+,`)

// rows returns the sorted rows of main, with their row ids and last-updated sequence numbers.
func (f *fixture) rows() []string {
	f.t.Helper()
	opened := f.open()
	var out strings.Builder
	require.NoError(f.t, scan.Rows(f.t.Context(), &out, opened, new(head(f.t, opened)), scan.Query{Lineage: true}))
	return slices.Sorted(strings.Lines(place.ReplaceAllString(out.String(), "")))
}

func (f *fixture) requireRows(want []string) {
	f.t.Helper()
	got := f.rows()
	require.Equal(f.t, len(want), len(got))
	for i := range want {
		if values, _, hadNoID := strings.Cut(want[i], `"_row_id":null`); hadNoID {
			require.Equal(f.t, values, got[i][:min(len(values), len(got[i]))])
		} else {
			require.Equal(f.t, want[i], got[i])
		}
	}
}

func (f *fixture) contents() *liverows.Rewriter {
	f.t.Helper()
	opened := f.open()
	rows, err := liverows.Open(f.t.Context(), opened, head(f.t, opened))
	require.NoError(f.t, err)
	f.t.Cleanup(rows.Close)
	return rows
}

func (f *fixture) plan(where ...string) *Compaction {
	f.t.Helper()
	c, err := Plan(f.t.Context(), f.open(), Options{MasterKeyID: testlake.MasterKeyID, Where: where})
	require.NoError(f.t, err)
	f.t.Cleanup(c.Close)
	return c
}

func wordsOf(c *Compaction) string { return strings.Join(c.Plan.Lines, "\n") }

// compact requires a commit that changes no row and leaves nothing to do. It returns the plan's words.
func (f *fixture) compact(where ...string) string {
	f.t.Helper()
	before, c := f.rows(), f.plan(where...)
	require.True(f.t, c.Plan.Changes(), wordsOf(c))
	_, err := c.Plan.Apply(f.t.Context(), false)
	require.NoError(f.t, err)
	f.requireRows(before)
	f.verify()
	again := f.plan(where...)
	require.False(f.t, again.Plan.Changes(), wordsOf(again))
	return wordsOf(c)
}

func (f *fixture) verify() {
	f.t.Helper()
	_, err := verify.Run(f.t.Context(), f.open(), verify.Options{Rows: true}, func(found verify.Finding) error {
		assert.NotEqual(f.t, verify.Error, found.Severity, "%+v", found)
		assert.NotEqual(f.t, "orphan", string(found.Code), "%+v", found)
		return nil
	})
	require.NoError(f.t, err)
}

// commit is another writer's.
func (f *fixture) commit(prepare func(context.Context, *commit.Commit, *update.Transaction) error) {
	f.t.Helper()
	c, err := commit.Begin(f.t.Context(), f.open(), commit.Options{MasterKeyID: testlake.MasterKeyID})
	require.NoError(f.t, err)
	defer c.Close(f.t.Context())
	_, err = c.Publish(f.t.Context(), func(ctx context.Context) (*update.Transaction, error) {
		tx := new(update.Transaction)
		return tx, prepare(ctx, c, tx)
	})
	require.NoError(f.t, err)
}

func (f *fixture) moveMain(id int64) {
	f.t.Helper()
	f.commit(func(_ context.Context, c *commit.Commit, tx *update.Transaction) error {
		move, err := update.MoveRef(c.Table.Meta(), update.Main, id)
		tx.Add(move)
		return err
	})
}

// appendCopy appends the rows of one of main's files again, under their old ids.
func (f *fixture) appendCopy(rows *liverows.Rewriter) {
	f.t.Helper()
	f.commit(func(ctx context.Context, c *commit.Commit, tx *update.Transaction) error {
		written, err := rows.Rewrite(ctx, rows.Files[:1], liverows.Options{Create: c.DataFiles(0)})
		if err != nil {
			return err
		}
		s := commit.OnMain(c.Table.Meta(), "append")
		s.Add = written.Added
		return c.AddSnapshot(ctx, tx, s)
	})
}

// edit changes the current metadata file in its place.
func (f *fixture) edit(change func(*tablemeta.Object)) {
	f.t.Helper()
	opened := f.open()
	document, err := tablemeta.ParseObject(opened.Meta().Raw)
	require.NoError(f.t, err)
	change(document)
	data, err := document.MarshalJSON()
	require.NoError(f.t, err)
	require.NoError(f.t, os.WriteFile(opened.Source().URI(), data, 0o600))
}

func (f *fixture) setProperty(name, value string) {
	f.edit(func(d *tablemeta.Object) { d.Edit("properties", func(p *tablemeta.Object) { p.Set(name, value) }) })
}

// dropColumn leaves no schema that has it, as an expiry can.
func (f *fixture) dropColumn(name string) {
	f.edit(func(d *tablemeta.Object) {
		d.Each("schemas", func(schema *tablemeta.Object) {
			schema.Filter("fields", func(field *tablemeta.Object) bool { return field.Text("name") != name })
		})
	})
}
