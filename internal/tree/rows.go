package tree

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/base/vfs"
	"icefs/internal/scan"
	"icefs/internal/table"
)

const currentRows = "current" + jsonSuffix

// rowsDir is .icefs/rows: the live rows of the current snapshot, and of each by its id.
type rowsDir struct{ *view }

func rowsName(s table.Snapshot) string { return fmt.Sprint(s.ID, jsonSuffix) }

func (d rowsDir) versioned(node Node) Node {
	node.Version = d.version
	return node
}

func (d rowsDir) stat(_ context.Context, path string) (Node, error) {
	switch path {
	case "":
		return d.made("", Dir), nil
	case currentRows:
		return d.versioned(d.made("", Stream)), nil
	}
	if i := slices.IndexFunc(d.table.History().Snapshots(), func(s table.Snapshot) bool { return rowsName(s) == path }); i >= 0 {
		return d.versioned(snapshotNode(d.table.History().Snapshots()[i], "", Stream)), nil
	}
	return Node{}, fs.ErrNotExist
}

func (d rowsDir) list(_ context.Context, path string) ([]Node, error) {
	if path != "" {
		return nil, fs.ErrNotExist
	}
	nodes := []Node{d.made(currentRows, Stream)}
	for _, s := range d.table.History().Snapshots() {
		nodes = append(nodes, snapshotNode(s, rowsName(s), Stream))
	}
	return nodes, nil
}

func (d rowsDir) open(ctx context.Context, path string) (Handle, error) {
	node, err := d.stat(ctx, path)
	if err != nil || node.Type != Stream {
		return nil, fs.ErrNotExist
	}
	selected, err := d.table.History().Selected()
	if path != currentRows {
		selected, err = d.table.History().Resolve(strings.TrimSuffix(path, jsonSuffix))
	}
	chosen := &selected
	if errors.Is(err, table.ErrEmpty) {
		chosen = nil
	} else if err != nil {
		return nil, err
	} else if err := d.checkSnapshots(ctx, selected.Snapshot); err != nil {
		return nil, err
	}
	return vfs.NewStream(node, func(ctx context.Context, dst io.Writer) error {
		out := bufio.NewWriterSize(dst, 64<<10)
		err := scan.Rows(ctx, out, d.table, chosen, scan.Query{})
		if fault.Of(err) == fault.Missing { // ENOENT would say that this file is gone
			err = fault.New(fault.Unreadable, "%v", err)
		}
		return cmp.Or(err, out.Flush(), d.table.Doubts(ctx))
	}), nil
}
