// Package info describes a table: its columns, partitions, refs, sizes and keys.
package info

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/scan"
	"icefs/internal/table"
	"icefs/keymeta"
)

// A Report is a line of `info --json`. For a table that cannot be opened, only Table, Name, Status and Reason are set.
type Report struct {
	Table string `json:"table"`
	// Name is, for a table of a warehouse, what commands take as TABLE. Table is then its path there.
	Name string `json:"name,omitempty"`
	// Status is ok if nothing that was read is wrong. A key that was not given is not wrong.
	Status fault.Status `json:"status"`
	// Doubts are those about the metadata file and the snapshot that is shown.
	Doubts []fault.DoubtKind `json:"doubts,omitempty"`
	Reason *string           `json:"reason"`

	Encrypted         *bool      `json:"encrypted"`
	MasterKeyID       *string    `json:"master_key_id"`
	CurrentSnapshotID *int64     `json:"current_snapshot_id,string"`
	UUID              *string    `json:"table_uuid"`
	Location          *string    `json:"location"`
	Metadata          *string    `json:"metadata"`
	FormatVersion     *int       `json:"format_version"`
	LastUpdated       *time.Time `json:"last_updated"`
	Snapshots         *int       `json:"snapshots"`
	// PlaintextSnapshots counts the snapshots that have no key.
	PlaintextSnapshots *int  `json:"plaintext_snapshots"`
	Refs               []Ref `json:"refs"`
	KEKs               []KEK `json:"keks"`
	UnusedKeys         *int  `json:"unused_keys"`
	// Properties hides each value that may be a secret.
	Properties map[string]string `json:"properties"`

	Partitioning []PartitionField `json:"partitioning"`
	// The rest describes one snapshot: the chosen one, or else the current one.
	SnapshotID *int64   `json:"snapshot_id,string"`
	Columns    []Column `json:"columns"`
	Size       *Size    `json:"size"`
	// Partitions is nil if the manifests cannot be read, as without a key.
	Partitions []*scan.PartitionSize `json:"partitions"`
	// Due has a reason for each of compact and expire that should be run. The command fills it in.
	Due map[string]string `json:"due,omitempty"`

	// Err is the failure behind Status, or nil.
	Err error `json:"-"`
}

// A Ref is a branch or a tag.
type Ref struct {
	Name       string `json:"name"`
	Type       string `json:"type"`
	SnapshotID int64  `json:"snapshot_id,string"`
	// Time is nil if the table has lost the snapshot.
	Time *time.Time `json:"time"`
}

// A Size counts live files. A number is nil if the snapshot's summary is the only source, and lacks it.
type Size struct {
	DataFiles   *int64 `json:"data_files"`
	DeleteFiles *int64 `json:"delete_files"`
	// Records counts the rows in the data files, before any deletes.
	Records *int64 `json:"records"`
	// Bytes adds up data and delete files.
	Bytes *int64 `json:"bytes"`
}

// Failed describes a table that cannot be opened.
func Failed(name string, err error) *Report {
	r := &Report{Table: name}
	r.fail(err)
	return r
}

func (r *Report) fail(err error) {
	if err != nil && r.Err == nil {
		r.Status, r.Reason, r.Err = fault.Of(err), new(err.Error()), err
	}
}

// Describe reports on a table, which should have been opened with KeyOptional. It
// describes what it can, and puts the first failure in the report.
func Describe(ctx context.Context, name string, t *table.Table) *Report {
	meta := t.Meta()
	r := &Report{
		Table: name, Status: fault.OK, MasterKeyID: unlessEmpty(meta.MasterKeyID()), UUID: unlessEmpty(meta.UUID),
		Location: unlessEmpty(meta.Location), Metadata: new(t.Source().URI()), FormatVersion: new(meta.FormatVersion),
		LastUpdated: new(table.TimeOf(meta.LastUpdatedMS)), Snapshots: new(len(meta.Snapshots)), Refs: refsOf(t),
		Properties: withoutSecrets(meta.Properties),
	}
	if t.Source().Mismatch != nil {
		r.fail(fault.New(fault.Corrupt, "metadata-mismatch: %w", t.Source().Mismatch))
	}
	if !errors.Is(t.Keys().Err(), keymeta.ErrNoKeySource) {
		r.fail(t.Keys().Err())
	}
	for _, inconsistency := range meta.Inconsistencies() {
		r.fail(fault.New(fault.Corrupt, "%s: open an older metadata file", inconsistency))
	}
	r.addKeys(ctx, t, time.Now())
	if meta.CurrentSnapshotID != -1 {
		r.CurrentSnapshotID = new(meta.CurrentSnapshotID)
	}
	chosen, err := t.History().Selected()
	if err == nil {
		r.SnapshotID, r.Size = new(chosen.ID), sizeFromSummary(chosen.Summary)
		if t.Keys().Err() == nil {
			r.addPartitions(ctx, t, chosen.Snapshot)
		}
	} else if !errors.Is(err, table.ErrEmpty) {
		r.fail(fault.Mark(fault.Corrupt, err))
	}
	r.addColumns(ctx, t, chosen)
	var shown []table.Snapshot
	if err == nil {
		shown = append(shown, chosen.Snapshot)
	}
	for _, doubt := range fault.DoubtsIn(t.Doubts(ctx, shown...)) {
		r.Doubts = append(r.Doubts, doubt.Kind)
		if doubt.Kind != fault.NewerMetadata { // opening the table has logged that
			t.Log().Warn(doubt.Error())
		}
	}
	return r
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func refsOf(t *table.Table) []Ref {
	times := map[int64]*time.Time{}
	for _, s := range t.Meta().Snapshots {
		times[s.ID] = new(table.TimeOf(s.TimestampMS))
	}
	refs := []Ref{}
	for _, name := range slices.Sorted(maps.Keys(t.Meta().Refs)) {
		ref := t.Meta().Refs[name]
		refs = append(refs, Ref{name, ref.Type, ref.SnapshotID, times[ref.SnapshotID]})
	}
	return refs
}

func sizeFromSummary(summary map[string]string) *Size {
	total := func(name string) *int64 {
		n, err := strconv.ParseInt(summary["total-"+name], 10, 64)
		if err != nil || n < 0 {
			return nil
		}
		return &n
	}
	return &Size{total("data-files"), total("delete-files"), total("records"), total("files-size")}
}

// addPartitions also replaces the summary's totals, which some writers get wrong.
func (r *Report) addPartitions(ctx context.Context, t *table.Table, snapshot table.Snapshot) {
	partitions, err := scan.PartitionSizes(ctx, t, snapshot)
	if err != nil {
		r.fail(err)
		return
	}
	var data, deletes, records, bytes int64
	for _, p := range partitions {
		data, deletes, records, bytes = data+p.DataFiles, deletes+p.DeleteFiles, records+p.Records, bytes+p.Bytes
	}
	r.Partitions, r.Size = partitions, &Size{&data, &deletes, &records, &bytes}
}
