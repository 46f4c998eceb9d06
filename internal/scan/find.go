package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/inventory"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// A Search says what Find looks for, and who hears of the files that it cannot look in.
type Search struct {
	// Where has conditions that must all hold.
	Where []string
	// OnHit gets each place that holds matching data.
	OnHit func(Hit) error
	// OnLoss hears of each file of the table that could not be searched.
	OnLoss func(*Loss)
	// OnOrphan hears of each file that nothing in the table names, and that was passed over: no known key opens it, or it holds no rows.
	OnOrphan func(path string)
	// Quick skips what bounds and partition values rule out. Writers get those wrong, so it proves no absence.
	Quick bool
}

// A finder is one Search under way.
type finder struct {
	*scanner
	conditions []condition
	quick      bool
	onHit      func(Hit) error
	versions   []*version
	manifests  []*listed
	// files are those that may hold a match, in the order of their first entries.
	files  []*trail
	byPath map[string]*trail
	// places are the values that manifests, lists and written text hold.
	places [][]Hit
	lineage

	// late has the losses that turn up while files are read at once, by path.
	lateMu sync.Mutex
	late   map[string]*Loss
}

// A version is a snapshot, or a list that only an unused key opens.
type version struct {
	table.Snapshot
	// unnamed is the list of a version that is no snapshot.
	unnamed *metaindex.File
	deletes []*listed
	// partial is set if its list or any of its manifests could not be read.
	partial bool
}

// A listed is a manifest, with the versions that have it.
type listed struct {
	entries.Manifest
	versions []*version
	deletes  *entries.DeleteIndex
}

func (l *listed) isNeeded() bool {
	return slices.ContainsFunc(l.versions, func(v *version) bool { return !v.Expired })
}

// A trail is all the entries that name one file.
type trail struct{ entries []trailEntry }

type trailEntry struct {
	*entries.File
	in      *listed
	deleted bool
}

// Find reports every place where a table still holds matching data: in the files of any
// snapshot, retained or expired, in their manifests, in orphans, and in the files that were written through a mount.
// It returns nil only if it has looked everywhere. Open the table with History.
func Find(ctx context.Context, t *table.Table, search Search) error {
	losses, onLoss := 0, search.OnLoss
	search.OnLoss = func(loss *Loss) {
		losses++
		onLoss(loss)
	}
	err := findAll(ctx, t, search)
	if err == nil && losses > 0 {
		err = fault.Doubtf(fault.Incomplete, "%s could not be searched, so the value may be there", text.Count(losses, "place"))
	}
	if err == nil || isDoubt(err) {
		err = errors.Join(err, t.History().Doubt())
	}
	retained := slices.DeleteFunc(slices.Clone(t.History().Snapshots()), func(s table.Snapshot) bool { return s.Expired })
	return withDoubts(ctx, t, err, retained...)
}

func findAll(ctx context.Context, t *table.Table, search Search) error {
	s, err := newScanner(ctx, t, t.History().Snapshots()...)
	if err != nil {
		return err
	}
	defer s.close()
	f := &finder{scanner: s, quick: search.Quick, onHit: search.OnHit, byPath: map[string]*trail{}, late: map[string]*Loss{}}
	f.conditions, err = s.historyParser().parseAll(search.Where)
	if err != nil {
		return err
	}
	named := map[string]bool{}
	s.onLoss = func(loss *Loss) {
		named[loss.Path] = true
		search.OnLoss(loss)
	}
	others, err := f.survey(ctx, search.OnOrphan)
	for _, step := range []func(context.Context) error{f.readLists, f.readManifests} {
		if err == nil {
			err = step(ctx)
		}
	}
	if err != nil {
		return err
	}
	f.lineage = newLineage(t, f.versions)
	tasks := func(context.Context) iter.Seq[fileTask] {
		return func(yield func(fileTask) bool) {
			for _, file := range f.files {
				if !yield(f.searchTrail(file)) {
					return
				}
			}
			slices.Values(others)(yield)
		}
	}
	err = s.run(ctx, tasks)
	for i := 0; i < len(f.places) && err == nil; i++ {
		err = f.report(f.places[i])
	}
	for _, name := range slices.Sorted(maps.Keys(f.late)) {
		if err == nil && !named[name] {
			search.OnLoss(f.late[name])
		}
	}
	return err
}

// historyParser reads conditions on every column that the table ever had, by any of its names.
func (s *scanner) historyParser() parser {
	var rows []*column.Type
	for _, schema := range s.model.Schemas() {
		rows = append(rows, schema.Row)
	}
	all := model.NamesOf(rows...)
	return parser{s.model, all, func(path []int) []*column.Type { return s.model.Field(path[len(path)-1]).Types }, s.table.Log().Warn}
}

// survey gathers the versions, and returns the tasks for the files that no manifest names.
func (f *finder) survey(ctx context.Context, onOrphan func(string)) (others []fileTask, err error) {
	lists := map[string]bool{}
	for _, snapshot := range f.table.History().Snapshots() {
		f.versions = append(f.versions, &version{Snapshot: snapshot})
		lists[f.table.Files().Path(snapshot.ManifestList)] = true
	}
	written, writtenErr := f.table.Files().WrittenFiles(ctx)
	isWritten := map[string]bool{}
	for _, file := range written {
		isWritten[file.Path] = true
		others = append(others, f.searchWritten(file))
	}
	wrongFolder := f.table.Files().CheckFolder() // other files there may be other tables'
	if wrongFolder != nil {
		others = append(others, failed(entries.LossOf(f.table.Meta().Location, -1, fmt.Errorf("only the files that snapshots name were searched: %w", wrongFolder))))
	}
	unlisted, err := inventory.EachListed(ctx, f.table, func(r inventory.Record) error {
		switch format := table.FormatOf(r.File); {
		case r.Kind == metaindex.ManifestList && !lists[r.Path]:
			f.versions = append(f.versions, &version{Snapshot: table.Snapshot{Expired: true}, unnamed: &r.File})
		case r.Kind == metaindex.Statistics && format != metaindex.Puffin:
			others = append(others, f.searchStatistics(r.File))
		case r.Kind != metaindex.Other, wrongFolder != nil, isWritten[r.Path] && r.File.HasKey():
		case r.Status == fault.NoKey, format == metaindex.Avro && f.isManifest(ctx, r.File):
			onOrphan(r.Path)
		case r.Status == fault.OK && format == metaindex.UnknownFormat && !f.holdsRows(ctx, r.File):
			if name := path.Base(r.Path); !strings.HasSuffix(name, ".crc") && name != "_SUCCESS" { // Hadoop's own
				onOrphan(r.Path)
			}
		default:
			others = append(others, f.searchOrphan(r.File))
			return f.reader.Memory.Charge((&entries.File{File: r.File}).Cost())
		}
		return nil
	})
	for _, folder := range unlisted {
		others = append(others, failed(entries.LossOf(cmp.Or(folder.Path, "."), -1, fmt.Errorf("it cannot be listed, so files that no snapshot names may lie there: %w", folder.Err))))
	}
	if writtenErr != nil {
		others = append(others, failed(entries.LossOf(".", -1, fmt.Errorf("the files that were written through a mount cannot all be listed: %w", writtenErr))))
	}
	return others, err
}

// holdsRows reports whether a file is, or may be, Parquet, Avro or ORC.
func (f *finder) holdsRows(ctx context.Context, file metaindex.File) bool {
	opened, err := f.open(ctx, &entries.File{File: file})
	if err == nil {
		opened.close()
	}
	return !errors.Is(err, errNotRows)
}

func (f *finder) isManifest(ctx context.Context, file metaindex.File) bool {
	opened, err := f.open(ctx, &entries.File{File: file})
	if err != nil {
		return false
	}
	defer opened.close()
	return slices.ContainsFunc(opened.root.Children, func(t *column.Type) bool { return manifest.IsOwnField(t.Name) })
}

// unlessCleanedUp drops the loss of a file that no retained snapshot needs, and that has been deleted as it should be.
func unlessCleanedUp(err error, needed bool) error {
	if fault.Of(err) == fault.Missing && !needed {
		return nil
	}
	return err
}

func (f *finder) readLists(ctx context.Context) error {
	const linkCost, manifestCost = 16, 1024
	read := func(v *version) ([]entries.Manifest, error) {
		if v.unnamed != nil {
			list, err := entries.ReadList(ctx, entries.AnyKey(f.table.Files()), *v.unnamed)
			return list.Manifests, err
		}
		return f.table.Listed(ctx, v.Snapshot)
	}
	known := map[entries.ManifestID]*listed{}
	return task.Ordered(slices.Values(f.versions), f.table.Workers(), read, func(v *version, manifests []entries.Manifest, err error) error {
		cost := linkCost * len(manifests)
		for _, m := range manifests {
			l := known[m.ID()]
			if l == nil {
				l = &listed{Manifest: m}
				cost += manifestCost
				known[m.ID()] = l
				f.manifests = append(f.manifests, l)
			}
			l.versions = append(l.versions, v)
			if m.Deletes {
				v.deletes = append(v.deletes, l)
			}
			if hits := f.placesInSummaries(m); len(hits) > 0 {
				f.places = append(f.places, hits)
				cost += costOf(hits)
			}
		}
		v.partial = err != nil
		if isDoubt(err) && !v.Expired {
			err = nil // Find ends with it
		}
		return errors.Join(f.tolerate(ctx, unlessCleanedUp(err, !v.Expired)), f.reader.Memory.Charge(int64(cost)))
	})
}

// readManifests skips none by their summaries, which need not cover the entries of deleted files.
func (f *finder) readManifests(ctx context.Context) error {
	type contents struct {
		entries []trailEntry
		deletes []*entries.Delete
		places  []Hit
	}
	read := func(l *listed) (c contents, err error) {
		err = f.reader.Each(ctx, l.Manifest, func(e *manifest.Entry, p model.Partition) error {
			held, deleted := len(c.places), e.Status == manifest.Deleted
			c.places = f.appendPlacesInEntry(c.places, l.Stored.Path, e, p)
			cost := int64(costOf(c.places[held:]))
			if l.Deletes && !deleted {
				entry, err := f.reader.DeleteOf(e, f.reader.FileOf(e, p, l.Manifest))
				if err != nil {
					return err
				}
				c.deletes = append(c.deletes, entry)
			}
			if f.fileMayMatch(e, p) {
				if file := f.reader.FileOf(e, p, l.Manifest); file.Kind != metaindex.DeletionVector {
					c.entries = append(c.entries, trailEntry{file, l, deleted})
					cost += file.Cost()
				}
			}
			if cost == 0 {
				return nil
			}
			return f.reader.Memory.Charge(cost)
		})
		return c, err
	}
	return task.Ordered(slices.Values(f.manifests), f.table.Workers(), read, func(l *listed, c contents, err error) error {
		for _, e := range c.entries {
			if f.byPath[e.Path] == nil {
				f.byPath[e.Path] = &trail{}
				f.files = append(f.files, f.byPath[e.Path])
			}
			f.byPath[e.Path].entries = append(f.byPath[e.Path].entries, e)
		}
		f.places = append(f.places, c.places)
		if l.Deletes {
			l.deletes = entries.NewDeleteIndex(c.deletes) // if some are lost, the versions are marked as partial
		}
		for _, v := range l.versions {
			v.partial = v.partial || err != nil
		}
		return f.tolerate(ctx, unlessCleanedUp(err, l.isNeeded()))
	})
}

// noteLate records that deletes could not be read, and returns any error that must end the search.
func (f *finder) noteLate(path string, err error) error {
	if errors.Is(err, memory.ErrFull) {
		return err
	}
	f.lateMu.Lock()
	defer f.lateMu.Unlock()
	if err != nil {
		f.late[path] = &Loss{Path: path, First: -1, Rows: -1, Err: err}
	}
	return nil
}
