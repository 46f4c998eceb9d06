package tree

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/store"
)

var errFolder = errors.New("it is a folder: name a file in it")

// Locate turns what a user typed into a path: a path in the mount, with links
// followed; a recorded location; or where a file is stored. It need not exist.
func (t *Tree) Locate(ctx context.Context, name string) (string, error) {
	table := t.Table()
	if location := store.Canonical(name); store.Scheme(location) != "file" || strings.HasPrefix(location, "/") {
		return table.Files().Path(location), nil
	}
	resolved := ""
	for element := range strings.SplitSeq(path.Clean(name), "/") {
		resolved = path.Join(resolved, element)
		// Links exist only in .icefs, and each leads straight to its end.
		if strings.HasPrefix(resolved, SpecialDir+"/") && !strings.HasPrefix(resolved, store.ExternalDir) {
			if node, err := t.Stat(ctx, resolved); err == nil && node.Type == Link {
				resolved = path.Join(path.Dir(resolved), node.Target)
			}
		}
	}
	if resolved == "." {
		return "", nil
	}
	// The shell completes paths from the working directory, not from the table's folder.
	if stored, inside := store.Within(table.Files().Folder().URI(""), store.Absolute(name)); inside {
		if _, err := t.Stat(ctx, resolved); err != nil {
			if _, err := t.Stat(ctx, stored); err == nil {
				return stored, nil
			}
		}
	}
	if store.Climbs(resolved) {
		return "", fault.New(fault.Missing, "it leads out of the table")
	}
	return resolved, ctx.Err()
}

// Resolve is Locate for a file that must exist.
func (t *Tree) Resolve(ctx context.Context, name string) (string, error) {
	path, err := t.Locate(ctx, name)
	if err != nil {
		return "", err
	}
	switch node, err := t.Stat(ctx, path); {
	case errors.Is(err, fs.ErrNotExist):
		return "", fault.New(fault.Missing, "no such file: `icefs ls` lists the table's paths")
	case err != nil:
		return "", err
	case node.Type == Dir:
		return "", errFolder
	}
	return path, nil
}

// LocateStored is Locate for a file of the table. A file in .icefs/json stands for the one that it shows.
func (t *Tree) LocateStored(ctx context.Context, name string) (string, error) {
	path, err := t.Locate(ctx, name)
	if err != nil {
		return "", err
	}
	if shown, found := strings.CutPrefix(path, SpecialDir+"/json/"); found {
		path = strings.TrimSuffix(shown, jsonSuffix)
	}
	node, err := t.Stat(ctx, path)
	if err != nil {
		return path, ctx.Err() // a snapshot may name it all the same
	}
	if !IsStored(path) && node.Type != Dir {
		return "", errors.New("icefs makes this file, so it has no key: `icefs ls` lists the table's paths")
	}
	if file, err := t.Table().Files().Lookup(ctx, path); node.Type == Dir && (err != nil || file.Location == "") {
		return "", errFolder
	}
	return path, nil
}
