package connect

import (
	"context"
	"errors"
	"time"

	"icefs/internal/base/task"
	"icefs/internal/tree"
)

// A Tree is an open table as a mount shows it.
type Tree struct {
	*tree.Tree
	connection *connection
	// inWarehouse says that the connection and its cache are shared.
	inWarehouse bool
}

// OpenTree opens a table as Table does, with its tree.
func OpenTree(ctx context.Context, name string, options Options) (*Tree, error) {
	c, opened, err := openAlone(ctx, name, options)
	if err != nil {
		return nil, err
	}
	t := &Tree{Tree: tree.New(opened, c.shared), connection: c}
	if options.Writable {
		if err := t.EnableWriting(ctx); err != nil {
			return nil, errors.Join(err, t.Close())
		}
	}
	return t, nil
}

// Refresh shows the table's latest commit, and reports whether that is a new one.
func (t *Tree) Refresh(ctx context.Context) (changed bool, err error) {
	changed, err = t.Tree.Refresh(ctx)
	return changed, t.connection.recordRefresh(ctx, err)
}

// Follow refreshes the table at an interval until ctx ends, and logs the failures.
func (t *Tree) Follow(ctx context.Context, interval time.Duration) {
	task.Every(ctx, interval, func() {
		if _, err := t.Refresh(ctx); err != nil && ctx.Err() == nil {
			t.connection.options.Log.Warn("cannot refresh, so still showing", "metadata", t.Table().Source().URI(), "error", err)
		}
	})
}

// Close closes the tree, and lets go of its plaintext.
func (t *Tree) Close() error {
	err := t.Tree.Close()
	if t.inWarehouse {
		t.ForgetPlaintext()
	} else {
		t.connection.shared.Cache.Close()
	}
	return err
}

// recordRefresh shows a refresh's outcome in status.json and the metrics, and returns it.
func (c *connection) recordRefresh(ctx context.Context, err error) error {
	if ctx.Err() == nil && c.shared.Metrics.Refreshes.Record(err) {
		c.options.Log.Info("refreshing works again")
	}
	return err
}
