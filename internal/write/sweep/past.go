package sweep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
	"icefs/metaindex"
)

// A past is what the table's other metadata files say.
type past struct {
	table  *table.Table
	latest *tablemeta.Metadata
	// ancestors led to the latest commit, and come newest first. uncommitted are the files of commits that failed.
	ancestors, uncommitted []place
	// isUsable says of each ancestor whether its current snapshot is retained.
	isUsable []bool
	// refs is set for a REST catalog.
	refs *refWatch
	// version is the latest commit's, and lastInFolder the highest vN that led to it.
	version, lastInFolder int
	// The first kept ancestors have nothing that the latest commit lacks.
	kept int
	// held are the metadata files that may be some catalog's current one, and heldRoots what they name.
	held      map[place]bool
	heldRoots []metaindex.File
	// holder is one of those, and foreign a metadata file of another table.
	holder, foreign string

	// keys has those of the latest commit first.
	keys    []keymeta.Entry
	keyUses map[string]*keyUse
	// expired has the snapshots that only ancestors have, and statistics the same for statistics files.
	expired    []expiredSnapshot
	statistics []metaindex.File
	// published has the snapshots that were seen on a branch or a tag.
	published map[int64]bool

	logged, seenRoots, seenHeld map[string]bool
}

type expiredSnapshot struct {
	tablemeta.Snapshot
	// ancestor is the position of the newest that has it.
	ancestor int
}

type keyUse struct {
	// ancestor is the position of the newest that has the key, or -1 for the latest commit. since is the time of the oldest.
	ancestor int
	since    time.Time
}

// readPast takes t's own metadata file for an ancestor if latest is a commit that is only planned.
func readPast(ctx context.Context, t *table.Table, latest *tablemeta.Metadata, isPlanned bool, released map[place]bool) (*past, error) {
	p := &past{
		table: t, latest: latest, held: map[place]bool{}, keyUses: map[string]*keyUse{}, published: map[int64]bool{},
		logged: map[string]bool{}, seenRoots: map[string]bool{}, seenHeld: map[string]bool{},
	}
	p.learn(latest, -1)
	p.expired, p.statistics = nil, nil
	p.version, _, _ = tablemeta.VersionOf(path.Base(t.Source().Name))
	p.noteVersion(t.Source().Name)
	if isPlanned {
		p.version++
		p.addAncestor(place{t.Source().Store, t.Source().Name}, t.Meta())
	}
	if IsREST(t) {
		p.refs = newRefWatch(t)
	}
	others, err := p.list(ctx)
	if err != nil {
		return nil, fmt.Errorf("the older metadata files cannot be listed: %w", err)
	}
	read := func(at place) (*tablemeta.Metadata, error) { return tablemeta.Load(ctx, at.store, at.name) }
	return p, task.Ordered(slices.Values(others), min(t.Workers(), 4), read, func(at place, meta *tablemeta.Metadata, err error) error {
		switch {
		case fault.Transient(err), fault.Of(err) == fault.Missing && path.Dir(at.name) == tablemeta.DetachedDir: // it was just listed
			return err
		case fault.Of(err) == fault.Missing:
		case err == nil && !strings.EqualFold(meta.UUID, latest.UUID):
			p.addForeign(at, meta)
		case err != nil && !fault.Of(err).IsInBytes(): // it may be anyone's
			p.addForeign(at, nil)
		case p.isAncestor(at):
			p.addAncestor(at, meta)
		case released[at]:
		case path.Dir(at.name) == tablemeta.DetachedDir || slices.Contains(t.Source().PassedOver, at.name) || p.isAhead(at):
			p.hold(at, meta)
		default:
			p.uncommitted = append(p.uncommitted, at)
		}
		return ctx.Err()
	})
}

func (p *past) list(ctx context.Context) (others []place, _ error) {
	names, err := p.table.History().OtherNames(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if !strings.HasPrefix(path.Base(name), ".") {
			others = append(others, place{p.table.Source().Store, name})
		}
	}
	if metadataIsInFolder(p.table) {
		return others, nil
	}
	infos, err := p.table.Files().Folder().List(ctx, tablemeta.DetachedDir)
	for _, info := range infos {
		others = append(others, place{p.table.Files().Folder(), tablemeta.DetachedDir + "/" + info.Name})
	}
	if errors.Is(err, fs.ErrPermission) {
		return others, nil
	}
	return others, store.IgnoreGone(err)
}

func metadataIsInFolder(t *table.Table) bool {
	return store.SamePlace(t.Source().Store.URI(""), t.Files().Folder().URI(""))
}

// isAncestor goes by the logs of the ancestors so far. Only one writer can create a vN, so there the number is enough.
func (p *past) isAncestor(at place) bool {
	version, catalogStyle, numbered := tablemeta.VersionOf(path.Base(at.name))
	return p.logged[path.Base(at.name)] || numbered && !catalogStyle && version < p.lastInFolder && path.Dir(at.name) == path.Dir(p.table.Source().Name)
}

// isAhead reports whether a file that is no ancestor may yet be committed, or has been behind the catalog's back.
func (p *past) isAhead(at place) bool {
	version, catalogStyle, numbered := tablemeta.VersionOf(path.Base(at.name))
	return numbered && (!catalogStyle || p.table.Options().Catalog != nil && version > p.version)
}

func (p *past) noteVersion(name string) {
	if version, catalogStyle, _ := tablemeta.VersionOf(path.Base(name)); !catalogStyle {
		p.lastInFolder = max(p.lastInFolder, version)
	}
}

// addAncestor takes nil for a file that is damaged.
func (p *past) addAncestor(at place, meta *tablemeta.Metadata) {
	position := len(p.ancestors)
	p.ancestors = append(p.ancestors, at)
	p.isUsable = append(p.isUsable, meta != nil && p.latest.ByID(meta.CurrentSnapshotID) != nil)
	if p.refs != nil && meta != nil {
		p.refs.see(at.name, meta)
	}
	p.noteVersion(at.name)
	hasMore := meta != nil && p.learn(meta, position)
	if !hasMore && p.kept == position {
		p.kept++
	}
}

// learn reports whether meta has a snapshot, a statistics file or a key that no newer file has.
func (p *past) learn(meta *tablemeta.Metadata, position int) (hasMore bool) {
	known := len(p.seenRoots) + len(p.keys)
	for _, location := range meta.MetadataLog {
		p.logged[path.Base(store.Recorded(location))] = true
	}
	for _, ref := range meta.Refs {
		p.published[ref.SnapshotID] = true
	}
	for _, s := range meta.Snapshots {
		if !isNew(p.seenRoots, fmt.Sprint(s.ID, s.ManifestList)) {
			continue
		}
		p.expired = append(p.expired, expiredSnapshot{s, position})
		if s.ParentID != nil {
			p.published[*s.ParentID] = true
		}
	}
	for _, file := range meta.Statistics {
		if isNew(p.seenRoots, file.Path) {
			p.statistics = append(p.statistics, statisticsRoot(file))
		}
	}
	p.addKeys(meta, position)
	return len(p.seenRoots)+len(p.keys) > known
}

func (p *past) addKeys(meta *tablemeta.Metadata, position int) {
	for _, key := range meta.Keys {
		if p.keyUses[key.KeyID] == nil {
			p.keyUses[key.KeyID] = &keyUse{ancestor: position}
			p.keys = append(p.keys, key)
		}
		p.keyUses[key.KeyID].since = table.TimeOf(meta.LastUpdatedMS)
	}
}

func (p *past) addForeign(at place, meta *tablemeta.Metadata) {
	if metadataIsInFolder(p.table) {
		p.foreign = at.name
	}
	if meta == nil || store.Recorded(meta.Location) == store.Recorded(p.latest.Location) {
		p.hold(at, meta)
	}
}

// hold protects a metadata file, and all that it leads to. meta is nil if the file is damaged.
func (p *past) hold(at place, meta *tablemeta.Metadata) {
	p.held[at] = true
	if meta == nil {
		return
	}
	p.holder = at.name
	var roots []metaindex.File
	for _, s := range meta.Snapshots {
		roots = append(roots, rootsOf(s)...)
	}
	for _, file := range meta.Statistics {
		roots = append(roots, statisticsRoot(file))
	}
	for _, root := range roots {
		if isNew(p.seenHeld, root.Location) {
			p.heldRoots = append(p.heldRoots, root)
		}
	}
	p.addKeys(meta, -1)
}

func rootsOf(s tablemeta.Snapshot) (roots []metaindex.File) {
	if s.ManifestList != "" {
		return []metaindex.File{{Location: s.ManifestList, Kind: metaindex.ManifestList, KeyRef: s.Key}}
	}
	for _, location := range s.Manifests {
		roots = append(roots, metaindex.File{Location: location, Kind: metaindex.Manifest})
	}
	return roots
}

func statisticsRoot(file tablemeta.Statistics) metaindex.File {
	return metaindex.File{Location: file.Path, Kind: metaindex.Statistics, KeyRef: file.Key}
}

func isNew(seen map[string]bool, key string) bool {
	wasSeen := seen[key]
	seen[key] = true
	return !wasSeen
}
