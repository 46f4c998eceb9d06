package erase

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/scan"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/expire"
	"icefs/internal/write/liverows"
	"icefs/internal/write/sweep"
)

// A head is a snapshot, as some refs show it.
type head struct {
	table.Selection
	refs []string
}

// headsOf groups some refs by their snapshot and the schema that it is shown with.
func headsOf(t *table.Table, refs []string) (heads []*head, _ error) {
	type view struct {
		snapshot int64
		schema   int
	}
	byView := map[view]*head{}
	for _, name := range refs {
		ref, found := t.Meta().Refs[name]
		snapshot := t.Meta().ByID(ref.SnapshotID)
		if !found {
			continue
		}
		if snapshot == nil {
			return nil, fmt.Errorf("the ref %q points at snapshot %d, which the table lacks: `icefs expire` removes such a ref", name, ref.SnapshotID)
		}
		v := view{snapshot.ID, t.Meta().CurrentSchemaID}
		ownSchema := name != update.Main && strings.EqualFold(ref.Type, update.Tag) && snapshot.SchemaID != nil
		if ownSchema {
			v.schema = *snapshot.SchemaID
		}
		if byView[v] == nil {
			byView[v] = &head{Selection: table.Selection{Snapshot: table.Snapshot{Snapshot: *snapshot}, OwnSchema: ownSchema}}
			heads = append(heads, byView[v])
		}
		byView[v].refs = append(byView[v].refs, name)
	}
	return heads, nil
}

// A rewrite is the work for one head that holds a match.
type rewrite struct {
	*head
	rows *liverows.Rewriter
	// files are rewritten: those with a match, and those that lose rows to a delete file with one, which can then go.
	files []scan.DataFile
	// deletes are those delete files.
	deletes    []*entries.Delete
	forDeletes int
	result     *liverows.Result
}

func (e *Erasure) planRewrites(ctx context.Context) error {
	heads, err := headsOf(e.table, slices.Sorted(maps.Keys(e.table.Meta().Refs)))
	if err != nil {
		return err
	}
	for _, h := range heads {
		if !e.found.holds[h.ID] {
			continue
		}
		if err := commit.CheckTable(e.table, e.masterKeyID); err != nil {
			return err
		}
		r := &rewrite{head: h}
		r.rows, err = liverows.Open(ctx, e.table, h.Selection)
		if err != nil {
			return err
		}
		e.rewrites = append(e.rewrites, r)
		if err := r.chooseFiles(ctx, e.found, e.table.Workers()); err != nil {
			return err
		}
	}
	return nil
}

func (r *rewrite) chooseFiles(ctx context.Context, found *traces, workers int) error {
	mustGo := func(d *entries.Delete) bool { return found.taints(d.Path) }
	r.deletes = slices.DeleteFunc(slices.Clone(r.rows.Deletes), func(d *entries.Delete) bool { return !mustGo(d) })
	var covered []scan.DataFile
	for _, file := range r.rows.Files {
		switch {
		case found.taints(file.Path):
			r.files = append(r.files, file)
		case slices.ContainsFunc(file.Deletes, mustGo):
			covered = append(covered, file)
		}
	}
	look := func(file scan.DataFile) (scan.Hidden, error) {
		file.Deletes = slices.DeleteFunc(slices.Clone(file.Deletes), func(d *entries.Delete) bool { return !mustGo(d) })
		return r.rows.Hidden(ctx, file)
	}
	err := task.Ordered(slices.Values(covered), workers, look, func(file scan.DataFile, hidden scan.Hidden, err error) error {
		if hidden.Rows {
			r.files = append(r.files, file)
			r.forDeletes++
		}
		return err
	})
	if err == nil {
		_, err = r.rows.Partitions(r.files) // so that the plan says if they cannot be written
	}
	return err
}

func (e *Erasure) writeFiles(ctx context.Context, c *commit.Commit) (err error) {
	progress, done := e.options.Progress("rewriting", true)
	defer done()
	for i, r := range e.rewrites {
		r.result, err = r.rows.Rewrite(ctx, r.files, liverows.Options{Create: c.DataFiles(i), Omit: e.found.omits, Progress: progress})
		if err != nil {
			return err
		}
	}
	return nil
}

// prepare moves each ref that holds a match to a snapshot without it, and removes all snapshots that have one.
// Those may be more than the plan lists: an append meanwhile has all the files of its parent.
func (e *Erasure) prepare(ctx context.Context, c *commit.Commit) (*update.Transaction, error) {
	now, tx := c.Table, new(update.Transaction)
	if err := sweep.Allowed(now.Meta()); err != nil {
		return nil, err
	}
	for _, r := range e.rewrites {
		heads, err := headsOf(now, r.refs)
		for i := 0; i < len(heads) && err == nil; i++ {
			err = e.addSnapshot(ctx, c, tx, r, heads[i])
		}
		if err != nil {
			return nil, err
		}
	}
	moved, err := commit.Preview(ctx, now, tx)
	if err != nil {
		return nil, err
	}
	moved.Close() // its index is not needed
	e.holders, err = e.found.holdersIn(ctx, moved)
	if err != nil {
		return nil, err
	}
	for name, ref := range moved.Meta().Refs {
		if e.found.holds[ref.SnapshotID] {
			return nil, fmt.Errorf("%w: %q would still hold a match", liverows.ErrChanged, name)
		}
	}
	tx.Require(update.RefsUnmoved(now.Meta())...) // removing a snapshot removes a ref that has come to it
	e.builtOn = now.Source().URI()
	e.noteLeft(now.Meta(), tx)
	return tx, e.addRemovals(now, tx)
}

func (e *Erasure) addSnapshot(ctx context.Context, c *commit.Commit, tx *update.Transaction, r *rewrite, h *head) error {
	if err := commit.CheckTable(c.Table, e.masterKeyID); err != nil {
		return err
	}
	s, err := r.rows.Replace(ctx, c.Table, h.Selection, r.result, nil)
	if err != nil {
		return err
	}
	if err := r.dropDeletes(c.Table, h, &s.Remove); err != nil {
		return err
	}
	s.Refs = h.refs
	s.Remove.Erase = true
	for path := range e.found.described { // a manifest, if its list's summary of it matches
		s.Remove.Rewritten[path] = true
	}
	switch {
	case r.result.Omitted == 0:
		s.Operation = "replace"
	case r.result.Rows == 0:
		s.Operation = "delete"
	default:
		s.Operation = "overwrite"
	}
	return c.AddSnapshot(ctx, tx, s)
}

// dropDeletes adds the delete files with a match, which remove no row from the files that stay.
// That holds for later snapshots too, but a rollback may have brought other files back.
func (r *rewrite) dropDeletes(now *table.Table, h *head, removal *commit.Removal) error {
	isPlanned := func(s table.Snapshot) bool { return s.ID == r.ID }
	if len(r.deletes) > 0 && !slices.ContainsFunc(slices.Collect(now.History().Ancestors(h.ID)), isPlanned) {
		return fmt.Errorf("%w: %q no longer follows snapshot %d", liverows.ErrChanged, h.refs[0], r.ID)
	}
	locations := map[string]bool{}
	for _, d := range r.deletes {
		locations[d.Location] = true
		removal.Rewritten[d.Parent] = true
	}
	isReplaced := removal.Drop
	removal.Drop = func(e *manifest.Entry) bool { return isReplaced(e) || locations[string(e.Location)] }
	return nil
}

// addRemovals ends a transaction: the holders go, with statistics, keys and the log of older metadata files.
func (e *Erasure) addRemovals(t *table.Table, tx *update.Transaction) error {
	tx.Add(e.statisticsToRemove(t)...)
	tx.Add(update.SetProperties{Updates: map[string]string{markProperty: e.mark}})
	if t.Options().Catalog == nil {
		tx.Add(update.CutMetadataLog{})
	}
	return expire.Remove(t, tx, e.holders)
}

// statisticsToRemove takes the partition statistics with a match, and all sketches but those from before the first
// snapshot with one. A sketch cannot be searched, and an engine may have merged it into those of later snapshots.
func (e *Erasure) statisticsToRemove(t *table.Table) (removals []update.Update) {
	type file struct {
		SnapshotID int64  `json:"snapshot-id"`
		Path       string `json:"statistics-path"`
	}
	var stored struct {
		Sketches   []file `json:"statistics"`
		Partitions []file `json:"partition-statistics"`
	}
	_ = json.Unmarshal(t.Meta().Raw, &stored) // the table has opened, so they are well-formed
	isEarlier := func(id int64) bool {
		s := t.Meta().ByID(id)
		return s != nil && len(e.holders) > 0 && !slices.ContainsFunc(e.holders, func(holder int64) bool {
			return t.Meta().ByID(holder).SequenceNumber <= s.SequenceNumber
		})
	}
	for _, f := range stored.Sketches {
		if !isEarlier(f.SnapshotID) {
			removals = append(removals, update.RemoveStatistics{SnapshotID: f.SnapshotID})
		}
	}
	for _, f := range stored.Partitions {
		if e.found.holds[f.SnapshotID] || e.found.taints(t.Files().Path(f.Path)) {
			removals = append(removals, update.RemovePartitionStatistics{SnapshotID: f.SnapshotID})
		}
	}
	return removals
}
