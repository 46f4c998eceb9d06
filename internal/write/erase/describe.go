package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"icefs/internal/base/text"
	"icefs/internal/scan"
	"icefs/internal/scan/filter"
	"icefs/internal/table"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/expire"
	"icefs/internal/write/sweep"
	"icefs/metaindex"
)

func (e *Erasure) describe(ctx context.Context) error {
	p, found := e.Plan, e.found
	if found.hits == 0 {
		p.Say("Nothing in the table matches.")
	} else {
		p.Say("Found %s, and %s with the value.", text.Count(found.rows, "stored row"), text.Count(found.hits-found.rows, "other place"))
	}
	if found.unopened > 0 {
		p.Say("Passed over %s that nothing names, for lack of a key. `icefs expire --orphans` deletes those.", text.Count(found.unopened, "file"))
	}
	if e.commits {
		e.describeCommit()
	} else if e.sweeps {
		p.Say("The erasure of %s is unfinished.", e.mark)
	}
	e.describeUncommitted()
	if e.sweeps {
		if err := e.describeSweep(ctx); err != nil {
			return err
		}
	}
	for _, place := range found.where(func(p *place) bool { return p.beyond != "" }) {
		p.Say("Beware: %s has a match, and is out of reach, because %s.", place.Path, place.beyond)
	}
	for _, location := range e.earlier {
		p.Say("Beware: %s is out of reach, because %s.", location, whyEarlier)
	}
	if len(e.underWay) > 0 {
		p.Say("Beware: a folder whose name has the value will stay, because %s:", whyUnderWay)
		p.List(len(e.underWay), func(i int) string { return e.underWay[i] })
	}
	if !e.commits {
		return nil
	}
	p.Say("Out of reach in any case: %s.", strings.Join(neverReached(e.table), "; "))
	e.warnOfColumns()
	if err := e.warnOfAllRows(ctx); err != nil {
		return err
	}
	p.Say("Beware: this cannot be undone. No query, rollback or --history reaches these rows or snapshots again, and a query that is reading one fails.")
	return nil
}

func (e *Erasure) describeCommit() {
	p, meta := e.Plan, e.table.Meta()
	if len(e.rewrites) > 0 {
		p.Say("Move these branches and tags to new snapshots, with their other rows:")
		p.List(len(e.rewrites), func(i int) string { return e.rewrites[i].describe(e.found) })
	}
	if len(e.holders) > 0 {
		p.Say("Expire %s with a match, and keep %d:", text.Count(len(e.holders), "snapshot"), len(meta.Snapshots)-len(e.holders))
	}
	for _, id := range e.holders { // all of them, since nothing else will tell
		p.Say("  %v", table.Snapshot{Snapshot: *meta.ByID(id)})
	}
	if count := len(e.statisticsToRemove(e.table)); count > 0 {
		p.Say("Remove %s that may hold the value. An engine can compute them again.", text.Count(count, "statistics file"))
	}
}

func (r *rewrite) describe(found *traces) string {
	var size int64
	for _, file := range r.files {
		size += file.Size
	}
	line := fmt.Sprintf("%s: erase %s, and rewrite %s (%s)", strings.Join(r.refs, ", "),
		text.Count(found.live[r.refs[0]], "live row"), text.Count(len(r.files), "data file"), humanize.IBytes(uint64(size)))
	if r.forDeletes > 0 {
		line += fmt.Sprintf(", %d of them so that a delete file with a match can go", r.forDeletes)
	}
	return line
}

// describeSweep plans a transaction without the new snapshots, which need most files of the heads that they follow.
// So the sweep tells what would stop it and which other files go, but not how many go in all.
func (e *Erasure) describeSweep(ctx context.Context) error {
	p := e.Plan
	found, err := sweep.Find(ctx, e.table, new(update.Transaction), e.sweepOptions())
	if _, areLost := errors.AsType[sweep.LostRefs](err); areLost {
		return fmt.Errorf("%w: `icefs expire --apply` puts it back", err)
	}
	if err != nil {
		return err
	}
	if !e.commits {
		expire.Describe(p, found)
		return nil
	}
	p.Say("Delete the files and keys that no remaining snapshot needs, also those that earlier expiries left, and all older metadata files.")
	if sweep.IsREST(e.table) {
		p.Say("Their names stay in metadata-log, which a REST catalog cannot cut.")
	}
	orphans := slices.DeleteFunc(found.Files, func(file sweep.File) bool { return file.Kind != metaindex.Other })
	if len(orphans) > 0 {
		p.Say("Delete %s that nothing names:", text.Count(len(orphans), "file"))
		p.List(len(orphans), func(i int) string { return orphans[i].Path })
	}
	if outside := e.found.where(func(p *place) bool { return table.IsExternal(p.Path) }); len(outside) > 0 {
		p.Say("Beware: these files have a match, and are deleted only if they lie in the table's write.data.path or write.metadata.path:")
		p.List(len(outside), func(i int) string { return outside[i].Location })
	}
	if len(e.detached) > 0 {
		p.Say("Beware: these detached metadata files are deleted too. If a catalog has registered one, erase with --catalog instead:")
		p.List(len(e.detached), func(i int) string { return e.detached[i] })
	} else if e.table.Options().Catalog == nil {
		p.Say("If an engine has registered this folder in a catalog that is not configured here, add --catalog: that catalog's metadata file may be among those to delete.")
	}
	return nil
}

// warnOfColumns says where a match may be other than what the same condition shows in a query.
func (e *Erasure) warnOfColumns() {
	request, m := e.options.Request, e.table.Model()
	if len(request.Values) > 0 && request.Column == "" {
		e.Plan.Say("Beware: any text that contains a value matches, as \"anna\" does for \"ann\". `icefs find` shows the rows.")
		return
	}
	current, err := m.Current()
	if err != nil {
		return
	}
	ever, err := filter.ForHistory(request, m)
	if err != nil {
		return // only an older metadata file has the column
	}
	named := map[int]bool{}
	if now, err := filter.ForSchema(request, m, current.Row); err == nil {
		for _, leaf := range now.Leaves() {
			named[leaf.Type.ID] = true
		}
	}
	for _, leaf := range ever.Leaves() {
		switch id := leaf.Type.ID; {
		case named[id]:
		case current.Type(id) == nil:
			e.Plan.Say("Beware: the condition takes in the dropped column %q. A row that matches there is erased whole.", m.DottedName(leaf.Path))
		default:
			e.Plan.Say("Beware: the condition takes in the column that is now called %q.", m.DottedName(leaf.Path))
		}
		named[leaf.Type.ID] = true
	}
}

// warnOfAllRows reads one row more than match, if main has that many.
func (e *Erasure) warnOfAllRows(ctx context.Context) error {
	matching := e.found.live[update.Main]
	if matching == 0 {
		return nil
	}
	head, err := e.table.History().Selected()
	if err != nil {
		return err
	}
	s, err := scan.Open(ctx, e.table, &head, scan.Query{Limit: new(matching + 1)})
	if err != nil {
		return err
	}
	defer s.Close()
	var total int64
	err = scan.Read(ctx, s, scan.Sink[counted]{
		New: func() counted { return counted{} },
		Use: func(_ counted, rows int) error {
			total += int64(rows)
			return nil
		},
	})
	if total == matching {
		e.Plan.Say("Beware: EVERY ROW of the table matches, so it will be empty.")
	}
	return err
}

// counted keeps nothing of its rows.
type counted struct{}

func (counted) Add(b scan.Batch) (int, error) { return len(b.Rows), nil }
func (counted) Full() bool                    { return false }
