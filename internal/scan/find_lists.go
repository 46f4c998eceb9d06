package scan

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// A version is a snapshot, or a list that only an unused key opens.
type version struct {
	table.Snapshot
	// number stands for it in a set of versions.
	number uint32
	list   metaindex.File
	// unnamed is set if it is no snapshot.
	unnamed bool
}

func (f *finder) addVersion(s table.Snapshot, list metaindex.File) *version {
	v := &version{Snapshot: s, number: uint32(len(f.versions)), list: list}
	f.versions = append(f.versions, v)
	if !s.Expired {
		f.retained.Add(v.number)
	}
	f.noteUsers(list.Path, roaring.BitmapOf(v.number))
	return v
}

func (f *finder) noteUsers(path string, versions *roaring.Bitmap) {
	f.usersOfMetadata[path] = append(f.usersOfMetadata[path], versions)
}

// A listed is a manifest, with the versions that have it.
type listed struct {
	entries.Manifest
	versions roaring.Bitmap
}

func (f *finder) isNeeded(l *listed) bool { return l.versions.Intersects(&f.retained) }

// A trail is all the entries that name one file.
type trail struct {
	entries []trailEntry
	// wasSearched is set once the file has opened.
	wasSearched bool
}

type trailEntry struct {
	*entries.File
	in      *listed
	deleted bool
}

// A mention is what one or more lists say of a manifest.
type mention struct {
	entries.Manifest
	// hits are the matches in its partition summaries.
	hits []Hit
	// in is set once the first of those lists has had its turn.
	in *listed
}

// mentions lets lists share what they repeat, since each has nearly all the entries of the one before.
type mentions struct {
	mu    sync.Mutex
	known map[string]*mention
}

// appendMentionKey appends all that Find takes from a list's entry.
func appendMentionKey(dst []byte, m *manifest.File) []byte {
	add := func(data []byte) { dst = append(binary.AppendUvarint(dst, uint64(len(data))), data...) }
	add(m.Location)
	add(m.KeyMetadata)
	for _, summary := range m.Partitions {
		add(summary.Lower)
		add(summary.Upper)
	}
	return binary.AppendVarint(binary.AppendVarint(dst, int64(m.SpecID)), m.SequenceNumber)
}

// mentionsIn returns a version's manifests: with a Loss, those before the damage.
func (f *finder) mentionsIn(ctx context.Context, v *version, shared *mentions) (found []*mention, err error) {
	const mentionCost, linkCost, chargeEvery = 1024, 8, 64 << 10
	if v.ManifestList == "" && !v.unnamed {
		manifests, err := f.table.Listed(ctx, v.Snapshot)
		for _, m := range manifests {
			found = append(found, &mention{Manifest: m})
		}
		return found, err
	}
	var key []byte
	cost := 0
	note := func(m *manifest.File) error {
		key = appendMentionKey(key[:0], m)
		shared.mu.Lock()
		defer shared.mu.Unlock()
		known := shared.known[string(key)]
		if known == nil {
			known = &mention{Manifest: entries.ManifestOf(f.table.Files(), m.Clone(), v.list.Path)}
			known.hits = f.placesInSummaries(known.Manifest)
			shared.known[string(key)] = known
			cost += mentionCost + 2*len(key)
		}
		found = append(found, known)
		cost += linkCost + costOf(known.hits)
		if cost < chargeEvery {
			return nil
		}
		due := int64(cost)
		cost = 0
		return f.reader.Memory.Charge(due)
	}
	if v.unnamed {
		err = entries.EachInList(ctx, entries.AnyKey(f.table.Files()), v.list, note)
	} else {
		err = f.table.EachListed(ctx, v.Snapshot, note)
	}
	return found, cmp.Or(f.reader.Memory.Charge(int64(cost)), err)
}

func (f *finder) readLists(ctx context.Context) error {
	shared := &mentions{known: map[string]*mention{}}
	read := func(v *version) ([]*mention, error) { return f.mentionsIn(ctx, v, shared) }
	known := map[entries.ManifestID]*listed{}
	return task.Ordered(slices.Values(f.versions), f.table.Workers(), read, func(v *version, found []*mention, err error) error {
		var hits []Hit
		for _, m := range found {
			if m.in == nil {
				if known[m.ID()] == nil {
					known[m.ID()] = &listed{Manifest: m.Manifest}
					f.manifests = append(f.manifests, known[m.ID()])
				}
				m.in = known[m.ID()]
			}
			m.in.versions.Add(v.number)
			for _, hit := range m.hits {
				hit.Path = v.list.Path
				hits = append(hits, hit)
			}
		}
		f.places = append(f.places, hits)
		if err != nil {
			f.partial.Add(v.number)
		}
		if isDoubt(err) && !v.Expired {
			return nil // Find ends with it
		}
		return f.tolerate(ctx, unlessCleanedUp(err, !v.Expired))
	})
}

// allDeletes are those of every version.
type allDeletes struct {
	index *entries.DeleteIndex
	// listedIn has the versions of each.
	listedIn map[*entries.Delete]*roaring.Bitmap
	// broad has those that name no data file, so that one counts once however many merged manifests repeat it.
	broad map[broadDelete]*entries.Delete
}

type broadDelete struct {
	set                *entries.DeleteSet
	partition          string
	sequence, snapshot int64
}

func (all *allDeletes) add(d *entries.Delete, versions *roaring.Bitmap) {
	if d.Target == "" {
		id := broadDelete{d.DeleteSet, d.Partition.Key(), d.Sequence, d.SnapshotID}
		if first := all.broad[id]; first != nil {
			all.listedIn[first] = roaring.Or(all.listedIn[first], versions)
			return
		}
		all.broad[id] = d
	}
	all.index.Add(d)
	all.listedIn[d] = versions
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
	f.everyDelete = allDeletes{entries.NewDeleteIndex(nil), map[*entries.Delete]*roaring.Bitmap{}, map[broadDelete]*entries.Delete{}}
	return task.Ordered(slices.Values(f.manifests), f.table.Workers(), read, func(l *listed, c contents, err error) error {
		l.versions.RunOptimize()
		f.noteUsers(l.Stored.Path, &l.versions)
		for _, e := range c.entries {
			if f.byPath[e.Path] == nil {
				f.byPath[e.Path] = &trail{}
				f.files = append(f.files, f.byPath[e.Path])
			}
			f.byPath[e.Path].entries = append(f.byPath[e.Path].entries, e)
		}
		f.places = append(f.places, c.places)
		for _, d := range c.deletes {
			f.everyDelete.add(d, &l.versions)
		}
		f.wholeManifests[l.Stored.Path] = err == nil
		if err != nil {
			f.partial.Or(&l.versions)
		}
		return f.tolerate(ctx, unlessCleanedUp(err, f.isNeeded(l)))
	})
}
