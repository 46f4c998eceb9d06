package tree

import (
	"context"

	"icefs/internal/base/task"
	"icefs/internal/base/vfs"
)

// EnableWriting lets files be written under the table's master key. Call it before the tree is used.
func (t *Tree) EnableWriting(ctx context.Context) error {
	masterKeyID, err := t.Table().Keys().ForWriting()
	if err == nil {
		err = t.written.EnableWriting(ctx, masterKeyID)
	}
	t.writable = err == nil
	return err
}

// Writer returns the tree's writable side, or nil if it has none.
func (t *Tree) Writer() vfs.Writer {
	if !t.writable {
		return nil
	}
	return writer{t}
}

// isNamed reports whether the index has a path so far. The table's own key outranks any record.
func (v *view) isNamed(path string) bool {
	_, found, _ := v.table.Files().Index().Lookup(task.NoWait, path)
	return found
}

// mayBeWritten picks the files that are neither the table's nor known to be a mount's.
func (v *view) mayBeWritten(path string, node Node) bool {
	return node.Type == File && node.ID == "" && !v.table.Files().IsMetadata(path) && !v.isNamed(path)
}

// withDrafts adds to a listing what is being written.
func (v *view) withDrafts(dir string, nodes []Node) []Node {
	drafts := v.written.Drafts(dir)
	for i, node := range nodes {
		if _, found := drafts[node.Name]; found {
			nodes[i].Partial = true
			delete(drafts, node.Name)
		}
	}
	for name, draft := range drafts {
		nodes = append(nodes, Node{Name: name, ID: draft.ID, Partial: true})
	}
	return nodes
}
