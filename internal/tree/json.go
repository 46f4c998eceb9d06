package tree

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"iter"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/internal/tree/jsonview"
	"icefs/metaindex"
)

const jsonSuffix = ".jsonl"

// outsideDir is listed in place of json/.icefs, which rg and shell patterns would pass over as hidden.
// No stored file can have that name in a mount.
const outsideDir = "_icefs"

// shownPath returns the path in the mount that a path in .icefs/json stands for.
func shownPath(path string) string {
	if path == outsideDir || strings.HasPrefix(path, outsideDir+"/") {
		return SpecialDir + path[len(outsideDir):]
	}
	return path
}

// jsonDir is .icefs/json: the stored folders again, with each file that has records as JSON lines.
type jsonDir struct{ *view }

// stored returns the branch that has a mount's path, if that is a stored file or folder.
func (d jsonDir) stored(path string) (branch, string) {
	if rest, inside := store.Within(store.ExternalDir, path); inside {
		return external(d), rest
	}
	return folder(d), path
}

func (d jsonDir) statStored(ctx context.Context, path string) (Node, error) {
	b, rest := d.stored(path)
	return b.stat(ctx, rest)
}

func (d jsonDir) stat(ctx context.Context, path string) (Node, error) {
	path = shownPath(path)
	if path == SpecialDir {
		return d.made("", Dir), nil
	}
	if file, found := strings.CutSuffix(path, jsonSuffix); found {
		if node, err := d.statStored(ctx, file); err == nil && node.Type == File && d.shows(ctx, file) {
			return Node{Type: Stream, ModTime: node.ModTime, Version: d.version + node.Version}, nil
		} else if ctx.Err() != nil || err != nil && fault.Of(err) != fault.Missing {
			return Node{}, cmp.Or(ctx.Err(), err)
		}
		if err := d.table.Files().Index().Wait(ctx); err != nil { // any snapshot may need it
			return Node{}, err
		}
		if indexed, err := d.table.Files().Lookup(ctx, file); err == nil && mustShow(indexed) {
			return d.made("", Stream), nil
		}
	}
	node, err := d.statStored(ctx, path)
	if err == nil && node.Type != Dir {
		err = fs.ErrNotExist
	}
	if fault.Of(err) == fault.Missing {
		if err := d.table.Files().Index().Wait(ctx); err != nil {
			return Node{}, err
		}
		for range d.needed(path) {
			return d.made("", Dir), nil
		}
	}
	return node, err
}

// mustShow picks the files that are shown even if they are missing, so that a search fails and does not pass them over.
func mustShow(file metaindex.File) bool { return file.Needed && jsonview.Supports(file) }

// needed returns a folder's entry for each file beneath it that must be shown. The index must be complete.
func (d jsonDir) needed(path string) iter.Seq[Node] {
	return func(yield func(Node) bool) {
		prefix := join(path, "")
		for file := range d.table.Files().Index().Files(prefix) {
			name, _, isDir := strings.Cut(file.Path[len(prefix):], "/")
			node := d.made(name, Dir)
			if !isDir {
				node = d.made(name+jsonSuffix, Stream)
			}
			if mustShow(file) && !yield(node) {
				return
			}
		}
	}
}

// shows leaves out orphans whose keys are lost, which would fail every grep -r. A
// file that a snapshot needs is shown even then, so that the search does fail.
func (d jsonDir) shows(ctx context.Context, path string) bool {
	file, err := d.table.Files().Lookup(ctx, path)
	if err != nil || !jsonview.Supports(file) {
		return false
	}
	if file.Location != "" {
		return true
	}
	record, err := inventory.Describe(ctx, d.table, path)
	return err == nil && record.Status != fault.NoKey
}

func (d jsonDir) list(ctx context.Context, path string) (nodes []Node, err error) {
	path = shownPath(path)
	if path == SpecialDir {
		return []Node{d.made("external", Dir)}, nil
	}
	// A manifest that has come back reads well, so nothing would show that its files are left out.
	if err := cmp.Or(d.table.Files().Index().Wait(ctx), d.table.Files().Index().Retry(ctx)); err != nil {
		return nil, err
	}
	b, rest := d.stored(path)
	stored, listErr := b.list(ctx, rest)
	if listErr != nil && fault.Of(listErr) != fault.Missing {
		return nil, listErr
	}
	for _, node := range stored {
		if node.Type == Dir {
			nodes = append(nodes, node)
		} else if d.shows(ctx, join(path, node.Name)) {
			nodes = append(nodes, Node{Name: node.Name + jsonSuffix, Type: Stream, ModTime: node.ModTime, Partial: node.Partial})
		}
	}
	listed := map[string]bool{SpecialDir: path == ""}
	for _, node := range nodes {
		listed[node.Name] = true
	}
	for node := range d.needed(path) {
		if !listed[node.Name] {
			listed[node.Name] = true
			nodes = append(nodes, node)
		}
	}
	if listErr != nil && len(nodes) == 0 {
		return nil, listErr
	}
	if path == "" {
		for file := range d.table.Files().Index().Files(store.ExternalDir) {
			if table.IsExternal(file.Path) {
				return append(nodes, d.made(outsideDir, Dir)), ctx.Err()
			}
		}
	}
	return nodes, ctx.Err()
}

func (d jsonDir) open(ctx context.Context, path string) (Handle, error) {
	path = strings.TrimSuffix(shownPath(path), jsonSuffix)
	plain, openErr := d.table.Files().OpenPath(ctx, path) // so that a lost key fails the open, as it does for the file itself
	var opened store.Info
	if openErr == nil {
		opened = plain.Stored.Info()
		_ = plain.Close()
	}
	file, err := d.table.Files().Lookup(ctx, path)
	if fault.Of(openErr) == fault.Missing && mustShow(file) {
		// Programs that walk a folder take ENOENT for a file that has just been removed, and go on.
		return nil, fault.New(fault.Unreadable, "a snapshot needs %s, but it is missing: restore it, or run `icefs verify`", path)
	}
	if err := cmp.Or(openErr, err); err != nil {
		return nil, err
	}
	node := Node{Type: Stream, ModTime: opened.ModTime, Version: d.version + opened.Version, Private: d.options.ShowKeys && d.holdsKeys(ctx, path)}
	if file.Location == "" { // a file that a mount wrote has a version of its own
		stored, err := d.statStored(ctx, path)
		if err != nil {
			return nil, err
		}
		node.Version = d.version + stored.Version
	}
	return vfs.NewStream(node, func(ctx context.Context, dst io.Writer) error {
		return jsonview.Write(ctx, dst, d.table, file, d.options.ShowKeys)
	}), nil
}
