package mend

import (
	"context"
	"fmt"

	"icefs/internal/base/text"
	"icefs/internal/inspect/survey"
	"icefs/internal/table"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
)

// Rollback plans to make a retained snapshot the current one.
func Rollback(ctx context.Context, t *table.Table, target table.Snapshot) (*Plan, error) {
	p, from := &Plan{table: t, onto: &target.ID}, t.Meta().CurrentSnapshotID
	if target.Expired {
		return nil, fmt.Errorf("snapshot %d has expired, and only a retained one can become current: `icefs export --history --snapshot %[1]d` copies it", target.ID)
	}
	if main := t.Meta().Refs["main"]; from == target.ID && main.SnapshotID == target.ID {
		p.Say("The table is already at %v.", target)
		return p, nil
	}
	p.Say("Point main at %v.", target)
	p.sayWhatIsUndone(t, target)
	p.Say("No snapshot or file is removed, so another rollback can take this back until they expire.")
	p.edit = func(_ context.Context, c *commit.Commit) (*update.Transaction, error) {
		// A commit that came in between is not in the plan, and must not be undone unseen.
		if meta := c.Table.Meta(); meta.CurrentSnapshotID != from || meta.ByID(target.ID) == nil {
			return nil, errOutdated
		}
		move, err := update.MoveRef(c.Table.Meta(), update.Main, target.ID)
		return &update.Transaction{Updates: []update.Update{move}}, err
	}
	health, err := survey.Take(ctx, t)
	if err != nil {
		return nil, err
	}
	if !health.IsWhole(target.ID) {
		p.Say("Beware that snapshot %d is damaged: %s. Run `icefs repair` afterwards.", target.ID, health.Describe(target.ID))
	}
	return p, nil
}

// sayWhatIsUndone names the commits on main that target does not have.
func (p *Plan) sayWhatIsUndone(t *table.Table, target table.Snapshot) {
	kept := map[int64]bool{}
	for s := range t.History().Ancestors(target.ID) {
		kept[s.ID] = true
	}
	var undone []table.Snapshot
	isAncestor := false
	for s := range t.History().Ancestors(t.Meta().CurrentSnapshotID) {
		if kept[s.ID] {
			isAncestor = s.ID == target.ID
			break
		}
		undone = append(undone, s)
	}
	if !isAncestor {
		p.Say("It is not among the current snapshot's retained ancestors, so it may also bring in commits that main does not have.")
	}
	if len(undone) > 0 {
		p.Say("That undoes %s:", text.Count(len(undone), "commit"))
		p.List(len(undone), func(i int) string { return undone[i].String() + effectOf(undone[i]) })
	}
}

// effectOf says what undoing a snapshot does to rows, as far as its summary tells.
func effectOf(s table.Snapshot) (effect string) {
	if s.Summary["operation"] == "replace" {
		return ": it changed no rows"
	}
	separator := ": "
	for _, part := range []struct{ member, phrase string }{
		{"added-records", "the rows that it added go (%s)"},
		{"deleted-records", "the rows of the files that it removed come back (%s)"},
		{"added-position-deletes", "the rows that it deleted by position come back (up to %s)"},
		{"added-equality-deletes", "the rows that its equality deletes removed come back (%s deletes)"},
	} {
		if count := s.Summary[part.member]; count != "" && count != "0" {
			effect, separator = effect+separator+fmt.Sprintf(part.phrase, count), "; "
		}
	}
	return effect
}
