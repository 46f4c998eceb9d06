package verify

import (
	"context"
	"fmt"
	"path"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/table/discover"
	"icefs/internal/table/envelope"
	"icefs/internal/table/keyrecord"
	"icefs/metaindex"
)

// learnReferences gathers what checkOrphan needs to know.
func (r *verifier) learnReferences(ctx context.Context) error {
	t := r.table
	info, err := t.Source().Store.Stat(ctx, t.Source().Name)
	if err != nil {
		return fmt.Errorf("the metadata file can no longer be reached: %w", err)
	}
	r.committed, r.mentioned = info.ModTime, map[string]bool{}
	r.later = discover.Later(ctx, t.Source().Store, t.Source().Name)
	if r.later == "" && len(t.Source().PassedOver) > 0 {
		r.later = t.Source().PassedOver[0]
	}
	for failed := range t.Files().Index().Failures() {
		r.blind = r.blind || failed.Needed
	}
	for _, statistics := range t.Meta().Statistics {
		r.mentioned[t.Files().Path(statistics.Path)] = true
	}
	if !t.Options().History {
		return nil // all else that the index has is named by a retained manifest
	}
	for file := range t.Files().Index().Files("") {
		if file.Kind != metaindex.Manifest || !file.Needed {
			continue
		}
		_, _, deleted, err := t.Files().Index().Entries(ctx, file.Path)
		if err != nil {
			return err
		}
		for _, entry := range deleted {
			r.mentioned[entry.Path] = true
		}
	}
	return nil
}

// checkOrphan reports nothing when in doubt, because people delete orphans.
func (r *verifier) checkOrphan(v *verdict) {
	named := v.Location != nil
	switch {
	case isNeeded(v.File), v.ModTime == nil, r.mentioned[v.Path], named && !r.table.Options().History:
	case r.table.Files().CheckFolder() != nil: // the folder may hold other tables' files
	case r.blind && (named || couldBeTableFile(v)):
		v.unattributed = true
	case v.ModTime.After(r.committed):
		v.newer = true
	case named && r.later == "":
		v.add(Orphan, "only expired snapshots refer to it, or those of commits that failed")
	case r.later != "" && (named || couldBeTableFile(v)): // a copy of a table does not keep its times
		v.add(Orphan, "no snapshot in this metadata file refers to it, but one in %s may: do not delete it", r.later)
	case v.Envelope != envelope.None && !r.table.Options().History:
		v.add(Orphan, "no retained snapshot refers to it: it was never committed, or its snapshot expired (--history tells which)")
	default:
		v.add(Orphan, "no retained snapshot refers to it")
	}
}

func couldBeTableFile(v *verdict) bool {
	return v.Envelope != envelope.None || v.Status != fault.OK ||
		slices.Contains([]string{".parquet", ".avro", ".puffin", ".orc"}, path.Ext(v.Path))
}

// checkCleanupRisk finds a file that a mount wrote, and that lies at its own path and not where engines never look.
func (r *verifier) checkCleanupRisk(ctx context.Context, v *verdict) {
	if !IsWritten(v.File) || !v.File.HasKey() {
		return
	}
	_, err := r.table.Files().Folder().Stat(ctx, keyrecord.StoredName(v.Path))
	if fault.Of(err) == fault.Missing {
		v.add(CleanupRisk, "an earlier icefs wrote it through a mount and left it at its own path, where an engine's orphan cleanup deletes it: mount the table once with --rw")
	}
}
