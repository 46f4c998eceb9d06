package adopt_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/catalog"
	"icefs/internal/format/avrofile"
	"icefs/internal/format/manifest"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/adopt"
	"icefs/internal/write/commit/update"
)

const main = update.Main

func setProperty(name, value string) update.Update {
	return update.SetProperties{Updates: map[string]string{name: value}}
}

// withSchema returns the updates that replace some text of the current schema.
func (e *engine) withSchema(old, replacement string) []update.Update {
	schema, err := e.table.Model().Current()
	require.NoError(e.t, err)
	text := string(tablemeta.JSON(schema.JSON))
	require.Contains(e.t, text, old)
	return []update.Update{update.AddSchema{Schema: json.RawMessage(strings.Replace(text, old, replacement, 1))}, update.SetCurrentSchema{ID: update.LastAdded}}
}

func (e *engine) withColumn(name string) []update.Update {
	return e.withSchema(`"fields":[`, fmt.Sprintf(`"fields":[{"id":900,"name":%q,"required":false,"type":"int"},`, name))
}

func (e *engine) allEntries() (all []string) {
	listed, err := e.table.Listed(e.t.Context(), table.Snapshot{Snapshot: *e.table.Meta().Current()})
	require.NoError(e.t, err)
	for _, m := range listed {
		src, err := e.table.Files().OpenAvro(e.t.Context(), m.Stored)
		require.NoError(e.t, err)
		heir := manifest.NewHeir(&m.File)
		require.NoError(e.t, errors.Join(manifest.Each(src, nil, func(entry *manifest.Entry) error {
			if heir.Inherit(entry); entry.Status != manifest.Deleted {
				all = append(all, fmt.Sprint(entry.Place(), entry.SequenceNumber))
			}
			return nil
		}), src.Close()))
	}
	return all
}

func TestRewrittenManifestsGetTheTablesOwnEntriesBack(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"deletes", "upgraded", "parquet_rich", "avro_data"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, name)
			rows, e := f.rows(main), f.engine()
			for _, m := range e.manifests {
				m.isDirty = true
			}
			require.NoError(t, e.commit())
			assert.Equal(t, e.allEntries(), f.engine().allEntries())
			assert.Equal(t, rows, f.rows(main))
			before, after := e.table.Meta().Current().Summary, f.open().Meta().Current().Summary
			for name, value := range before {
				if strings.HasPrefix(name, "total-") {
					assert.Equal(t, value, after[name], name)
				}
			}
			assert.Equal(t, "test", after["app"])
			assert.NotContains(t, after, "added-files-size")
			f.requireSound()
		})
	}
}

func TestASecondSnapshotDeletesFromTheFirstsFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "deletes")
	rows, e := f.rows(main), f.engine()
	vector := e.live(isVector)[0]
	added := e.addRows(e.targetOf(vector))
	e.snapshot()
	first := e.addVector(vector, added, 0)
	e.snapshot()
	first.set("sequence_number", e.sequence-1).markDeleted()
	e.addVector(vector, added, 0, 2)
	require.NoError(t, e.commit())
	after := f.rows(main)
	assert.Subset(t, after, rows)
	assert.Len(t, after, len(rows)+int(added.Records)-2)
	assert.ElementsMatch(t, slices.Concat(slices.Collect(maps.Keys(e.written)), slices.Collect(maps.Keys(e.twins))), e.released)
	assert.False(t, e.abandoned)
	snapshots := f.open().Meta().Snapshots
	assert.Equal(t, fmt.Sprint(added.Size), snapshots[len(snapshots)-3].Summary["added-files-size"])
	assert.Equal(t, "1", snapshots[len(snapshots)-1].Summary["removed-dvs"])
	f.requireSound()
}

func TestChangesThatBringNoRowBack(t *testing.T) {
	t.Parallel()
	// Each returns how many rows it adds.
	for name, change := range map[string]func(*engine, []row) int{
		"a larger vector": func(e *engine, rows []row) int {
			vector := e.live(isVector)[0]
			live := rows[slices.IndexFunc(rows, func(r row) bool { return strings.HasSuffix(e.targetOf(vector).location, filepath.Base(r.File)) })]
			e.addVector(vector, e.targetOf(vector), append(e.positionsOf(vector), live.Pos)...)
			vector.markDeleted()
			return -1
		},
		"vectors are rewritten": func(e *engine, _ []row) int {
			for _, vector := range e.live(isVector) {
				e.addVector(vector, e.targetOf(vector), e.positionsOf(vector)...).set("sequence_number", vector.SequenceNumber)
				vector.drop()
			}
			return 0
		},
		"all is overwritten": func(e *engine, rows []row) int {
			all := e.live(func(*shownEntry) bool { return true })
			added := e.addRows(e.live(isData)[0])
			for _, entry := range all {
				entry.markDeleted()
			}
			return int(added.Records) - len(rows)
		},
		"dangling deletes go later": func(e *engine, rows []row) int {
			for _, entry := range e.live(isData) {
				entry.markDeleted()
			}
			e.snapshot()
			e.manifests = nil
			return -len(rows)
		},
		"the table is replaced": func(e *engine, rows []row) int {
			added := e.addRows(e.live(isData)[0])
			e.manifests, e.parent = []*shownManifest{added.in}, nil
			e.tx.Add(update.RemoveRef{Name: main})
			return int(added.Records) - len(rows)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "deletes")
			rows, e := f.rows(main), f.engine()
			gained := change(e, rows)
			require.NoError(t, e.commit())
			assert.Len(t, f.rows(main), len(rows)+gained)
			f.requireSound()
		})
	}
}

func TestAVectorIsCheckedWithoutReadingOtherPartitions(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "deletes")
	split := f.engine()
	for _, entry := range split.live(func(s *shownEntry) bool { return !isEquality(s) }) {
		split.add(entry, entry.location).set("sequence_number", entry.SequenceNumber)
		entry.drop()
	}
	require.NoError(t, split.commit())
	e := f.engine()
	zone, hidden := fmt.Sprint(e.replaceVector(same).Partition()), 0
	for _, entry := range e.live(isVector) {
		if fmt.Sprint(entry.Partition()) != zone {
			require.NoError(t, os.Remove(filepath.Join(f.Folder, strings.TrimPrefix(string(entry.in.Location), view))))
			hidden++
		}
	}
	require.Positive(t, hidden)
	require.NoError(t, e.commit())
}

func TestACherryPickAndARollback(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	rows, side := f.rows(main), f.engine()
	side.addRows(side.live(isData)[0])
	require.NoError(t, side.snapshot().onto("side").send())
	onSide, e := f.engineAt(*side.parent).live(isData), f.engine()
	picked := onSide[len(onSide)-1]
	e.add(picked, picked.location)
	require.NoError(t, e.commit())
	assert.Len(t, f.rows(main), len(rows)+int(picked.Records))
	require.NoError(t, f.engine().send(update.SetRef{Name: main, Type: update.Branch, SnapshotID: e.table.Meta().CurrentSnapshotID}))
	assert.Equal(t, rows, f.rows(main))
	f.requireSound()
}

// addTwin lets a test change what is known of a new file.
func (e *engine) addTwin(change func(*adopt.Twin)) {
	name := nameOf(e.addRows(e.live(isData)[0]).location)
	twin := e.twins[name]
	change(&twin)
	e.twins[name] = twin
}

func (e *engine) replaceVector(positions func(old []uint64) []uint64) *shownEntry {
	vector := e.live(isVector)[0]
	added := e.addVector(vector, e.targetOf(vector), positions(e.positionsOf(vector))...)
	vector.markDeleted()
	return added
}

func (e *engine) oddSnapshot(change func(*update.Snapshot)) {
	added := e.snapshot().tx.Updates[0].(update.AddSnapshot)
	change(&added.Snapshot)
	e.tx.Updates[0] = added
}

func same(old []uint64) []uint64 { return old }

var refusedSnapshots = []struct {
	name, table, why string
	change           func(*engine)
}{
	{"a vector is left out", "deletes", "would come back", func(e *engine) { e.live(isVector)[0].drop() }},
	{"a vector is removed", "deletes", "would come back", func(e *engine) { e.live(isVector)[0].markDeleted() }},
	{"its manifest is left out", "deletes", "would come back", func(e *engine) {
		in := e.live(isVector)[0].in
		e.manifests = slices.DeleteFunc(e.manifests, func(m *shownManifest) bool { return m == in })
	}},
	{"a vector lacks a position", "deletes", "1 deleted row of", func(e *engine) { e.replaceVector(func(old []uint64) []uint64 { return old[1:] }) }},
	{"a vector is too old to apply", "deletes", "above the vector's", func(e *engine) { e.replaceVector(same).set("sequence_number", 0) }},
	{"a vector is in another partition", "deletes", "another partition", func(e *engine) {
		e.replaceVector(same).edit(func(_, file *avrofile.Fields) {
			file.Edit("partition", func(partition *avrofile.Fields) { partition.SetBytes("zone", []byte("other")) })
		})
	}},
	{"a vector deletes past the end", "deletes", "deletes position 1000000", func(e *engine) { e.replaceVector(func(old []uint64) []uint64 { return append(old, 1e6) }) }},
	{"a vector is miscounted", "deletes", "records 100000", func(e *engine) { e.replaceVector(same).set("record_count", 1e5) }},
	{"a vector is damaged", "deletes", "checksum", func(e *engine) { e.written[nameOf(e.replaceVector(same).location)][20] ^= 1 }},
	{"a vector has no data file", "deletes", "does not have", func(e *engine) { e.replaceVector(same).setText("referenced_data_file", view+"/data/gone.parquet") }},
	{"a position delete file is added", "deletes", "only deletion vectors", func(e *engine) { e.replaceVector(same).setText("file_format", "PARQUET") }},
	{"two vectors", "deletes", "2 deletion vectors", func(e *engine) {
		vector := e.live(isVector)[0]
		e.addVector(vector, e.targetOf(vector), e.positionsOf(vector)...)
	}},
	{"equality deletes are removed", "deletes", "equality deletes", func(e *engine) { e.live(isEquality)[0].markDeleted() }},
	{"equality deletes get older", "deletes", "changes the sequence number", func(e *engine) { e.live(isEquality)[0].set("sequence_number", 1) }},
	{"equality deletes get other columns", "deletes", "content", func(e *engine) {
		e.live(isEquality)[0].edit(func(_, file *avrofile.Fields) { file.SetLongs("equality_ids", []int64{1, 2, 3}) })
	}},
	{"a data file gets newer", "deletes", "changes the sequence number", func(e *engine) { e.live(isData)[0].set("sequence_number", e.sequence) }},
	{"a data file changes its partition", "deletes", "another partition", func(e *engine) {
		e.live(isData)[0].edit(func(_, file *avrofile.Fields) {
			file.Edit("partition", func(partition *avrofile.Fields) { partition.SetBytes("zone", []byte("other")) })
		})
	}},
	{"position deletes are removed", "upgraded", "would come back", func(e *engine) {
		for _, entry := range e.live(isPositions) {
			entry.markDeleted()
		}
	}},
	{"a vector hides position deletes", "upgraded", "would come back", func(e *engine) {
		vectors := e.live(isVector)
		for _, data := range e.live(isData) {
			if !slices.ContainsFunc(vectors, func(v *shownEntry) bool { return e.targetOf(v) == data }) {
				e.addVector(vectors[0], data)
			}
		}
	}},
	{"a file is absent", "parquet_basic", "does not exist", func(e *engine) { e.add(e.live(isData)[0], view+"/new/absent.parquet") }},
	{"a file is elsewhere", "parquet_basic", "not a file of this table", func(e *engine) { e.add(e.live(isData)[0], "/etc/x.parquet") }},
	{"a file has expired", "history", "no retained snapshot", func(e *engine) { e.add(e.live(isData)[0], view+"/data/expired.parquet") }},
	{"a file is not whole", "parquet_basic", "not whole", func(e *engine) { e.addTwin(func(twin *adopt.Twin) { twin.PlainSize++ }) }},
	{"a file has other rows", "parquet_basic", "rows, and its manifest", func(e *engine) { e.addTwin(func(twin *adopt.Twin) { twin.Rows++ }) }},
	{"a file has another format", "parquet_basic", "is AVRO", func(e *engine) { e.addTwin(func(twin *adopt.Twin) { twin.Format = "AVRO" }) }},
	{"a twin is gone", "parquet_basic", "cannot be read", func(e *engine) { e.addTwin(func(twin *adopt.Twin) { twin.Location += "x" }) }},
	{"a file lacks a required column", "parquet_basic", "cannot be read as part of this table", func(e *engine) {
		e.tx.Add(e.withSchema(`"fields":[`, `"fields":[{"id":900,"name":"must","required":true,"type":"int"},`)...)
		e.manifests, e.parent = []*shownManifest{e.addRows(e.live(isData)[0]).in}, nil
	}},
	{"the engine's clock is ahead", "parquet_basic", "future", func(e *engine) { e.oddSnapshot(func(s *update.Snapshot) { s.TimestampMS *= 1000 }) }},
	{"the summary has a number", "parquet_basic", "not a string", func(e *engine) { e.oddSnapshot(func(s *update.Snapshot) { s.Summary.Set("n", 1) }) }},
	{"the schema is unknown", "parquet_basic", "schema 7", func(e *engine) { e.oddSnapshot(func(s *update.Snapshot) { s.SchemaID = new(7) }) }},
	{"the list is the parent's", "parquet_basic", "of its own", func(e *engine) {
		e.oddSnapshot(func(s *update.Snapshot) { s.ManifestList = e.shown([]byte(e.table.Meta().Current().ManifestList)) })
	}},
	{"a manifest is from the future", "parquet_basic", "sequence number 99", func(e *engine) {
		added := e.addRows(e.live(isData)[0]).set("sequence_number", 1)
		e.snapshot()
		e.tx.Updates, e.parent = nil, &e.table.Meta().CurrentSnapshotID
		added.in.SequenceNumber = 99
	}},
	{"a file lacks its partition", "parquet_basic", "lacks a field", func(e *engine) {
		e.tx.Add(update.AddSpec{Spec: json.RawMessage(`{"fields":[{"name":"b","transform":"bucket[4]","source-id":1}]}`)})
		e.addRows(e.live(isData)[0]).in.SpecID = 1
	}},
	{"a vector names no file", "deletes", "names no data file", func(e *engine) { e.replaceVector(same).setText("referenced_data_file", "") }},
	{"old deletes are added again", "deletes", "only data files", func(e *engine) { e.add(e.live(isEquality)[0], e.live(isEquality)[0].location) }},
	{"two snapshots add deletes", "deletes", "two of its snapshots", func(e *engine) {
		added := e.addRows(e.live(isEquality)[0])
		e.snapshot().add(added, added.location)
	}},
	{"an old file is miscounted", "parquet_basic", "records 77777", func(e *engine) {
		e.add(e.live(isData)[0], e.live(isData)[0].location).set("record_count", 77777)
	}},
	{"a file is from the future", "parquet_basic", "its snapshot has", func(e *engine) { e.addRows(e.live(isData)[0]).set("sequence_number", 99) }},
	{"a new file is added twice", "parquet_basic", "twice", func(e *engine) {
		added := e.addRows(e.live(isData)[0])
		e.add(added, added.location)
	}},
	{"two snapshots add a file", "parquet_basic", "twice", func(e *engine) {
		added := e.addRows(e.live(isData)[0])
		e.snapshot().add(added, added.location)
	}},
	{"a live file is added again", "parquet_basic", "twice", func(e *engine) { e.add(e.live(isData)[0], e.live(isData)[0].location) }},
	{"a rewritten manifest has a file twice", "parquet_basic", "twice", func(e *engine) {
		entry := e.live(isData)[0]
		entry.in.entries, entry.in.isDirty = append(entry.in.entries, entry), true
	}},
	{"a manifest is listed twice", "parquet_basic", "twice", func(e *engine) { e.manifests = append(e.manifests, e.manifests[0]) }},
	{"manifests lack their parent", "deletes", "neither new nor", func(e *engine) { e.parent = nil }},
	{"files lack their parent", "deletes", "lack its deletes", func(e *engine) {
		data := e.live(isData)[0]
		e.manifests, e.parent = nil, nil
		e.add(data, data.location)
	}},
	{"a manifest is cut", "parquet_basic", "not whole", func(e *engine) {
		added := e.addRows(e.live(isData)[0])
		e.snapshot()
		name := nameOf(string(added.in.Location))
		e.written[name] = e.written[name][:100]
	}},
	{"a manifest has an unknown spec", "parquet_basic", "partition spec 7", func(e *engine) { e.addRows(e.live(isData)[0]).in.SpecID = 7 }},
	{"a list is no list", "parquet_basic", view + "/new/", func(e *engine) {
		e.written[nameOf(update.All[update.AddSnapshot](e.snapshot().tx)[0].Snapshot.ManifestList)] = []byte("text")
	}},
}

func TestRefusedSnapshots(t *testing.T) {
	t.Parallel()
	for _, test := range refusedSnapshots {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, test.table)
			e := f.engine()
			test.change(e)
			before := testlake.Fingerprint(t, f.Lake)
			err := e.commit()
			require.ErrorIs(t, err, update.ErrInvalid)
			assert.ErrorContains(t, err, test.why)
			assert.True(t, e.abandoned)
			assert.Empty(t, e.released)
			assert.Equal(t, before, testlake.Fingerprint(t, f.Lake))
		})
	}
}

func TestRefusedUpdates(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_rich")
	before, e := testlake.Fingerprint(t, f.Lake), f.engine()
	for why, updates := range map[string][]update.Update{
		"encryption.key-id":          {update.RemoveProperties{Removals: []string{"encryption.key-id"}}},
		"encryption.data-key-length": {setProperty("encryption.data-key-length", "16")},
		"write.data.path":            {setProperty("write.data.path", "/elsewhere")},
		"write.metadata.path":        {setProperty("write.metadata.path", "/elsewhere")},
		"format version 3":           {setProperty("format-version", "2")},
		"keeps format version":       {update.UpgradeFormatVersion{Version: 4}},
		"location":                   {update.SetLocation{Location: "/elsewhere"}},
		"UUID":                       {update.AssignUUID{UUID: e.table.Meta().UUID}},
		"encryption keys":            {update.RemoveKey{ID: e.table.Meta().Keys[0].KeyID}},
		"from long to int":           e.withSchema(`"long"`, `"int"`),
		"give it a default":          e.withSchema(`"fields":[`, `"fields":[{"id":900,"name":"must","required":true,"type":"int"},`),
		"Java would refuse":          e.withColumn("id"),
		"cannot be removed":          {update.RemoveSchemas{IDs: []int{0}}},
		"has files of it": {
			update.AddSpec{Spec: json.RawMessage(`{"fields":[]}`)}, update.SetDefaultSpec{ID: update.LastAdded}, update.RemoveSpecs{IDs: []int{0}},
		},
	} {
		err := f.engine().send(updates...)
		assert.ErrorIs(t, err, update.ErrInvalid, why)
		assert.ErrorContains(t, err, why)
	}
	assert.ErrorContains(t, newFixture(t, "plain_v3").engine().commit(), "not encrypted")
	statistics := tablemeta.JSON(map[string]string{"statistics-path": view + "/new/x.stats"})
	require.NoError(t, e.send(update.SetStatistics{File: statistics}, update.SetPartitionStatistics{}, update.AssignUUID{UUID: "the-views"}, update.SetLocation{Location: "file:" + view},
		setProperty("encryption.key-id", testlake.MasterKeyID), setProperty("write.data.path", view+"/data")))
	assert.Equal(t, []string{"x.stats"}, e.released)
	assert.Equal(t, before, testlake.Fingerprint(t, f.Lake))
}

func TestADoubtRefuses(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "upgraded")
	plaintext := f.open().Meta().Snapshots[0].ID
	assert.ErrorContains(t, f.engine().send(update.SetRef{Name: main, Type: update.Branch, SnapshotID: plaintext}), "forged")
	assert.ErrorContains(t, f.engineAt(plaintext).snapshot().onto("side").send(), "forged")
}

func TestConflicts(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	rows := f.rows(main)
	appender := func() *engine {
		e := f.engine()
		e.addRows(e.live(isData)[0])
		return e
	}
	first, late, onBranch, unparented := appender(), appender(), appender(), f.engine()
	first.onOpen = func() { assert.NoError(t, f.engine().send(setProperty("in", "between"))) }
	require.NoError(t, first.commit())
	assert.Equal(t, "between", f.open().Meta().Properties["in"])
	require.ErrorIs(t, late.commit(), catalog.ErrConflict)
	assert.True(t, late.abandoned)
	onBranch.tx.Requirements, unparented.tx.Requirements = nil, nil
	require.ErrorIs(t, onBranch.snapshot().onto("side").send(), catalog.ErrConflict)
	unparented.manifests, unparented.parent = nil, nil
	require.ErrorIs(t, unparented.snapshot().onto("side").send(), catalog.ErrConflict)
	overtaken := f.engine()
	overtaken.tx.Require(update.AssertRef{Name: main})
	overtaken.add(overtaken.live(isData)[0], view+"/new/absent.parquet")
	require.ErrorIs(t, overtaken.commit(), catalog.ErrConflict)
	orphan, namesake := f.engine(), f.engine()
	orphan.parent = new(int64(7))
	require.ErrorIs(t, orphan.commit(), catalog.ErrConflict)
	namesake.oddSnapshot(func(s *update.Snapshot) { s.ID = *first.parent })
	require.ErrorIs(t, namesake.send(), catalog.ErrConflict)
	replaced := f.engine()
	replaced.tx.Requirements = []update.Requirement{update.AssertUUID{UUID: "another"}}
	require.ErrorIs(t, replaced.send(), catalog.ErrConflict)
	assert.Len(t, f.rows(main), len(rows)+int(first.live(isData)[0].Records))
	f.requireSound()
}

func TestWritersOnTheirOwnBranchesGetDifferentRowIDs(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	old, branches := f.rows(main), []string{"a", "b", "c", "d"}
	var writers sync.WaitGroup
	for _, branch := range branches {
		writers.Go(func() {
			err := catalog.ErrConflict
			for errors.Is(err, catalog.ErrConflict) {
				e := f.engine()
				e.addRows(e.live(isData)[0])
				err = e.snapshot().onto(branch).send()
			}
			assert.NoError(t, err)
		})
	}
	writers.Wait()
	files := map[int64]string{}
	for _, branch := range branches {
		rows := f.rows(branch)
		assert.Greater(t, len(rows), len(old))
		for _, r := range rows {
			if file, found := files[r.RowID]; found {
				require.Equal(t, file, r.File)
			}
			files[r.RowID] = r.File
		}
	}
	assert.Len(t, f.open().Meta().Snapshots, len(f.Snapshots)+len(branches))
	f.requireSound()
}

func TestACommitThatIsSentAgainSucceedsAndChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	insert := f.engine()
	insert.addRows(insert.live(isData)[0])
	require.NoError(t, insert.commit())
	alter, rival := f.engine(), f.engine()
	for _, e := range []*engine{alter, rival} {
		e.tx.Require(update.AssertSchema{ID: e.table.Meta().CurrentSchemaID})
	}
	require.NoError(t, alter.send(alter.withColumn("extra")...))
	require.ErrorIs(t, rival.send(rival.withColumn("other")...), catalog.ErrConflict)
	insert.written, insert.twins = nil, nil
	resend := func(engines ...*engine) {
		before := testlake.Fingerprint(t, f.Lake)
		for _, e := range engines {
			require.NoError(t, e.send())
		}
		assert.Equal(t, before, testlake.Fingerprint(t, f.Lake))
	}
	resend(insert, alter)
	require.NoError(t, f.engine().commit())
	require.NoError(t, f.engine().send(update.RemoveSnapshots{IDs: []int64{*insert.parent}}))
	resend(insert)

	neverMet := f.engine()
	neverMet.tx.Requirements = []update.Requirement{update.AssertRef{Name: main}}
	require.ErrorIs(t, neverMet.onto(main).send(), catalog.ErrConflict)
}

func TestExpiryLeavesFilesUntilTheSweep(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	e := f.engine()
	gone := e.live(isData)[0]
	gone.markDeleted()
	require.NoError(t, e.commit())
	rows, expiry := f.rows(main), f.engine()
	for _, s := range e.table.Meta().Snapshots {
		expiry.tx.Add(update.RemoveSnapshots{IDs: []int64{s.ID}})
	}
	require.NoError(t, f.engine().send(update.SetRef{Name: "since", Type: update.Tag, SnapshotID: f.Snapshots[0].ID}))
	require.ErrorIs(t, expiry.send(), catalog.ErrConflict)
	expiry.tx.Add(update.RemoveRef{Name: "since"})
	require.NoError(t, f.engine().send(setProperty("gc.enabled", "false")))
	require.ErrorContains(t, expiry.send(), "gc.enabled")
	require.NoError(t, f.engine().send(setProperty("gc.enabled", "true")))

	outcome, err := adopt.Commit(t.Context(), expiry.table, adopt.Engine{UUID: "the-views", Files: expiry}, expiry.tx)
	require.NoError(t, err)
	assert.True(t, outcome.Expired)
	assert.Len(t, f.open().Meta().Snapshots, 1)
	assert.Empty(t, f.open().Keys().Unused())
	_, err = entries.ReadList(t.Context(), e.table.Files(), e.table.List(e.table.History().Snapshots()[0]))
	require.NoError(t, err)
	require.FileExists(t, f.Stored(string(gone.Location)))
	require.NoError(t, adopt.Sweep(t.Context(), e.table))
	assert.NoFileExists(t, f.Stored(string(gone.Location)))
	assert.Equal(t, rows, f.rows(main))
	f.requireSound()
}

func TestOldMetadataFilesGoIfTheTableAsks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	require.NoError(t, f.engine().send(setProperty("write.metadata.delete-after-commit.enabled", "true"), setProperty(update.LogLimitProperty, "1")))
	require.NoError(t, f.engine().commit())
	require.FileExists(t, f.open().Source().URI())
	_, err := os.Stat(f.Metadata)
	assert.ErrorIs(t, err, os.ErrNotExist)
}

// A fullDisk takes no manifest.
type fullDisk struct{ store.Store }

func (d fullDisk) Create(ctx context.Context, name string, options store.CreateOptions) (store.Writer, error) {
	if strings.HasSuffix(name, "-m0.avro") {
		return nil, syscall.ENOSPC
	}
	return d.Store.Create(ctx, name, options)
}

func TestAManifestThatCannotBeStoredFailsTheCommit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "deletes")
	f.options.Name, f.options.Dialer = storetest.Wrapping(t, f.Folder, func(s store.Store) store.Store { return fullDisk{s} })
	before, e := testlake.Fingerprint(t, f.Lake), f.deleter()
	err := e.send()
	require.ErrorIs(t, err, syscall.ENOSPC)
	assert.NotErrorIs(t, err, update.ErrInvalid)
	assert.True(t, e.abandoned)
	assert.Equal(t, before, testlake.Fingerprint(t, f.Lake))
}
