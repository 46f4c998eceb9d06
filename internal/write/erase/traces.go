package erase

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/scan"
	"icefs/internal/scan/filter"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// traces are what one complete search has found.
type traces struct {
	// places has each file and folder with a hit, by path.
	places map[string]*place
	// described are the files whose bounds or partition values match, and summaries the snapshots whose summaries do.
	described map[string]bool
	summaries map[int64]bool
	// live counts the matching rows that each ref shows.
	live       map[string]int64
	hits, rows int64
	// unopened counts the files that nothing names, and that the search has passed over.
	unopened int

	// commitID is in the names of the new files. They have no match, though their folder may be named by the start of one.
	commitID string
	// holds has the snapshots that are known to hold a match, and manifests a func() (bool, error) that tells this for each path.
	holds     map[int64]bool
	manifests sync.Map
}

type place struct {
	*scan.Holder
	hits, rows int64
	positions  roaring64.Bitmap
	// beyond is why erase leaves it alone, if it does.
	beyond string
}

// search fails unless it has looked everywhere. t must have History.
func search(ctx context.Context, t *table.Table, request filter.Request, onLoss func(*scan.Loss)) (*traces, error) {
	found := &traces{places: map[string]*place{}, described: map[string]bool{}, summaries: map[int64]bool{}, live: map[string]int64{}, holds: map[int64]bool{}}
	if err := t.Files().Index().Wait(ctx); err != nil {
		return nil, err
	}
	return found, scan.Find(ctx, t, scan.Search{
		Request:    request,
		PlacesOnly: true,
		OnLoss:     onLoss,
		OnOrphan:   func(string) { found.unopened++ },
		OnHit: func(hit scan.Hit) error {
			found.add(hit, t.Source().Name)
			return nil
		},
	})
}

func (tr *traces) add(hit scan.Hit, currentMetadata string) {
	p := tr.places[hit.Path]
	if p == nil {
		p = &place{Holder: hit.Holder}
		tr.places[hit.Path] = p
		for _, id := range p.NeededBy {
			tr.holds[id] = tr.holds[id] || p.Kind != metaindex.Statistics // a snapshot can do without those
		}
	}
	tr.hits++
	p.hits++
	switch {
	case p.Written:
		p.beyond = "it was written through a mount: change or remove it there"
	case hit.Kind == scan.StrayFileHit:
		p.beyond = "it is not one of the table's files: change or remove it yourself"
	case hit.Snapshot != nil:
		tr.summaries[*hit.Snapshot] = true
	case hit.Path == currentMetadata:
		p.beyond = "a property, a ref's name or a column's default has the value: change that with an engine"
	case hit.File != "":
		tr.described[hit.File] = true
	}
	if hit.Fate == nil {
		return
	}
	tr.rows++
	p.rows++
	p.positions.Add(uint64(hit.Pos)) // it is unknown only after a loss
	for _, ref := range hit.Fate.Refs {
		tr.live[ref]++
	}
}

// where returns the places that keep picks, in the order of their paths.
func (tr *traces) where(keep func(*place) bool) (picked []*place) {
	for _, name := range slices.Sorted(maps.Keys(tr.places)) {
		if keep(tr.places[name]) {
			picked = append(picked, tr.places[name])
		}
	}
	return picked
}

// taints reports whether a file holds a match, is described by one, or lies in a folder whose name is one.
func (tr *traces) taints(file string) bool {
	isNew := tr.commitID != "" && strings.Contains(file, tr.commitID)
	return tr.places[file] != nil || tr.described[file] || !isNew && tr.inMatchingFolder(file)
}

func (tr *traces) inMatchingFolder(file string) bool {
	for dir := path.Dir(file); strings.Contains(dir, "="); dir = path.Dir(dir) {
		if tr.places[dir+"/"] != nil {
			return true
		}
	}
	return false
}

// omits is called concurrently.
func (tr *traces) omits(b scan.Batch, i int) bool {
	p := tr.places[b.File.Path]
	return p != nil && p.positions.Contains(uint64(b.Position(i)))
}

// holdersIn returns the snapshots of t that hold a match, oldest first. t may be newer than the version that was searched.
// A DELETED entry of a file with a match counts: it has that file's key, and bounds from the row's other columns.
func (tr *traces) holdersIn(ctx context.Context, t *table.Table) (ids []int64, _ error) {
	reader := entries.NewReader(t, t.Files(), t.Model())
	defer reader.Close()
	retained := slices.DeleteFunc(slices.Clone(t.History().Snapshots()), func(s table.Snapshot) bool { return s.Expired })
	slices.Reverse(retained)
	known := maps.Clone(tr.holds)
	examine := func(s table.Snapshot) (bool, error) {
		if known[s.ID] || tr.summaries[s.ID] || tr.taints(t.List(s).Path) {
			return true, nil
		}
		manifests, err := t.Listed(ctx, s)
		for i := 0; i < len(manifests) && err == nil; i++ {
			var holds bool
			holds, err = tr.manifestHolds(ctx, t, reader, manifests[i])
			if holds {
				return true, nil
			}
		}
		return false, err
	}
	err := task.Ordered(slices.Values(retained), t.Workers(), examine, func(s table.Snapshot, holds bool, err error) error {
		if holds {
			tr.holds[s.ID] = true
			ids = append(ids, s.ID)
		}
		return err
	})
	return ids, err
}

func (tr *traces) manifestHolds(ctx context.Context, t *table.Table, reader *entries.Reader, m entries.Manifest) (bool, error) {
	once, _ := tr.manifests.LoadOrStore(m.Stored.Path, sync.OnceValues(func() (holds bool, _ error) {
		if tr.taints(m.Stored.Path) {
			return true, nil
		}
		err := reader.Each(ctx, m, func(e *manifest.Entry, _ model.Partition) error {
			holds = holds || tr.taints(t.Files().Path(string(e.Location)))
			return nil
		})
		return holds, err
	}))
	return once.(func() (bool, error))()
}
