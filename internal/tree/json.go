package tree

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"strings"

	"icefs/internal/fault"
	"icefs/internal/jsonview"
	"icefs/internal/store"
	"icefs/internal/table"
)

const jsonSuffix = ".jsonl"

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
	if path == SpecialDir {
		return d.made("", Dir), nil
	}
	if file, found := strings.CutSuffix(path, jsonSuffix); found {
		if node, err := d.statStored(ctx, file); err == nil && node.Type == File && d.shows(ctx, file) {
			return Node{Type: Stream, ModTime: node.ModTime}, nil
		} else if ctx.Err() != nil || err != nil && fault.Of(err) != fault.Missing {
			return Node{}, cmp.Or(ctx.Err(), err)
		}
	}
	node, err := d.statStored(ctx, path)
	if err == nil && node.Type != Dir {
		err = fs.ErrNotExist
	}
	return node, err
}

// shows leaves out orphans whose keys are lost, which would fail every grep -r. A
// file that a snapshot needs is shown even then, so that the search does fail.
func (d jsonDir) shows(ctx context.Context, path string) bool {
	file, err := d.table.Lookup(ctx, path)
	if err != nil || !jsonview.Supports(file) {
		return false
	}
	if file.Location != "" {
		return true
	}
	record, err := d.table.Describe(ctx, path)
	return err == nil && record.Status != fault.NoKey
}

func (d jsonDir) list(ctx context.Context, path string) (nodes []Node, err error) {
	if path == SpecialDir {
		return []Node{d.made("external", Dir)}, nil
	}
	b, rest := d.stored(path)
	stored, err := b.list(ctx, rest)
	if err != nil {
		return nil, err
	}
	for _, node := range stored {
		if node.Type == Dir {
			nodes = append(nodes, node)
		} else if d.shows(ctx, join(path, node.Name)) {
			nodes = append(nodes, Node{Name: node.Name + jsonSuffix, Type: Stream, ModTime: node.ModTime, Partial: node.Partial})
		}
	}
	if path == "" && d.table.Index.Wait(ctx) == nil {
		for file := range d.table.Index.Files(store.ExternalDir) {
			if table.IsExternal(file.Path) {
				return append(nodes, d.made(SpecialDir, Dir)), nil
			}
		}
	}
	return nodes, ctx.Err()
}

func (d jsonDir) open(ctx context.Context, path string) (Handle, error) {
	path = strings.TrimSuffix(path, jsonSuffix)
	plain, err := d.table.OpenPath(ctx, path) // so that a lost key fails the open, as it does for the file itself
	if err != nil {
		return nil, err
	}
	node := Node{Type: Stream, ModTime: plain.Stored.Info().ModTime}
	_ = plain.Close()
	file, err := d.table.Lookup(ctx, path)
	if err != nil {
		return nil, err
	}
	return newStreamHandle(node, func(ctx context.Context, dst io.Writer) error {
		return jsonview.Write(ctx, dst, d.table, file, d.options.ShowKeys)
	}), nil
}
