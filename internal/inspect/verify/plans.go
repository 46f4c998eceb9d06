package verify

import (
	"context"
	"maps"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/scan"
	"icefs/internal/table"
)

// checkPlans reports what makes Java or rows refuse a snapshot though each of its files is sound, and with Rows wrong statistics.
func (r *verifier) checkPlans(ctx context.Context) error {
	t := r.table
	failed := maps.Clone(r.failed) // it is read while findings are recorded
	options := scan.CheckOptions{Depth: scan.OfFooters, Advance: r.Advance, Skip: func(path string) bool { return failed[path] }}
	if r.Rows {
		options.Depth = scan.OfRows
	} else if r.Quick {
		options.Depth = scan.OfManifests
	}
	snapshots := slices.DeleteFunc(slices.Clone(t.History().Snapshots()), func(s table.Snapshot) bool { return s.Expired && t.Options().Snapshot == "" })
	return scan.Check(ctx, t, snapshots, options, func(flaw scan.Flaw) error {
		v := r.aboutMetadata(t.Source().Name)
		if flaw.File.Location != "" {
			v.Path, v.Location = flaw.File.Path, &flaw.File.Location
		}
		switch flaw.Kind {
		case scan.Refused:
			v.add(Invalid, "%v", flaw.Err)
		case scan.Misstated:
			v.add(WrongStatistics, "%v", flaw.Err)
		default:
			v.add(Code(fault.Of(flaw.Err)), "%v", flaw.Err)
		}
		return r.record(v)
	})
}
