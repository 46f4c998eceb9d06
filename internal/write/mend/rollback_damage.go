package mend

import (
	"context"

	"icefs/internal/inspect/survey"
	"icefs/internal/table"
)

// rollbackDamage stands until Rollback asks the survey itself.
type rollbackDamage struct {
	health  *survey.Health
	tallies map[int64]survey.Tally
}

func damageOf(ctx context.Context, t *table.Table) (rollbackDamage, error) {
	health, err := survey.Take(ctx, t)
	if err != nil {
		return rollbackDamage{}, err
	}
	return rollbackDamage{health, health.Tallies}, nil
}

func (d rollbackDamage) describe(tally survey.Tally) string {
	for id, other := range d.tallies {
		if other == tally {
			return d.health.Describe(id)
		}
	}
	return ""
}
