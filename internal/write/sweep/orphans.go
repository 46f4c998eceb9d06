package sweep

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// addOrphans searches only the table's folder. One that write.data.path names is often shared.
func (s *search) addOrphans(ctx context.Context) error {
	if !s.Orphans {
		return nil
	}
	if s.past.foreign != "" {
		return fmt.Errorf("%s belongs to another table, whose files would pass for orphans: leave out --orphans, or remove that table's metadata files if it was dropped", s.past.foreign)
	}
	w := orphanWalk{search: s, logged: map[string]bool{}}
	for _, location := range s.past.latest.MetadataLog {
		w.logged[path.Base(store.Recorded(location))] = true
	}
	if err := w.walk(ctx, place{s.table.Files().Folder(), ""}); err != nil {
		return err
	}
	return s.add(ctx, slices.Values(w.found), true)
}

type orphanWalk struct {
	*search
	logged map[string]bool
	found  []metaindex.File
}

func (w *orphanWalk) walk(ctx context.Context, dir place) error {
	infos, err := dir.store.List(ctx, dir.name)
	if err != nil {
		return store.IgnoreGone(err)
	}
	if dir.name != "" {
		isNested, err := w.holdsTable(ctx, dir, infos)
		if isNested || err != nil {
			w.leave(dir.name+"/", whyNested)
			return err
		}
	}
	if len(infos) == 0 && strings.Contains(dir.name, "=") { // a partition's, which a crash has left
		w.report.folders[dir] = false
	}
	for _, info := range infos {
		at := dir.child(info.Name)
		switch {
		case info.IsLink && info.Version != "":
			w.linked[info.Version] = true
		case info.IsLink, isHidden(info):
		case info.IsDir:
			if err := w.walk(ctx, at); err != nil {
				return err
			}
		case !info.ModTime.IsZero() && w.Now.Sub(info.ModTime) > OrphanAge:
			w.consider(at, info)
		}
	}
	return ctx.Err()
}

// isHidden follows Hadoop's rule, as Java's orphan cleanup does, but for partitions and for what icefs left half written.
func isHidden(info store.Info) bool {
	switch {
	case info.Name == "":
		return true
	case strings.HasPrefix(info.Name, store.TempPrefix), info.IsDir && strings.Contains(info.Name, "="):
		return false
	}
	return info.Name[0] == '.' || info.Name[0] == '_'
}

func (w *orphanWalk) consider(at place, info store.Info) {
	if _, isNamed := w.needs.lookup(at.name); isNamed {
		return
	}
	if _, isDead := w.lookupDead(at.name); isDead {
		return
	}
	if !tablemeta.IsMetadataName(info.Name) && !w.table.Files().IsMetadata(at.name) {
		w.found = append(w.found, metaindex.File{Path: at.name})
		return
	}
	own := w.placeOfMetadata(at.name)
	if position := slices.Index(w.past.ancestors, own); position >= 0 && !w.logged[info.Name] && position < w.past.kept {
		w.past.kept = position // addMetadata takes it, in order with the older ones
	}
	if slices.Contains(w.past.uncommitted, own) {
		w.report.Files = append(w.report.Files, File{Path: at.name, Kind: metaindex.Metadata, Size: info.Size, IsOrphan: true, place: at, version: info.Version})
	}
}
