package sweep

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
)

// maxNeighbours bounds the folders that are searched, nearest first. What lies above a table need not be a warehouse.
const maxNeighbours = 2000

// folderAbove returns "" for the top of a disk or a bucket.
func folderAbove(location string) string {
	above, _ := store.Split(store.Absolute(location))
	if above == "/" || strings.HasSuffix(strings.TrimRight(above, "/"), ":") {
		return ""
	}
	return above
}

// neighboursIn searches a namespace's folder and the one above it, two levels deep, which reaches the other namespaces' tables.
func neighboursIn(namespace string, options table.Options) TableSearch {
	options.Catalog, options.Pinned, options.KeyID, options.Log = nil, nil, "", slog.New(slog.DiscardHandler)
	options.History, options.KeyOptional = false, true
	return func(ctx context.Context, visit func(string, *table.Table, error) error) error {
		w := &neighbourWalk{options: options, visit: visit, seen: map[string]bool{}}
		for _, top := range []string{namespace, folderAbove(namespace)} {
			if top == "" {
				continue
			}
			root, err := options.Dialer.Open(ctx, top)
			if err == nil {
				err = w.walk(ctx, root)
			} else {
				err = visit(top, nil, err)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

type neighbourWalk struct {
	options table.Options
	visit   func(string, *table.Table, error) error
	seen    map[string]bool
}

// A sighting is a folder's table, or else its subfolders.
type sighting struct {
	table   *table.Table
	folders []string
}

func (w *neighbourWalk) walk(ctx context.Context, root store.Store) error {
	const depth, workers = 2, 8
	look := func(dir string) (sighting, error) { return w.look(ctx, place{root, dir}) }
	level := []string{""}
	for range depth + 1 {
		var next []string
		level = slices.DeleteFunc(level, func(dir string) bool {
			return len(w.seen) >= maxNeighbours || !isNew(w.seen, strings.TrimRight(root.URI(dir), "/"))
		})
		var failure error
		_ = task.Ordered(slices.Values(level), workers, look, func(dir string, found sighting, err error) error {
			next = append(next, found.folders...)
			if failure == nil && (found.table != nil || store.IgnoreGone(err) != nil) {
				failure = w.visit(dir, found.table, err)
			}
			if found.table != nil {
				found.table.Close()
			}
			return nil
		})
		if failure != nil {
			return failure
		}
		level = next
	}
	return nil
}

func (w *neighbourWalk) look(ctx context.Context, dir place) (found sighting, _ error) {
	infos, err := dir.store.List(ctx, dir.name)
	if err != nil {
		return found, err
	}
	options := w.options
	options.Name = ""
	for _, info := range infos {
		at := dir.child(info.Name)
		_, isMetadata := tablemeta.StemOf(info.Name)
		switch {
		case isHidden(info):
		case isMetadata && !info.IsDir: // a loose copy
			options.Name = at.store.URI(at.name)
		case info.IsDir && info.Name != "metadata":
			found.folders = append(found.folders, at.name)
		case info.IsDir:
			inside, err := at.store.List(ctx, at.name)
			if store.IgnoreGone(err) != nil {
				return found, err
			}
			if slices.ContainsFunc(inside, func(info store.Info) bool { return tablemeta.IsMetadataName(info.Name) }) {
				options.Name = dir.store.URI(dir.name)
				opened, err := table.Open(ctx, options)
				return sighting{table: opened}, err
			}
		}
	}
	if options.Name != "" {
		found.table, err = table.Open(ctx, options)
	}
	return found, err
}

func (p place) child(name string) place {
	return place{p.store, strings.TrimPrefix(p.name+"/"+name, "/")}
}
