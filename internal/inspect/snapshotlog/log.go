// Package snapshotlog says which of a table's snapshots can be read, and where any damage began.
package snapshotlog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/inspect/survey"
	"icefs/internal/inspect/verify"
	"icefs/internal/table"
)

// A Log is the health of a table's snapshots.
type Log struct {
	// Entries are newest first.
	Entries []Entry

	table  *table.Table
	broken map[int64]survey.Tally
}

// Read checks the files of every snapshot, and logs warnings about the metadata file itself.
func Read(ctx context.Context, t *table.Table, options verify.Options) (*Log, error) {
	health, err := verify.Health(ctx, t, options)
	if err != nil {
		return nil, err
	}
	for _, inconsistency := range t.Meta().Inconsistencies() {
		t.Log().Warn(inconsistency + ": open an older metadata file")
	}
	borrowed, err := survey.BorrowedKeys(ctx, t)
	if len(borrowed) > 0 { // or a snapshot that only --history can read would pass for sound
		t.Log().Warn(fmt.Sprintf("only --history finds the keys of %s, which engines cannot read: `icefs verify --history` has the details",
			text.Count(len(borrowed), "needed file")))
	}
	entries := entriesOf(t, health)
	for i, entry := range entries {
		entries[i].Doubts = []fault.DoubtKind{}
		for _, doubt := range survey.DoubtsOf(ctx, t, entry.snapshot) {
			entries[i].Doubts = append(entries[i].Doubts, doubt.Kind)
			health.Tallies[entry.ID] = survey.Tally{} // so that it is not offered as the last good one
		}
	}
	return &Log{entries, t, health.Tallies}, cmp.Or(err, ctx.Err())
}

// An Entry is a line of `log --json`.
type Entry struct {
	ID             int64             `json:"snapshot_id,string"`
	ParentID       *int64            `json:"parent_id,string"`
	SequenceNumber int64             `json:"sequence_number"`
	Time           time.Time         `json:"time"`
	Operation      string            `json:"operation"`
	Refs           []string          `json:"refs"`
	Current        bool              `json:"current"`
	Expired        bool              `json:"expired"`
	Uncommitted    bool              `json:"uncommitted"` // only a failed or later commit has it; Expired is set too
	RolledBack     bool              `json:"rolled_back"`
	Staged         bool              `json:"staged"`
	Encrypted      bool              `json:"encrypted"`
	Readable       bool              `json:"readable"`
	Status         fault.Status      `json:"status"`
	Path           *string           `json:"path"` // the first file that cannot be read
	Reason         *string           `json:"reason"`
	Doubts         []fault.DoubtKind `json:"doubts"`
	Summary        map[string]string `json:"summary"`
	Rows

	snapshot table.Snapshot
}

// CleanedUp reports whether a snapshot lacks files because expiry, or a failed commit, has deleted them.
func (e Entry) CleanedUp() bool { return e.Expired && e.Status == fault.Missing }

// Mark says why a snapshot is not a part of the table's history, or is "".
func (e Entry) Mark() string {
	switch {
	case e.Uncommitted:
		return "uncommitted"
	case e.Expired:
		return "expired"
	case e.RolledBack:
		return "rolled back"
	case e.Staged:
		return "staged"
	}
	return ""
}

func entriesOf(t *table.Table, health *survey.Health) (entries []Entry) {
	refs, uncommitted, standings := map[int64][]string{}, t.History().Uncommitted(), t.History().Standings()
	for name, ref := range t.Meta().Refs {
		refs[ref.SnapshotID] = append(refs[ref.SnapshotID], name)
	}
	for _, s := range t.History().Snapshots() {
		entry := Entry{
			ID: s.ID, ParentID: s.ParentID, SequenceNumber: s.SequenceNumber, Time: s.Time(), Operation: s.Summary["operation"],
			Refs: append([]string{}, refs[s.ID]...), Current: s.ID == t.Meta().CurrentSnapshotID, Expired: s.Expired,
			Uncommitted: uncommitted[s.ID], RolledBack: standings[s.ID] == table.RolledBack, Staged: standings[s.ID] == table.Staged,
			Encrypted: !s.Key.IsZero(), Status: fault.OK, Summary: s.Summary, Rows: rowsIn(s.Summary), snapshot: s,
		}
		slices.Sort(entry.Refs)
		if tally := health.Tallies[s.ID]; tally.Count > 0 {
			problem := health.Problems[tally.First]
			entry.Status, entry.Path, entry.Reason = fault.Of(problem), &tally.First, new(problem.Error())
		} else if err := s.Err(); err != nil {
			entry.Status, entry.Reason = fault.Corrupt, new(err.Error())
		} else if !tally.Whole {
			entry.Status, entry.Reason = fault.Corrupt, new("it names as a manifest or list a file that is not one")
		}
		entry.Readable = entry.Status == fault.OK
		entries = append(entries, entry)
	}
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(b.SequenceNumber, a.SequenceNumber), b.Time.Compare(a.Time))
	})
	return entries
}

// Summary says in a few sentences where the damage began, and returns a file to explain, or "".
func (l *Log) Summary() (sentences []string, path string) {
	if l.table.Keys().Err() != nil {
		return []string{text.Count(len(l.Entries), "snapshot") + ". Without a key, those that are encrypted cannot be checked."}, ""
	}
	kept := slices.DeleteFunc(slices.Clone(l.Entries), Entry.CleanedUp)
	bad := slices.DeleteFunc(slices.Clone(kept), func(e Entry) bool { return e.Readable })
	counts := text.Count(len(l.Entries), "snapshot") + "; "
	if cleanedUp := len(l.Entries) - len(kept); cleanedUp > 0 {
		counts += fmt.Sprintf("%d no longer retained and cleaned up, which is normal; of the rest, ", cleanedUp)
	}
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	say("%s%d cannot be read.", counts, len(bad))
	if len(bad) == 0 {
		return sentences, ""
	}
	first := l.firstBroken(bad)
	isBroken := slices.ContainsFunc(bad, func(e Entry) bool { return e.Status.IsBroken() })
	switch good, found := survey.NewestWhole(l.table, l.broken); {
	case l.table.Options().IsLimited():
		say("Older snapshots were not checked: leave out -n to see where the damage began.")
	case !isBroken && first.Status == fault.Unsupported:
		say("From %v on there are files that this icefs cannot parse. They may be sound, and engines may read them.", first.snapshot)
	case !isBroken: // or someone would roll back a sound table
		say("Files are out of reach from %v on. They may be sound: mend the access, and try again.", first.snapshot)
	case !found:
		say("Broken since %v. No snapshot is whole.", first.snapshot)
	case good.ID == l.table.Meta().CurrentSnapshotID:
		say("The current snapshot can be read. The latest damage begins at %v.", first.snapshot)
	default:
		say("Broken since %v.", first.snapshot)
		say("The last good snapshot is %d.", good.ID)
	}
	if first.Path != nil {
		path = *first.Path
	}
	return sentences, path
}

// firstBroken goes back from the current snapshot, or else the newest bad one, while the parents are bad too.
func (l *Log) firstBroken(bad []Entry) Entry {
	byID := map[int64]Entry{}
	first := bad[0]
	for _, e := range bad {
		byID[e.ID] = e
		if e.Current {
			first = e
		}
	}
	for s := range l.table.History().Ancestors(first.ID) {
		e, isBad := byID[s.ID]
		if !isBad {
			break
		}
		first = e
	}
	return first
}
