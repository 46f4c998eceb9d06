package adopt

import (
	"bytes"
	"context"
	"io"
	"slices"

	"icefs/internal/format/manifest"
	"icefs/internal/scan"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/internal/write/commit/update"
	"icefs/metaindex"
)

// An attempt translates a transaction for one version of the table.
type attempt struct {
	*adoption
	table *table.Table
	// model has the schemas and specs that the transaction adds.
	model    *model.Model
	counters update.Counters
	files    *newManifests
	reader   *entries.Reader
	probe    scan.Probe

	// A later snapshot of the transaction may build on an earlier one, and names its files as the engine does.
	// snapshots goes by id. manifests has the path of each that the engine wrote, or "" if nothing was left of it.
	snapshots map[int64]parent
	manifests map[string]string
	places    map[Origin]manifest.Place
}

// newAttempt checks all that does not depend on files. The caller closes the attempt's reader.
func (a *adoption) newAttempt(ctx context.Context, tx *update.Transaction) (_ *attempt, err error) {
	t := a.commit.Table
	at := &attempt{
		adoption: a, table: t, model: t.Model(), files: &newManifests{t.Files(), map[string][]byte{}},
		snapshots: map[int64]parent{}, manifests: map[string]string{}, places: map[Origin]manifest.Place{},
	}
	at.counters, err = update.CountersOf(t.Meta())
	if err != nil {
		return nil, err
	}
	if err := at.checkUpdates(ctx, tx); err != nil {
		return nil, err
	}
	at.reader = entries.NewReader(t, at.files, at.model)
	at.probe, err = scan.NewProbe(t, at.model, at.reader)
	if err != nil {
		at.reader.Close()
		return nil, err
	}
	return at, nil
}

// checkUpdates finds most conflicts. If the transaction only adds snapshots and moves refs, it leaves the rest to the commit.
func (at *attempt) checkUpdates(ctx context.Context, tx *update.Transaction) error {
	added := update.All[update.AddSnapshot](tx)
	for _, u := range added {
		s := at.withoutRowIDs(u).Snapshot
		if err := s.Check(at.table.Meta().FormatVersion); err != nil {
			return err
		}
		if s.SequenceNumber <= at.counters.LastSequenceNumber { // Apply lets that pass in a snapshot without a parent
			return update.Unmetf("snapshot %d has the sequence number %d, and the table has reached %d", s.ID, s.SequenceNumber, at.counters.LastSequenceNumber)
		}
	}
	changesModel := slices.ContainsFunc(tx.Updates, mayChangeModel)
	if len(added) > 0 && !changesModel {
		return nil
	}
	data, err := at.rehearse(tx)
	if err != nil || !changesModel {
		return err
	}
	return at.takeModel(ctx, tx, data)
}

// withoutRowIDs takes none, because the engine's do not count.
func (at *attempt) withoutRowIDs(u update.AddSnapshot) update.AddSnapshot {
	u.Snapshot.FirstRowID, u.Snapshot.AddedRows = &at.counters.NextRowID, new(int64(0))
	return u
}

// rehearse applies a transaction with the engine's snapshots, but for their row ids.
func (at *attempt) rehearse(tx *update.Transaction) ([]byte, error) {
	rehearsal := update.Transaction{Requirements: tx.Requirements}
	for _, u := range tx.Updates {
		if added, isSnapshot := u.(update.AddSnapshot); isSnapshot {
			u = at.withoutRowIDs(added)
		}
		rehearsal.Add(u)
	}
	return rehearsal.Apply(at.table.Meta(), "", at.table.Meta().LastUpdatedMS)
}

// newManifests are the table's files, with the manifests of this attempt from memory.
type newManifests struct {
	*table.Files
	byPath map[string][]byte
}

func (f *newManifests) OpenAvro(ctx context.Context, file metaindex.File) (io.ReadCloser, error) {
	if data, found := f.byPath[file.Path]; found {
		return io.NopCloser(bytes.NewReader(data)), nil
	}
	return f.Files.OpenAvro(ctx, file)
}
