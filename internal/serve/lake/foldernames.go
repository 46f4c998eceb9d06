package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"icefs/internal/base/fault"
	"icefs/internal/connect"
	"icefs/internal/store"
	"icefs/internal/tree/warehouse"
)

// databaseSuffix ends the folder of a namespace that Hive made, or icefs.
const databaseSuffix = ".db"

// folderNames are those of a warehouse in a folder. Each folder above a table is a level of its namespace, with or without databaseSuffix.
type folderNames struct {
	mount *connect.Warehouse
	root  store.Store
}

// A looker says what is at a path whose parent is a folder.
type looker func(ctx context.Context, path string) (warehouse.Place, error)

func (f folderNames) examine(ctx context.Context, path string) (warehouse.Place, error) {
	return warehouse.Examine(ctx, f.root, path), ctx.Err()
}

// isElement reports whether a name is that of one folder, and can be sent in a request.
func isElement(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxNameLength+len(databaseSuffix) &&
		!strings.Contains(name, "/") && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// foldersOf returns the folders that are a namespace, apart from the top one. It goes down a level at a time, so as to enter no table or link.
func foldersOf(ctx context.Context, n namespace, look looker) ([]warehouse.Place, error) {
	folders := []warehouse.Place{{}}
	for _, level := range n {
		var beneath []warehouse.Place
		for _, folder := range folders {
			for _, name := range []string{level + databaseSuffix, level} {
				if !isElement(name) || levelOf(name) != level {
					continue
				}
				place, err := look(ctx, path.Join(folder.Path, name))
				if err != nil {
					return nil, err
				}
				if place.Err != nil && !errors.Is(place.Err, warehouse.ErrBadLink) {
					return nil, fmt.Errorf("%s: %w", place.Location, place.Err)
				}
				if place.Kind == warehouse.Folder {
					beneath = append(beneath, place)
				}
			}
		}
		folders = beneath
	}
	return folders, nil
}

func levelOf(folder string) string {
	if folder == databaseSuffix {
		return folder
	}
	return strings.TrimSuffix(folder, databaseSuffix)
}

func isDefault(n namespace) bool { return slices.Equal(n, namespace{defaultNamespace}) }

// isNamespace leaves out a folder of other things. An empty one is how Hadoop's catalog creates a namespace.
func (f folderNames) isNamespace(ctx context.Context, folder warehouse.Place) bool {
	name := path.Base(folder.Path)
	return name != levelOf(name) || folder.IsEmpty() && !strings.HasPrefix(name, ".") || folder.LeadsToTable(ctx, f.root)
}

// contents returns the namespaces and the tables that are directly in some folders.
func (f folderNames) contents(ctx context.Context, folders ...warehouse.Place) (levels, tables []string, _ error) {
	for _, folder := range folders {
		children, err := folder.Children(ctx, f.root)
		if err != nil {
			return nil, nil, err
		}
		for _, child := range children {
			switch name := path.Base(child.Path); {
			case !isElement(name):
			case errors.Is(child.Err, fs.ErrPermission) || errors.Is(child.Err, warehouse.ErrBadLink): // such as lost+found
				f.mount.Options().Log.Warn("the catalog leaves out "+child.Location, "error", child.Err)
			case child.Kind == warehouse.Folder && f.isNamespace(ctx, child), child.Err != nil && name != levelOf(name):
				levels = append(levels, levelOf(name))
			case child.Kind == warehouse.Table:
				tables = append(tables, name)
			}
		}
	}
	return distinct(levels), distinct(tables), ctx.Err()
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// top returns the namespaces and the tables in the warehouse's own folder.
func (f folderNames) top(ctx context.Context) (levels, tables []string, _ error) {
	if err := store.CheckInPlace(f.root); err != nil {
		return nil, nil, err
	}
	top, err := warehouse.Top(ctx, f.root)
	if err != nil {
		return nil, nil, err
	}
	return f.contents(ctx, top)
}

// open returns the folders of a namespace that exists and, for the default one, the tables at the top.
func (f folderNames) open(ctx context.Context, n namespace) (folders []warehouse.Place, atTop []string, err error) {
	folders, err = foldersOf(ctx, n, f.examine)
	folders = slices.DeleteFunc(folders, func(folder warehouse.Place) bool { return !f.isNamespace(ctx, folder) })
	if err == nil && isDefault(n) {
		_, atTop, err = f.top(ctx)
	}
	if err == nil && len(folders)+len(atTop) == 0 {
		err = cmp.Or(ctx.Err(), noNamespace(n))
	}
	return folders, atTop, err
}

func (f folderNames) Namespaces(ctx context.Context, parent namespace) ([]string, error) {
	if len(parent) == 0 {
		levels, tables, err := f.top(ctx)
		if len(tables) > 0 {
			levels = distinct(append(levels, defaultNamespace))
		}
		return levels, err
	}
	folders, _, err := f.open(ctx, parent)
	if err != nil {
		return nil, err
	}
	levels, _, err := f.contents(ctx, folders...)
	return levels, err
}

func (f folderNames) LoadNamespace(ctx context.Context, n namespace) (map[string]string, error) {
	_, _, err := f.open(ctx, n)
	return nil, err
}

func (f folderNames) Tables(ctx context.Context, n namespace) ([]string, error) {
	folders, atTop, err := f.open(ctx, n)
	if err != nil {
		return nil, err
	}
	_, tables, err := f.contents(ctx, folders...)
	return distinct(append(tables, atTop...)), err
}

// addNamespace stores no properties, since a folder has no place for them.
func (f folderNames) addNamespace(ctx context.Context, n namespace, _ map[string]string) (map[string]string, error) {
	parent, level := n[:len(n)-1], n[len(n)-1]
	folders, err := foldersOf(ctx, parent, f.examine)
	if err != nil {
		return nil, err
	}
	if len(folders) == 0 {
		return nil, fmt.Errorf("%w: create that first", noNamespace(parent))
	}
	place := warehouse.Examine(ctx, f.root, path.Join(folders[0].Path, level+databaseSuffix))
	switch {
	case place.Err != nil:
		return nil, place.Err
	case place.Kind != warehouse.Nothing && place.Kind != warehouse.Folder:
		return nil, fault.Usagef("%s is in the way: choose another name", place.Location)
	}
	return nil, store.MakeDir(ctx, f.root, place.Path)
}

// placesOf returns what is at each path that a name could stand for. A new table goes to the first.
func placesOf(ctx context.Context, id identifier, look looker) (places []warehouse.Place, _ error) {
	folders, err := foldersOf(ctx, id.Namespace, look)
	if err != nil || !isElement(id.Name) {
		return nil, err
	}
	if isDefault(id.Namespace) {
		folders = append(folders, warehouse.Place{})
	}
	for _, folder := range folders {
		place, err := look(ctx, path.Join(folder.Path, id.Name))
		if err != nil {
			return nil, err
		}
		places = append(places, place)
	}
	return places, nil
}

func ofKind(places []warehouse.Place, kind warehouse.Kind) []warehouse.Place {
	return slices.DeleteFunc(slices.Clone(places), func(place warehouse.Place) bool { return place.Kind != kind })
}

func (f folderNames) find(ctx context.Context, id identifier, fresh bool) (warehouse.Entry, error) {
	if !fresh {
		places, _ := placesOf(ctx, id, f.mount.Known)
		if tables := ofKind(places, warehouse.Table); len(tables) == 1 && tables[0].Err == nil {
			return tables[0].Entry, nil
		}
	}
	places, err := placesOf(ctx, id, f.examine)
	if err != nil {
		return warehouse.Entry{}, err
	}
	switch tables := ofKind(places, warehouse.Table); len(tables) {
	case 0:
		return warehouse.Entry{}, noTable(id)
	case 1:
		return tables[0].Entry, tables[0].Err
	default:
		return warehouse.Entry{}, fault.Usagef("%s could be %s or %s: rename one of those folders, or mount it alone", id, tables[0].Location, tables[1].Location)
	}
}

func (f folderNames) place(ctx context.Context, id identifier) (warehouse.Entry, error) {
	if err := store.CheckInPlace(f.root); err != nil {
		return warehouse.Entry{}, err
	}
	places, err := placesOf(ctx, id, f.examine)
	if err != nil {
		return warehouse.Entry{}, err
	}
	if tables := ofKind(places, warehouse.Table); len(tables) > 0 {
		if err := tables[0].Err; err != nil && !errors.Is(err, warehouse.ErrBadLink) {
			return warehouse.Entry{}, err
		}
		return warehouse.Entry{}, errExists(id)
	}
	places = append(ofKind(places, warehouse.Staged), places...)
	switch {
	case len(places) == 0:
		return warehouse.Entry{}, noNamespace(id.Namespace)
	case places[0].Kind == warehouse.Other || id.Name != levelOf(id.Name):
		return warehouse.Entry{}, fault.Usagef("%s is not free for a table, or is named like a namespace's folder: choose another name", places[0].Location)
	}
	return places[0].Entry, nil
}

func (f folderNames) staged(ctx context.Context) ([]warehouse.Entry, error) {
	entries, err := f.mount.Search().All(ctx)
	return slices.DeleteFunc(entries, func(entry warehouse.Entry) bool { return !entry.Staged }), err
}
