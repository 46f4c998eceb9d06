package compact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/manifest"
	"icefs/internal/scan"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/liverows"
	"icefs/metaindex"
)

func TestNoRowChanges(t *testing.T) {
	t.Parallel()
	for _, name := range []string{
		"parquet_basic", "parquet_rich", "avro_data", "deletes", "history", "types_v3", "parquet_in_ags1", "upgraded", "position_deletes", "plain", "plain_v3",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := fromLake(t, name)
			old := f.open().Meta().CurrentSnapshotID
			f.compact()
			assert.Empty(t, f.contents().Deletes)
			opened := f.open()
			now := head(t, opened)
			assert.Equal(t, "replace", now.Summary["operation"])
			assert.Equal(t, "0", now.Summary["total-delete-files"])
			assert.Equal(t, fmt.Sprint(len(f.rows())), now.Summary["total-records"])
			before, err := opened.History().Resolve(fmt.Sprint(old))
			require.NoError(t, err)
			assert.NoError(t, scan.Diff(t.Context(), opened, scan.Comparison{From: before, To: now, OnChange: func(c scan.Change) error {
				return errors.New(string(c.AppendJSON(nil)))
			}}))
		})
	}
}

// Main is set back to each of Java's snapshots for the plan, and moves to another before the commit.
func TestAnotherWriterGetsInBetween(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"deletes", "position_deletes"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, snapshots := fromLake(t, name), testlake.Load(t, name).Snapshots
			outcomes := map[string]bool{}
			race := func(from, to testlake.Snapshot) {
				f.moveMain(from.ID)
				c := f.plan()
				if !c.Plan.Changes() {
					return
				}
				f.moveMain(to.ID)
				want, files := f.rows(), testlake.Fingerprint(t, f.folder)
				added := slices.DeleteFunc(slices.Clone(f.contents().Deletes), func(d *entries.Delete) bool { return d.Sequence <= from.SequenceNumber })
				what := "rollback"
				if to.SequenceNumber > from.SequenceNumber {
					what = to.Operation
				}
				if len(added) > 0 {
					what = added[0].Kind.String()
				}
				_, err := c.Apply(t.Context(), false)
				outcomes[fmt.Sprint(what, " commits: ", err == nil)] = true
				f.requireRows(want)
				if err != nil {
					require.ErrorIs(t, err, liverows.ErrChanged)
					require.Equal(t, files, testlake.Fingerprint(t, f.folder))
				}
			}
			for i := 1; i < len(snapshots); i++ {
				race(snapshots[i-1], snapshots[i])
				race(snapshots[i], snapshots[i-1])
			}
			assert.Contains(t, outcomes, "rollback commits: false")
			if name == "deletes" {
				assert.Contains(t, outcomes, "equality-deletes commits: true")
				assert.Contains(t, outcomes, "deletion-vector commits: false")
			} else {
				assert.Contains(t, outcomes, "position-deletes commits: false")
			}
		})
	}
}

func TestAppendsAndCompactionsAtOnce(t *testing.T) {
	t.Parallel()
	f := fromLake(t, "plain_v3")
	source, before := f.contents(), len(f.rows())
	f.appendCopy(source)
	each := len(f.rows()) - before
	require.Positive(t, each)
	plans, errs := []*Compaction{f.plan(), f.plan()}, make([]error, 2)
	var writers sync.WaitGroup
	for i, c := range plans {
		writers.Go(func() { _, errs[i] = c.Apply(t.Context(), false) })
		writers.Go(func() { f.appendCopy(source) })
	}
	writers.Wait()
	assert.ErrorIs(t, errors.Join(errs...), liverows.ErrChanged)
	assert.Contains(t, errs, nil, "one of two must win")
	assert.Len(t, f.rows(), before+3*each)
	f.verify()
}

// assignRowIDs makes the first commit to a table that had format version 2.
func (f *fixture) assignRowIDs() {
	require.Contains(f.t, f.rows()[0], `"_row_id":null`)
	f.commit(func(ctx context.Context, c *commit.Commit, tx *update.Transaction) error {
		return c.AddSnapshot(ctx, tx, commit.OnMain(c.Table.Meta(), "append"))
	})
}

func TestRowsThatGetTheirIDsMeanwhileKeepThem(t *testing.T) {
	t.Parallel()
	f := fromLake(t, "position_deletes")
	c := f.plan()
	f.assignRowIDs()
	want := f.rows()
	require.NotContains(t, want[0], `"_row_id":null`)
	_, err := c.Apply(t.Context(), false)
	require.NoError(t, err)
	f.requireRows(want)
	assert.Empty(t, f.contents().Deletes)
}

func TestRowsWithoutIDsGetThemAndKeepTheirAge(t *testing.T) {
	t.Parallel()
	f, twin := fromLake(t, "position_deletes"), fromLake(t, "position_deletes")
	twin.assignRowIDs()
	want := twin.rows()
	_, err := f.plan().Apply(t.Context(), false)
	require.NoError(t, err)
	rowID, ids := regexp.MustCompile(`"_row_id":\d+`), map[string]bool{}
	for i, row := range f.rows() {
		ids[rowID.FindString(row)] = true
		require.Equal(t, rowID.ReplaceAllString(want[i], ""), rowID.ReplaceAllString(row, ""))
	}
	assert.Len(t, ids, len(want))
}

func TestWhereLeavesOtherPartitionsAndTheirDeletes(t *testing.T) {
	t.Parallel()
	f := fromLake(t, "deletes")
	others := func() (paths []string) {
		for _, file := range f.contents().Files {
			if !strings.Contains(file.Path, "zone=east") {
				paths = append(paths, fmt.Sprint(file.Path, len(file.Deletes)))
			}
		}
		slices.Sort(paths)
		return paths
	}
	before := others()
	assert.Contains(t, f.compact("zone=east"), "in 1 partition")
	assert.Equal(t, before, others())
	assert.NotEmpty(t, f.contents().Deletes)

	_, err := Plan(t.Context(), f.open(), Options{MasterKeyID: testlake.MasterKeyID, Where: []string{"zoen=east"}})
	assert.ErrorAs(t, err, new(fault.UsageError))
}

func TestTargetSizeAndMetricsModes(t *testing.T) {
	t.Parallel()
	f := fromLake(t, "parquet_basic")
	source := f.contents()
	source.Files = []scan.DataFile{slices.MaxFunc(source.Files, func(a, b scan.DataFile) int { return int(a.Size - b.Size) })}
	for range 12 {
		f.appendCopy(source)
	}
	target := 3 * slices.MaxFunc(f.contents().Files, func(a, b scan.DataFile) int { return int(a.Size - b.Size) }).Size
	f.setProperty("write.target-file-size-bytes", fmt.Sprint(target))
	f.setProperty("write.metadata.metrics.column.id", "counts")
	assert.Contains(t, f.compact(), "small manifests")
	now := f.contents()
	assert.Greater(t, len(now.Files), 1)
	assert.LessOrEqual(t, len(now.Manifests), 3)
	for _, m := range now.Manifests {
		require.NoError(t, now.Each(t.Context(), m, func(e *manifest.Entry, _ *entries.File) error {
			values, _, _ := e.Counts(1)
			lower, _ := e.Bounds(1)
			assert.Equal(t, e.Records, values)
			assert.Nil(t, lower)
			assert.Less(t, e.Size, target*3/2)
			return nil
		}))
	}
}

func TestOnlyManifestsAreMerged(t *testing.T) {
	t.Parallel()
	f := fromLake(t, "parquet_basic")
	f.setProperty("write.target-file-size-bytes", "100")
	data := testlake.Fingerprint(t, f.folder+"/data")
	assert.Contains(t, f.compact(), "Merge 3 small manifests")
	assert.Len(t, f.contents().Manifests, 1)
	assert.Equal(t, data, testlake.Fingerprint(t, f.folder+"/data"))
}

func TestDeletesThatRemoveNothingGoWithoutARewrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t, filepath.Join(testlake.Dir(), "../odd/empty_delete"))
	data := testlake.Fingerprint(t, f.folder+"/data")
	assert.Contains(t, f.compact(), "Drop 1 delete file")
	assert.Empty(t, f.contents().Deletes)
	assert.Equal(t, data, testlake.Fingerprint(t, f.folder+"/data"))
}

func TestDroppedColumnsAreLeftOut(t *testing.T) {
	t.Parallel()
	f := fromLake(t, "deletes")
	f.compact()
	schemas := f.open().Meta().Schemas
	f.dropColumn("note")
	assert.Contains(t, f.compact(), "with dropped columns")
	f.edit(func(d *tablemeta.Object) { d.Set("schemas", schemas) })
	for _, row := range f.rows() {
		require.Contains(t, row, `"note":null`)
	}
}

func TestAColumnThatComesBackStopsTheCommit(t *testing.T) {
	t.Parallel()
	f := fromLake(t, "deletes")
	schemas := f.open().Meta().Schemas
	f.dropColumn("note")
	c := f.plan()
	f.moveMain(f.open().Meta().CurrentSnapshotID)
	f.edit(func(d *tablemeta.Object) { d.Set("schemas", schemas) })
	_, err := c.Apply(t.Context(), false)
	assert.ErrorIs(t, err, liverows.ErrChanged)
}

func TestRowsLeaveASpecWhoseColumnWasDropped(t *testing.T) {
	t.Parallel()
	f := fromLake(t, "deletes")
	f.edit(func(d *tablemeta.Object) {
		d.Append("partition-specs", json.RawMessage(`{"spec-id":7,"fields":[{"name":"b","transform":"bucket[2]","source-id":1,"field-id":1007}]}`))
		d.Set("default-spec-id", 7)
		d.Set("last-partition-id", 1007)
		schema, err := tablemeta.ParseObject(f.open().Meta().Schemas[0])
		require.NoError(t, err)
		schema.Filter("fields", func(field *tablemeta.Object) bool { return field.Text("name") != "zone" })
		schema.Set("schema-id", 7)
		d.Append("schemas", schema)
		d.Set("current-schema-id", 7)
	})
	f.appendCopy(f.contents()) // in the new spec, where the others join it
	f.compact()
	files := f.contents().Files
	require.Len(t, files, 2)
	for _, file := range files {
		assert.Contains(t, file.Path, "data/b=")
	}
}

func TestOmittedRowsLeaveATagItsColumns(t *testing.T) {
	t.Parallel()
	f := fromLake(t, "parquet_rich")
	tagged := func(opened *table.Table) (table.Selection, []string) {
		tag, err := opened.History().Resolve("first-load")
		require.NoError(t, err)
		var out strings.Builder
		require.NoError(t, scan.Rows(t.Context(), &out, opened, &tag, scan.Query{Lineage: true}))
		return tag, slices.Sorted(strings.Lines(out.String()))
	}
	tag, before := tagged(f.open())
	var want []string
	for _, row := range before {
		if !strings.Contains(row, `"_pos":0,`) {
			want = append(want, place.ReplaceAllString(row, ""))
		}
	}
	f.commit(func(ctx context.Context, c *commit.Commit, tx *update.Transaction) error {
		rows, err := liverows.Open(ctx, c.Table, tag)
		require.NoError(t, err)
		defer rows.Close()
		written, err := rows.Rewrite(ctx, rows.Files, liverows.Options{Create: c.DataFiles(0), Omit: func(b scan.Batch, i int) bool { return b.Position(i) == 0 }})
		require.NoError(t, err)
		assert.EqualValues(t, len(rows.Files), written.Omitted)
		s, err := rows.Replace(ctx, c.Table, tag, written, nil)
		require.NoError(t, err)
		s.Operation, s.Refs = "overwrite", []string{"first-load"}
		return c.AddSnapshot(ctx, tx, s)
	})
	_, after := tagged(f.open())
	require.Equal(t, len(want), len(after))
	for i, row := range after {
		require.Equal(t, want[i], place.ReplaceAllString(row, ""))
	}
}

func TestDamageChangesNothing(t *testing.T) {
	t.Parallel()
	f := fromLake(t, "deletes")
	rows := f.contents()
	for _, path := range []string{rows.Files[len(rows.Files)-1].Location, rows.Deletes[0].Location} {
		testlake.Flip(t, path, 60)
		before := testlake.Fingerprint(t, f.folder)
		c, err := Plan(t.Context(), f.open(), Options{MasterKeyID: testlake.MasterKeyID})
		if err == nil {
			_, err = c.Apply(t.Context(), false)
			c.Close()
		}
		assert.ErrorContains(t, err, filepath.Base(path))
		assert.ErrorContains(t, err, "icefs repair")
		assert.Equal(t, before, testlake.Fingerprint(t, f.folder))
		testlake.Flip(t, path, 60)
	}
}

// appendAs adds a file with any content, under a key.
func (f *fixture) appendAs(format string, content []byte) string {
	var location string
	f.commit(func(ctx context.Context, c *commit.Commit, tx *update.Transaction) error {
		location = c.DataFolder() + "/other-" + format
		stored, err := c.WriteEncrypted(ctx, location, commit.AsStream(func(dst io.Writer) error {
			_, err := dst.Write(content)
			return err
		}))
		require.NoError(f.t, err)
		layout, err := f.contents().NewLayout()
		require.NoError(f.t, err)
		s := commit.OnMain(c.Table.Meta(), "append")
		file := manifest.DataFile{Location: location, Format: format, Size: stored.Key.FileLength, KeyMetadata: stored.Key.Marshal(), Records: 1}
		s.Add = []commit.Added{{Layout: layout, Files: []manifest.DataFile{file}}}
		return c.AddSnapshot(ctx, tx, s)
	})
	return location
}

func TestUnsupportedFilesAreLeftAlone(t *testing.T) {
	t.Parallel()
	f := fromLake(t, "parquet_basic")
	orc, strange := f.appendAs("ORC", []byte("ORC...")), f.appendAs("AVRO", []byte("its tags verify, and icefs cannot parse it"))
	c := f.plan()
	assert.Contains(t, wordsOf(c), filepath.Base(orc))
	_, err := c.Apply(t.Context(), false)
	require.NoError(t, err)
	var kept []string
	for _, file := range f.contents().Files {
		if file.Format != metaindex.Parquet {
			kept = append(kept, file.Location)
		}
	}
	assert.ElementsMatch(t, []string{orc, strange}, kept)
	assert.Len(t, f.contents().Files, 3)
	assert.Len(t, testlake.Fingerprint(t, f.folder+"/data"), len(testlake.Load(t, "parquet_basic").Live("data"))+3)

	result, err := f.plan().Plan.Apply(t.Context(), false)
	require.NoError(t, err)
	assert.Empty(t, result.Metadata)
}

func TestTablesThatTakeNoSnapshot(t *testing.T) {
	t.Parallel()
	for name, says := range map[string]string{"plain": "not encrypted", "v4": "format version 4"} {
		_, err := Plan(t.Context(), open(t, testlake.Load(t, name).Folder), Options{MasterKeyID: testlake.MasterKeyID})
		assert.ErrorContains(t, err, says)
	}
	assert.Contains(t, wordsOf(fromLake(t, "empty").plan()), "nothing to compact")
}

func TestDue(t *testing.T) {
	t.Parallel()
	due := func(operations string, size int) string {
		var snapshots []string
		for i, letter := range operations {
			snapshots = append(snapshots, fmt.Sprintf(`{"snapshot-id":%d,"parent-snapshot-id":%d,"manifest-list":"l","summary":`+
				`{"operation":%q,"added-data-files":"10","added-files-size":"%d","total-data-files":"900"}}`, i+1, i, map[rune]string{'a': "append", 'r': "replace"}[letter], size))
		}
		meta, err := tablemeta.Parse(fmt.Appendf(nil, `{"format-version":3,"location":"t","current-snapshot-id":%d,"snapshots":[%s]}`, len(operations), strings.Join(snapshots, ",")))
		require.NoError(t, err)
		return Due(meta)
	}
	assert.Equal(t, "50 new files of 1.0 KiB on average", due("araaaaa", 10<<10))
	assert.Empty(t, due("aaraaaa", 10<<10))
	assert.Empty(t, due("aaaaaaa", 1<<30))
}
