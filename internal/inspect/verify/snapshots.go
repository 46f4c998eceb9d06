package verify

import (
	"context"

	"icefs/internal/base/fault"
	"icefs/internal/inspect/javaload"
	"icefs/internal/inspect/survey"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
)

// checkSnapshots reports each snapshot's doubts.
func (r *verifier) checkSnapshots(ctx context.Context) error {
	t := r.table
	for _, s := range t.History().Snapshots() {
		if s.Expired && t.Options().Snapshot == "" {
			continue
		}
		for _, doubt := range survey.DoubtsOf(ctx, t, s) {
			var v verdict
			if s.ManifestList != "" {
				list, err := inventory.Describe(ctx, t, t.Files().Path(s.ManifestList))
				if err != nil {
					return err
				}
				v.Record = list
			}
			r.distrusted[s.ID] = true
			r.blind = r.blind || doubt.Kind == fault.Incomplete // the lost end may name any file
			v.add(Code(doubt.Kind), "%v", doubt.Err)
			if err := r.record(&v); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// checkRefs reports faults in the metadata file itself. Otherwise a table that has lost all its files would pass.
func (r *verifier) checkRefs(context.Context) error {
	t := r.table
	v := r.aboutMetadata(t.Source().Name)
	for _, inconsistency := range t.Meta().Inconsistencies() {
		v.add(Corrupt, "%s: open an older metadata file", inconsistency)
		r.blind = true
	}
	return r.record(v)
}

// checkHistory reports the older metadata that --history could not read.
func (r *verifier) checkHistory(context.Context) error {
	var v verdict
	for _, doubt := range fault.DoubtsIn(r.table.History().Doubt()) {
		v.add(Code(doubt.Kind), "%v", doubt.Err)
	}
	return r.record(&v)
}

// checkLoadable reports what keeps Java from loading the metadata file, and so from reading any snapshot.
func (r *verifier) checkLoadable(context.Context) error {
	v := r.aboutMetadata(r.table.Source().Name)
	for _, refusal := range javaload.Refusals(r.table.Meta()) {
		code := Invalid
		if refusal.OfForm {
			code = Nonstandard
		}
		v.add(code, "Java refuses the table: %s; correct the file, or use an older one", refusal.Reason)
	}
	return r.record(v)
}

// WarnOfDoubts logs survey.DoubtsOf. Opening the table has logged any doubt about its metadata file.
func WarnOfDoubts(ctx context.Context, t *table.Table, snapshots ...table.Snapshot) {
	for _, doubt := range survey.DoubtsOf(ctx, t, snapshots...) {
		t.Log().Warn(doubt.Error())
	}
}
