package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/inspect/verify"
	"icefs/internal/table"
)

func newLogCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "log TABLE",
		Short: "List snapshots, and whether each can be read",
		Long: `Log lists a table's snapshots, newest first. A snapshot is ok if its manifests
authenticate and each file that it needs is there, whole, with its key. --deep
also checks the data, as verify does. It exits with 1 if the metadata file is not
what the catalog committed.

` + tableHelp,
		Example: `  icefs log warehouse/orders --key-file keys.json
  icefs log warehouse/orders --key-file keys.json --history --json`,
		Args: needs("TABLE"),
	}
	f := addTableFlags(command)
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each snapshot")
	deep := command.Flags().Bool("deep", false, "read the data too, to find damage inside files")
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		t, err := f.openToExamine(ctx, args[0])
		if err != nil {
			return err
		}
		defer t.Close()
		problems, err := findProblems(ctx, t, *deep)
		if err != nil {
			return err
		}
		broken, err := t.Tally(ctx, func(path string) bool { return problems[path] != nil })
		if err != nil {
			return err
		}
		entries := logEntries(t, problems, broken)
		for _, inconsistency := range t.Meta.Inconsistencies() {
			t.Log.Warn(inconsistency + ": open an older metadata file")
		}
		if err := warnOfBorrowed(ctx, t); err != nil {
			return err
		}
		if *asJSON {
			return cmp.Or(printJSONLines(entries), failOnMismatch(t))
		}
		if err := printLog(entries, t.Meta.Encrypted()); err != nil {
			return err
		}
		if err := failOnMismatch(t); err != nil {
			return err
		}
		path := summarizeLog(t, entries, broken)
		if t.IsPlaintext() {
			summarize(notEncrypted)
		}
		if !*deep && len(entries) > 0 {
			summarize("The data was not read: --deep finds damage inside it.")
		}
		if path != "" {
			suggest(command, args[0], "explain", asArgument(path))
		} else {
			suggest(command, args[0], "verify")
		}
		return nil
	}
	return command
}

// warnOfBorrowed keeps a snapshot that only --history can read from passing for sound.
func warnOfBorrowed(ctx context.Context, t *table.Table) error {
	borrowed, err := t.BorrowedKeys(ctx)
	if len(borrowed) > 0 {
		t.Log.Warn(fmt.Sprintf("only --history finds the keys of %s, which engines cannot read: `icefs verify --history` has the details",
			text.Count(len(borrowed), "needed file")))
	}
	return err
}

func findProblems(ctx context.Context, t *table.Table, deep bool) (map[string]error, error) {
	bar := newProgress("verifying", true)
	defer bar.Close()
	bar.Expect(t.Index.Progress().Bytes)
	return verify.Problems(ctx, t, verify.Options{Quick: !deep, Advance: bar.Advance})
}

// A logEntry is a line of `log --json`.
type logEntry struct {
	ID             int64             `json:"snapshot_id,string"`
	ParentID       *int64            `json:"parent_id,string"`
	SequenceNumber int64             `json:"sequence_number"`
	Time           time.Time         `json:"time"`
	Operation      string            `json:"operation"`
	Refs           []string          `json:"refs"`
	Current        bool              `json:"current"`
	Expired        bool              `json:"expired"`
	Uncommitted    bool              `json:"uncommitted"` // only a failed or later commit has it; Expired is set too
	Encrypted      bool              `json:"encrypted"`
	Readable       bool              `json:"readable"`
	Status         fault.Status      `json:"status"`
	Path           *string           `json:"path"` // the first file that cannot be read
	Reason         *string           `json:"reason"`
	Summary        map[string]string `json:"summary"`

	snapshot table.Snapshot
}

// cleanedUp reports whether a snapshot lacks files because expiry, or a failed commit, has deleted them.
func (e logEntry) cleanedUp() bool { return e.Expired && e.Status == fault.Missing }

func logEntries(t *table.Table, problems map[string]error, broken map[int64]table.Tally) (entries []logEntry) {
	refs, uncommitted := map[int64][]string{}, t.Uncommitted()
	for name, ref := range t.Meta.Refs {
		refs[ref.SnapshotID] = append(refs[ref.SnapshotID], name)
	}
	for _, s := range t.Snapshots {
		entry := logEntry{
			ID: s.ID, ParentID: s.ParentID, SequenceNumber: s.SequenceNumber, Time: s.Time(), Operation: s.Summary["operation"],
			Refs: append([]string{}, refs[s.ID]...), Current: s.ID == t.Meta.CurrentSnapshotID, Expired: s.Expired,
			Uncommitted: uncommitted[s.ID], Encrypted: !s.Key.IsZero(), Status: fault.OK, Summary: s.Summary, snapshot: s,
		}
		slices.Sort(entry.Refs)
		if tally := broken[s.ID]; tally.Count > 0 {
			problem := problems[tally.First]
			entry.Status, entry.Path, entry.Reason = fault.Of(problem), &tally.First, new(problem.Error())
		} else if err := s.Err(); err != nil {
			entry.Status, entry.Reason = fault.Corrupt, new(err.Error())
		} else if !tally.Whole {
			entry.Status, entry.Reason = fault.Corrupt, new("it names as a manifest or list a file that is not one")
		}
		entry.Readable = entry.Status == fault.OK
		entries = append(entries, entry)
	}
	slices.SortStableFunc(entries, func(a, b logEntry) int {
		return cmp.Or(cmp.Compare(b.SequenceNumber, a.SequenceNumber), b.Time.Compare(a.Time))
	})
	return entries
}

func printJSONLines[T any](items []T) error {
	encoder := text.NewJSONEncoder(os.Stdout)
	for _, item := range items {
		if err := encoder.Encode(item); err != nil {
			return err
		}
	}
	return nil
}

func printLog(entries []logEntry, encrypted bool) error {
	rows := [][]string{{"SNAPSHOT", "TIME (UTC)", "OPERATION", "REFS", "STATUS"}}
	for _, e := range entries {
		refs, status := strings.Join(e.Refs, ","), string(e.Status)
		if e.Uncommitted {
			refs = "(uncommitted)"
		} else if e.Expired {
			refs = "(expired)"
		}
		if e.cleanedUp() {
			status = "cleaned up"
		} else if e.Path != nil {
			status += ": " + *e.Path
		} else if encrypted && !e.Encrypted {
			status += " (not encrypted)"
		}
		rows = append(rows, []string{fmt.Sprint(e.ID), e.Time.Format(time.DateTime), cmp.Or(e.Operation, "-"), cmp.Or(refs, "-"), status})
	}
	return printColumns("lllll", rows)
}

// summarizeLog says where the damage began, and returns a file to explain.
func summarizeLog(t *table.Table, entries []logEntry, broken map[int64]table.Tally) (path string) {
	byID := map[int64]logEntry{}
	var bad []logEntry
	cleanedUp := 0
	for _, e := range entries {
		if e.cleanedUp() {
			cleanedUp++
			continue
		}
		byID[e.ID] = e
		if !e.Readable {
			bad = append(bad, e)
		}
	}
	if cleanedUp == 0 {
		summarize("%s; %d cannot be read.", text.Count(len(entries), "snapshot"), len(bad))
	} else {
		summarize("%s; %d no longer retained and cleaned up, which is normal; of the rest, %d cannot be read.",
			text.Count(len(entries), "snapshot"), cleanedUp, len(bad))
	}
	if len(bad) == 0 {
		return ""
	}
	first := bad[0]
	if current := slices.IndexFunc(bad, func(e logEntry) bool { return e.Current }); current >= 0 {
		first = bad[current]
	}
	for s := range t.Ancestors(first.ID) {
		entry, found := byID[s.ID]
		if !found || entry.Readable {
			break
		}
		first = entry
	}
	since := first.snapshot
	damaged := func(e logEntry) bool { return e.Status != fault.Unmapped && e.Status != fault.Unreadable }
	switch good, found := t.NewestWhole(broken); {
	case !slices.ContainsFunc(bad, damaged): // or someone would roll back a sound table
		summarize("Files are out of reach from %s on. They may be sound: mend the access, and try again.", since)
	case !found:
		summarize("Broken since %s. No snapshot is whole.", since)
	case good.ID == t.Meta.CurrentSnapshotID:
		summarize("The current snapshot can be read. The latest damage begins at %s.", since)
	default:
		summarize("Broken since %s.", since)
		summarize("The last good snapshot is %d.", good.ID)
	}
	if first.Path == nil {
		return ""
	}
	return *first.Path
}
