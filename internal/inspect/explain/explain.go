// Package explain follows one file's chain from the master key, and finds the link that fails.
package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/inspect/survey"
	"icefs/internal/inspect/verify"
	"icefs/internal/table"
	"icefs/internal/table/envelope"
	"icefs/internal/table/inventory"
	"icefs/keymeta"
	"icefs/metaindex"
)

// A Link is a key or a file on the way to the file that is explained. It holds no key bytes.
type Link struct {
	Role, Name, Detail string
	// Status is a fault.Status, or "-" for a link that was not reached.
	Status string
	Err    error
}

// A Report explains one file.
type Report struct {
	// Chain runs from the master key to the file.
	Chain []Link
	// Failure is the link that keeps the file from being read, or nil.
	Failure *Link
	Notes   []string
}

// HistoryMayHelp reports whether the chain lacks a key that an older metadata file could have.
func (r *Report) HistoryMayHelp() bool {
	return r.Failure != nil && fault.Of(r.Failure.Err) == fault.NoKey && !errors.As(r.Failure.Err, new(*keymeta.MasterKeyError))
}

// File explains the file at a path, which it reads whole. The table's index must be complete.
func File(ctx context.Context, t *table.Table, path string, progress task.Progress) (*Report, error) {
	record, err := inventory.Describe(ctx, t, path)
	if err != nil {
		return nil, err
	}
	if record.Location == nil && record.Status == fault.Missing {
		return nil, errors.New("no such file, and no snapshot names it: `icefs ls` lists the table's paths")
	}
	r := &Report{}
	subject, err := r.read(ctx, t, record, progress)
	if err != nil {
		return nil, err
	}
	start := record.File
	if verify.IsWritten(start) {
		r.addKeyRecord(ctx, t, path)
	} else if record.Location == nil && subject.Err != nil {
		// Its key may be behind a link that has failed. Show the way to that.
		if failures := slices.Collect(t.Files().Index().Failures()); len(failures) > 0 {
			start = failures[0]
			if len(failures) == 1 {
				r.note("Its key may be in that part of the table: the rest has been read, and lacks it.")
			} else {
				r.note("Its key may be in any of the %d manifests and lists that cannot be read. The chain shows the first.", len(failures))
			}
		}
	}
	if err := r.addAncestors(ctx, t, start, start.Path != path); err != nil {
		return nil, err
	}
	r.Chain = append(r.Chain, subject)
	if subject.Err != nil {
		// With the file's key in hand, damage further up is not the cause.
		first := slices.IndexFunc(r.Chain, func(l Link) bool { return l.Err != nil })
		if record.File.KeyMetadata != "" {
			first = len(r.Chain) - 1
		}
		r.Failure = &r.Chain[first]
	}
	return r, cmp.Or(r.addHistory(ctx, t, record.File), ctx.Err())
}

// addKeyRecord adds the links of a file that a mount wrote. If they fail, the file's own link says how.
func (r *Report) addKeyRecord(ctx context.Context, t *table.Table, path string) {
	if record, err := t.Keys().Records().Find(ctx, path); record != nil && err == nil {
		r.Chain = append(r.Chain,
			Link{Role: "master key", Name: record.KEK.EncryptedByID, Status: string(fault.OK)},
			Link{Role: "key record", Name: record.Name(), Status: string(fault.OK)})
	}
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// read returns the file's own link, and notes what else verify finds in it.
func (r *Report) read(ctx context.Context, t *table.Table, record inventory.Record, progress task.Progress) (Link, error) {
	progress.Expect(record.Size)
	record, findings, err := verify.File(ctx, t, record, progress.Advance)
	for _, finding := range findings {
		r.note("It has the finding %s: %s.", finding.Code, finding.Message)
	}
	link := fileLink(record)
	if link.Err == nil && record.Envelope != envelope.None {
		link.Detail = fmt.Sprintf("%s, %d bytes authenticated", record.Envelope, record.Size)
	}
	return link, err
}

func fileLink(record inventory.Record) Link {
	link := Link{Role: record.Kind.String(), Name: record.Path, Status: string(record.Status), Err: record.Err()}
	switch record.Kind {
	case metaindex.Other:
		link.Role = "file"
	case metaindex.Data, metaindex.Metadata, metaindex.Statistics:
		link.Role += " file"
	default:
		link.Role = strings.ReplaceAll(link.Role, "-", " ")
	}
	if record.Envelope == envelope.None && link.Err == nil {
		link.Detail = "not encrypted"
	}
	return link
}

// addAncestors adds the links above a file, and with inclusive the file too.
func (r *Report) addAncestors(ctx context.Context, t *table.Table, file metaindex.File, inclusive bool) error {
	const maxDepth = 3 // a file, its manifest and their list
	var paths []string
	if inclusive {
		paths = append(paths, file.Path)
	}
	for file.Parent != "" && len(paths) < maxDepth {
		parent, err := t.Files().Lookup(ctx, file.Parent)
		if err != nil {
			return err
		}
		file, paths = parent, append(paths, parent.Path)
	}
	r.addKeys(ctx, t, file.KeyRef)
	borrowed, err := survey.BorrowedKeys(ctx, t)
	if err != nil {
		return err
	}
	if file.Kind == metaindex.ManifestList && !slices.ContainsFunc(t.History().Snapshots(), func(s table.Snapshot) bool { return t.Files().Path(s.ManifestList) == file.Path }) {
		r.note("No metadata file has the snapshot of %s, but the unused %v opens it.", file.Path, file.KeyRef)
	}
	for _, path := range slices.Backward(paths) {
		if origin, found := borrowed[path]; found {
			r.note("Engines cannot read %s (borrowed-key): its key came from %s.", path, origin)
		}
		record, err := inventory.Describe(ctx, t, path)
		if err != nil {
			return err
		}
		r.Chain = append(r.Chain, fileLink(record))
	}
	return nil
}

// addKeys adds the master key, the KEK and the list key, as far as they are recorded.
func (r *Report) addKeys(ctx context.Context, t *table.Table, ref keymeta.Ref) {
	if ref.IsZero() {
		return
	}
	_, err := t.Keys().Spec(ctx, metaindex.File{KeyRef: ref})
	if ref.Raw != "" && ref.KeyID == "" && ref.Inline == nil {
		r.Chain = append(r.Chain, Link{Role: "key", Name: "in metadata.json", Detail: "not wrapped", Status: string(fault.Of(err)), Err: err})
		return
	}
	master, kek := Link{Role: "master key", Name: cmp.Or(t.Meta().MasterKeyID(), "unknown")}, Link{Role: "KEK", Name: "unknown"}
	listKey := Link{Role: "list key", Name: cmp.Or(ref.KeyID, "inline")}
	entries := t.Keys().Ring().Chain(ref)
	if len(entries) > 0 {
		kek.Name = entries[len(entries)-1].EncryptedByID
	}
	if len(entries) > 1 {
		master.Name = entries[0].EncryptedByID
		if ms, found := entries[0].CreatedMS(); found {
			kek.Detail = "made " + time.UnixMilli(ms).UTC().Format(time.DateOnly)
		}
	}
	links, failing := []Link{master, kek, listKey}, 2
	switch {
	case errors.As(err, new(*keymeta.MasterKeyError)):
		failing = 0
	case len(entries) == 1:
		failing = 1
	}
	for i := range links {
		switch {
		case err == nil || i < failing && len(entries) > 1:
			links[i].Status = string(fault.OK)
		case i == failing:
			links[i].Status, links[i].Err = string(fault.Of(err)), err
		default:
			links[i].Status = "-"
		}
	}
	r.Chain = append(r.Chain, links...)
}
