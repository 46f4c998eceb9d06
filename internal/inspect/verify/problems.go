package verify

import (
	"context"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/table"
	"icefs/metaindex"
)

// File checks one file as Run does, even if nothing needs it. It returns the
// record as reading has corrected it and, if that has no failure, the other findings.
func File(ctx context.Context, t *table.Table, record table.Record, advance func(bytes int64)) (table.Record, []Finding, error) {
	r, v := newVerifier(t, Options{Advance: advance}, nil), &verdict{Record: record}
	if err := r.examine(ctx, v); err != nil {
		v.Reason = nil // err says more
		v.Fail(err)
		return v.Record, nil, nil
	}
	if v.Kind != metaindex.Metadata {
		r.checkProtection(v)
	}
	err := r.learnBorrowed(ctx)
	r.checkBorrowed(v)
	return v.Record, v.findings, err
}

// Problems returns, by path, why files that snapshots name cannot be read.
func Problems(ctx context.Context, t *table.Table, options Options) (problems map[string]error, err error) {
	problems = map[string]error{}
	if t.Options().History { // checkFiles lets the files of expired snapshots be absent
		if problems, err = t.Problems(ctx); err != nil {
			return nil, err
		}
	}
	var last error
	r := newVerifier(t, options, func(f Finding) error {
		if f.Location != nil && slices.Contains([]Code{Corrupt, Truncated, Missing, Unmapped, Unreadable, NoKey, Unsupported}, f.Code) {
			if last == nil || last.Error() != f.Message { // shared, since a whole table's data can be missing
				last = fault.New(fault.Status(f.Code), "%s", f.Message)
			}
			problems[*f.Path] = last
		}
		return nil
	})
	return problems, runSteps(ctx, t.Files().Index().Wait, r.checkFiles)
}
