package verify

import (
	"context"

	"icefs/internal/base/fault"
	"icefs/internal/inspect/survey"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/metaindex"
)

// File checks one file as Run does, even if nothing needs it. It returns the
// record as reading has corrected it and, if that has no failure, the other findings.
func File(ctx context.Context, t *table.Table, record inventory.Record, advance func(bytes int64)) (inventory.Record, []Finding, error) {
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

// Health is survey.Take, but checks the files as Run does.
func Health(ctx context.Context, t *table.Table, options Options) (*survey.Health, error) {
	problems, err := expiredProblems(ctx, t)
	if err != nil {
		return nil, err
	}
	var last error
	r := newVerifier(t, options, func(f Finding) error {
		if f.IsFailure() {
			if last == nil || last.Error() != f.Message { // shared, since a whole table's data can be missing
				last = fault.New(fault.Status(f.Code), "%s", f.Message)
			}
			problems[*f.Path] = last
		}
		return nil
	})
	if err := runSteps(ctx, t.Files().Index().Wait, r.checkFiles); err != nil {
		return nil, err
	}
	return survey.HealthOf(ctx, t, problems)
}

// expiredProblems makes up for checkFiles, to which it is no finding that expiry has deleted a file.
func expiredProblems(ctx context.Context, t *table.Table) (map[string]error, error) {
	if !t.Options().History {
		return map[string]error{}, nil
	}
	return survey.Problems(ctx, t)
}
