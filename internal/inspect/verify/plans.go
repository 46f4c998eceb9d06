package verify

import (
	"context"
	"errors"
	"maps"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/scan"
	"icefs/internal/table"
)

// errFlawed ends the check of one file of each form, so that all are checked and each gets its finding.
var errFlawed = errors.New("there is a flaw")

// checkPlans reports what makes Java or rows refuse a snapshot though each of its files is sound, and with Rows wrong statistics.
func (r *verifier) checkPlans(ctx context.Context) error {
	t := r.table
	failed := maps.Clone(r.failed) // it is read while findings are recorded
	options := scan.CheckOptions{Depth: scan.OfFooters, Advance: r.Advance, Skip: func(path string) bool { return failed[path] || r.IsMissing(path) }}
	if r.Rows {
		options.Depth = scan.OfRows
	} else if r.Quick {
		options.Depth = scan.OfManifests
	}
	snapshots := slices.DeleteFunc(slices.Clone(t.History().Snapshots()), func(s table.Snapshot) bool { return s.Expired && t.Options().Snapshot == "" })
	if options.Depth == scan.OfFooters && len(failed) == 0 && len(r.forms.repeats) > 0 {
		few := options
		few.Skip = func(path string) bool { return r.forms.repeats[path] || r.IsMissing(path) }
		if scan.Check(ctx, t, snapshots, few, func(scan.Flaw) error { return errFlawed }) == nil {
			return nil
		}
	}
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
