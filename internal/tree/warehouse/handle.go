package warehouse

import (
	"context"
	"syscall"

	"icefs/internal/base/fault"
	"icefs/internal/base/vfs"
	"icefs/internal/tree"
)

// own makes a written file's id unique in the warehouse: a copy of a table has the same ones.
func (s *slot) own(node vfs.Node) vfs.Node {
	if node.ID != "" {
		node.ID = s.path + "/" + node.ID
	}
	return node
}

// A held handle keeps its table open.
type held struct {
	vfs.Handle
	warehouse *Warehouse
	slot      *slot
}

func (h held) Node() vfs.Node { return h.slot.own(h.Handle.Node()) }

func (h held) Close() {
	h.Handle.Close()
	h.warehouse.release(h.slot)
}

type heldLender struct {
	held
	vfs.Lender
}

type heldWritable struct {
	vfs.Writable
	held held
}

func (h heldWritable) Node() vfs.Node { return h.held.Node() }
func (h heldWritable) Close()         { h.held.Close() }

func (h heldWritable) Reopen() vfs.Writable {
	if again := h.Writable.Reopen(); again != nil {
		return h.held.warehouse.hold(h.held.slot, again).(vfs.Writable)
	}
	return nil
}

// hold wraps a handle of a table that is in use.
func (w *Warehouse) hold(s *slot, handle vfs.Handle) vfs.Handle {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.use(s)
	h := held{handle, w, s}
	switch handle := handle.(type) {
	case vfs.Writable:
		return heldWritable{handle, h}
	case vfs.Lender:
		return heldLender{h, handle}
	}
	return h
}

// writer passes each change to its table. Nothing can be changed outside one.
type writer struct{ *Warehouse }

// change calls do with the writer of the table that a path is in.
func change[T any](ctx context.Context, w writer, path string, do func(s *slot, inner vfs.Writer, rest string) (T, error)) (none T, _ error) {
	s, rest, err := w.find(ctx, path)
	if err != nil && fault.Of(err) != fault.Missing {
		return none, err
	} else if s == nil || rest == "" {
		return none, syscall.EPERM
	}
	return within(ctx, w.Warehouse, s, func(t *tree.Tree) (T, error) {
		if t.Writer() == nil { // the log has said why
			return none, syscall.EROFS
		}
		return do(s, t.Writer(), rest)
	})
}

func (w writer) openWritable(ctx context.Context, path string, open func(inner vfs.Writer, rest string) (vfs.Writable, error)) (vfs.Writable, error) {
	return change(ctx, w, path, func(s *slot, inner vfs.Writer, rest string) (vfs.Writable, error) {
		file, err := open(inner, rest)
		if err != nil {
			return nil, err
		}
		return w.hold(s, file).(vfs.Writable), nil
	})
}

func (w writer) Create(ctx context.Context, path string, mode uint32, exclusive bool) (vfs.Writable, error) {
	return w.openWritable(ctx, path, func(inner vfs.Writer, rest string) (vfs.Writable, error) {
		return inner.Create(ctx, rest, mode, exclusive)
	})
}

func (w writer) OpenFile(ctx context.Context, path string, replacing bool) (vfs.Writable, error) {
	return w.openWritable(ctx, path, func(inner vfs.Writer, rest string) (vfs.Writable, error) {
		return inner.OpenFile(ctx, rest, replacing)
	})
}

func (w writer) SetAttr(ctx context.Context, path string, attributes vfs.Change) (vfs.Node, error) {
	return change(ctx, w, path, func(s *slot, inner vfs.Writer, rest string) (vfs.Node, error) {
		node, err := inner.SetAttr(ctx, rest, attributes)
		return s.own(node), err
	})
}

func (w writer) Mkdir(ctx context.Context, path string, mode uint32) (vfs.Node, error) {
	return change(ctx, w, path, func(s *slot, inner vfs.Writer, rest string) (vfs.Node, error) {
		node, err := inner.Mkdir(ctx, rest, mode)
		return s.own(node), err
	})
}

func (w writer) Remove(ctx context.Context, path string, isDir bool) error {
	_, err := change(ctx, w, path, func(_ *slot, inner vfs.Writer, rest string) (any, error) {
		return nil, inner.Remove(ctx, rest, isDir)
	})
	return err
}

// Rename leaves a move between tables to mv, which copies: each table has its own keys.
func (w writer) Rename(ctx context.Context, from, to string, replace bool) error {
	_, err := change(ctx, w, from, func(source *slot, inner vfs.Writer, from string) (any, error) {
		return change(ctx, w, to, func(target *slot, _ vfs.Writer, to string) (any, error) {
			if source != target {
				return nil, syscall.EXDEV
			}
			return nil, inner.Rename(ctx, from, to, replace)
		})
	})
	return err
}
