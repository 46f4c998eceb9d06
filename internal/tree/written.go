package tree

import (
	"context"
	"time"

	"icefs/internal/keyrecord"
	"icefs/internal/staging"
	"icefs/internal/table"
	"icefs/internal/task"
	"icefs/keymeta"
)

// EnableWriting lets files be written under a master key. Call it before the tree is used.
func (t *Tree) EnableWriting(ctx context.Context, masterKeyID string) error {
	source := t.Table()
	keyLength, err := source.KeyLength()
	if err != nil {
		return err
	}
	kek, _, err := source.Ring.KEK(ctx, masterKeyID, keyLength, time.Now())
	if err != nil {
		return err
	}
	// A KEK that is reused has not been unwrapped yet. That must fail now, not at the first close.
	if _, err := source.Ring.Seal(ctx, kek, keymeta.Metadata{Key: make([]byte, keyLength)}); err != nil {
		return err
	}
	t.writer = staging.New(ctx, staging.Config{Table: t.Table, Open: t.openRecorded, KEK: kek, KeyLength: keyLength, Log: source.Log})
	return nil
}

// Writer returns the tree's writable side, or nil if it has none.
func (t *Tree) Writer() *staging.Folder { return t.writer }

func (t *Tree) openRecorded(ctx context.Context, path string, record *keyrecord.Record) (staging.Content, error) {
	file, err := t.Table().OpenFile(ctx, table.WrittenFile(record))
	if err != nil {
		return nil, err
	}
	return t.cached(path, file, Node{Version: record.Tag}), nil
}

// WrittenNode describes what a mount made, in a tree that is writable.
func WrittenNode(attr staging.Attr) Node {
	node := Node{ID: attr.ID, Mode: &attr.Mode, Size: attr.Size, ModTime: attr.ModTime, Version: attr.Version}
	if attr.IsDir {
		node.Type = Dir
	}
	return node
}

// isNamed reports whether the index has a path so far. The table's own key outranks any record.
func (v *view) isNamed(path string) bool {
	_, found, _ := v.table.Index.Lookup(task.NoWait, path)
	return found
}

// recordNode describes a stored file or folder that a mount made.
func (v *view) recordNode(record *keyrecord.Record, stored Node) Node {
	node := WrittenNode(staging.AttrOf(record))
	node.Name = stored.Name
	if v.writer == nil { // then it is a stored file like any other, and each version is a new one
		node.ID, node.Version = "", stored.Version
	}
	return node
}

// withOpenFiles adds to a listing what is being written.
func (v *view) withOpenFiles(dir string, nodes []Node) []Node {
	if v.writer == nil {
		return nodes
	}
	open := v.writer.List(dir)
	for i, node := range nodes {
		// What a mount made can change before the listing is read, so the kernel must ask.
		if _, found := open[node.Name]; found || node.ID != "" {
			nodes[i].Partial = true
			delete(open, node.Name)
		}
	}
	for name, attr := range open {
		nodes = append(nodes, Node{Name: name, ID: attr.ID, Partial: true})
	}
	return nodes
}
