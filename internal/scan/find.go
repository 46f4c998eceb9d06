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

	"github.com/RoaringBitmap/roaring/v2"

	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/base/text"
	"icefs/internal/scan/filter"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/inventory"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// A Search says what Find looks for, and who hears of the files that it cannot look in.
type Search struct {
	filter.Request
	// OnHit gets each place that holds matching data.
	OnHit func(Hit) error
	// OnLoss hears of each file of the table that could not be searched.
	OnLoss func(*Loss)
	// OnOrphan hears of each file that nothing in the table names, and that no known key opens.
	OnOrphan func(path string)
	// Quick skips what bounds and partition values rule out. Writers get those wrong, so it proves no absence.
	Quick bool
	// PlacesOnly leaves the Row of each RowHit empty, so that only the columns of the conditions are decoded.
	PlacesOnly bool
}

// A finder is one Search under way.
type finder struct {
	*scanner
	filter *filter.Filter
	// anyColumn is set if values are sought in every column.
	anyColumn bool
	// cutLengths are those to which writers cut the bounds of this table.
	cutLengths []int
	quick      bool
	placesOnly bool
	onHit      func(Hit) error
	versions   []*version
	// retained and partial are sets of versions. A partial one's list or manifests could not all be read.
	retained, partial roaring.Bitmap
	manifests         []*listed
	everyDelete       allDeletes
	// files are those that may hold a match, in the order of their first entries.
	files  []*trail
	byPath map[string]*trail
	// usersOfMetadata has the versions that need each list, manifest and statistics file.
	usersOfMetadata map[string][]*roaring.Bitmap
	// places are the values that manifests, lists and written text hold.
	places [][]Hit
	// withRows has the files with a matching row of any kind, and wholeManifests those that could be read.
	withRows, wholeManifests map[string]bool
	lineage
	// holder is that of the last hit.
	holder               *Holder
	written, uncommitted map[string]bool

	// late has the losses that turn up while files are read at once, by path.
	lateMu sync.Mutex
	late   map[string]*Loss
	// passedOver has the files for OnOrphan, under the same lock.
	passedOver []string
}

// Find reports every place where a table still holds matching data: in the files of any
// snapshot, retained or expired, in their manifests, lists and summaries, in the names of folders, and in all other files there.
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
	f := &finder{
		scanner: s, quick: search.Quick, placesOnly: search.PlacesOnly,
		written: map[string]bool{}, uncommitted: map[string]bool{}, usersOfMetadata: map[string][]*roaring.Bitmap{}, byPath: map[string]*trail{}, late: map[string]*Loss{},
		withRows: map[string]bool{}, wholeManifests: map[string]bool{},
	}
	f.anyColumn, f.cutLengths = search.Values != nil && search.Column == "", cutLengthsOf(t.Meta().Properties)
	f.filter, err = filter.ForHistory(search.Request, s.model)
	if err != nil {
		return err
	}
	if search.Quick {
		s.pruneBy = f.filter
	}
	f.onHit = func(hit Hit) error {
		if err := f.findHolder(ctx, hit.Path); err != nil {
			return err
		}
		hit.Holder = f.holder
		if hit.Row != nil {
			f.withRows[hit.Path] = true
		}
		return search.OnHit(hit)
	}
	named := map[string]bool{}
	s.onLoss = func(loss *Loss) {
		named[loss.Path] = true
		search.OnLoss(loss)
	}
	others, err := f.survey(ctx)
	for _, step := range []func(context.Context) error{f.readLists, f.readManifests, f.searchMetadata} {
		if err == nil {
			err = step(ctx)
		}
	}
	if err != nil {
		return err
	}
	f.lineage = newLineage(t, f.versions)
	for _, statistics := range t.Meta().Statistics {
		if v := f.byID[statistics.SnapshotID]; v != nil {
			f.noteUsers(t.Files().Path(statistics.Path), roaring.BitmapOf(v.number))
		}
	}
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
	if err == nil {
		f.dropOthersHits(ctx)
	}
	for i := 0; i < len(f.places) && err == nil; i++ {
		err = f.report(f.places[i])
	}
	slices.Sort(f.passedOver)
	for _, name := range f.passedOver {
		search.OnOrphan(name)
	}
	for _, name := range slices.Sorted(maps.Keys(f.late)) {
		if err == nil && !named[name] {
			search.OnLoss(f.late[name])
		}
	}
	return err
}

// survey gathers the versions, and returns the tasks for the files that no manifest names.
func (f *finder) survey(ctx context.Context) (others []fileTask, err error) {
	lists := map[string]bool{}
	for _, snapshot := range f.table.History().Snapshots() {
		f.addVersion(snapshot, f.table.List(snapshot))
		lists[f.table.Files().Path(snapshot.ManifestList)] = true
	}
	written, writtenErr := f.table.Files().WrittenFiles(ctx)
	for _, file := range written {
		f.written[file.Path] = true
		others = append(others, f.searchWritten(file))
	}
	wrongFolder := f.table.Files().CheckFolder() // other files there may be other tables'
	if wrongFolder != nil {
		others = append(others, failed(entries.LossOf(f.table.Meta().Location, -1, fmt.Errorf("only the files that snapshots name were searched: %w", wrongFolder))))
	}
	var inFolders []Hit
	onFolder := func(path string) { inFolders = append(inFolders, f.placesInFolder(path)...) }
	visit := func(r inventory.Record) error {
		switch format := table.FormatOf(r.File); {
		case r.Kind == metaindex.ManifestList && !lists[r.Path]:
			f.addVersion(table.Snapshot{Expired: true}, r.File).unnamed = true
		case r.Kind == metaindex.Statistics && format != metaindex.Puffin:
			others = append(others, f.searchStatistics(r.File))
		case format == metaindex.Puffin && r.Kind != metaindex.Statistics && r.Status == fault.OK && !f.written[r.Path]:
			others = append(others, f.searchVectorNames(r.File)...)
		case r.Kind != metaindex.Other, wrongFolder != nil, f.written[r.Path] && r.File.HasKey():
		case r.Status == fault.NoKey:
			f.notePassedOver(r.Path)
		case holdsNoValues(r):
		default:
			others = append(others, f.searchOrphan(r.File))
			return f.reader.Memory.Charge((&entries.File{File: r.File}).Cost())
		}
		return nil
	}
	unlisted, err := inventory.EachListed(ctx, f.table, onFolder, visit)
	uncommitted, folders, uncommittedErr := f.table.Files().Uncommitted(ctx)
	for _, file := range uncommitted {
		f.uncommitted[file.Path] = true
		err = cmp.Or(err, visit(inventory.Record{Path: file.Path, Size: file.Size, Status: fault.OK, File: file}))
	}
	for _, folder := range folders {
		f.uncommitted[folder] = true
		onFolder(folder)
	}
	if uncommittedErr != nil {
		others = append(others, failed(entries.LossOf(".", -1, fmt.Errorf("the files that engines have not committed cannot all be read: %w", uncommittedErr))))
	}
	if wrongFolder == nil {
		f.places = append(f.places, inFolders)
	}
	for _, folder := range unlisted {
		others = append(others, failed(entries.LossOf(cmp.Or(folder.Path, "."), -1, fmt.Errorf("it cannot be listed, so files that no snapshot names may lie there: %w", folder.Err))))
	}
	if writtenErr != nil {
		others = append(others, failed(entries.LossOf(".", -1, fmt.Errorf("the files that were written through a mount cannot all be listed: %w", writtenErr))))
	}
	return others, err
}

// holdsNoValues knows the stray files that tools leave beside a table's. History reads the metadata files among them.
func holdsNoValues(r inventory.Record) bool {
	name := path.Base(r.Path)
	return strings.HasSuffix(name, ".crc") || name == ".DS_Store" || tablemeta.IsMetadataName(name) ||
		r.Status == fault.OK && r.Size == 0
}

// unlessCleanedUp drops the loss of a file that no retained snapshot needs, and that has been deleted as it should be.
func unlessCleanedUp(err error, needed bool) error {
	if fault.Of(err) == fault.Missing && !needed {
		return nil
	}
	return err
}

func (f *finder) notePassedOver(path string) {
	f.lateMu.Lock()
	defer f.lateMu.Unlock()
	f.passedOver = append(f.passedOver, path)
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
