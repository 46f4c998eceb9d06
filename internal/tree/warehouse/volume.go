package warehouse

import (
	"cmp"
	"context"
	"io"
	"io/fs"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/tree"
)

var _ vfs.Volume = (*Warehouse)(nil)

// Attach makes each .icefs/table point into the mount.
func (w *Warehouse) Attach(mountpoint string) (vfs.Traits, error) {
	folder := w.options.Folder
	traits := vfs.Traits{Source: w.options.Name, Slow: folder == nil || folder.Capabilities().Slow, Meter: w.options.Shared.Metrics}
	if w.options.Writable {
		traits.Writer = writer{w}
	}
	w.mounted.Store(true)
	if mountpoint == "" {
		return traits, nil
	}
	if folder != nil {
		if _, inside := store.Within(folder.URI(""), mountpoint); inside {
			return traits, fault.Usagef("the mountpoint %s overlaps the warehouse %s: mount somewhere else", mountpoint, w.options.Name)
		}
	}
	w.location.Store(new(cmp.Or(w.options.Shared.Location, mountpoint)))
	for w.closeOldest() { // open tables record the location from before
	}
	return traits, w.options.Dialer.Avoid(mountpoint)
}

// Detach lets Close publish the files that only waited for the kernel to release them.
func (w *Warehouse) Detach() { w.detached.Store(true) }

// Usage counts the tables that are open.
func (w *Warehouse) Usage() (usage vfs.Usage) {
	w.mu.Lock()
	var trees []*tree.Tree
	for s := range w.opened {
		trees = append(trees, s.tree)
	}
	w.mu.Unlock()
	for _, t := range trees {
		one := t.Usage()
		usage = vfs.Usage{Files: usage.Files + one.Files, Bytes: usage.Bytes + one.Bytes, FreeBytes: max(usage.FreeBytes, one.FreeBytes)}
	}
	if w.options.Writable && w.options.Folder != nil {
		usage.FreeBytes = store.FreeSpace(w.options.Folder)
	}
	return usage
}

// XattrNames lists the attributes that a table's stored files have.
func (w *Warehouse) XattrNames(path string) []string {
	if s, rest, _ := w.find(task.NoWait, path); s != nil {
		return tree.XattrNames(rest)
	}
	return nil
}

// Xattr asks the file's table.
func (w *Warehouse) Xattr(ctx context.Context, path, name string) (string, error) {
	s, rest, err := w.find(ctx, path)
	if s == nil {
		return "", cmp.Or(err, fs.ErrNotExist)
	}
	return within(ctx, w, s, func(t *tree.Tree) (string, error) { return t.Xattr(ctx, rest, name) })
}

// status is the warehouse's own .icefs/status.json.
type status struct {
	Warehouse  string `json:"warehouse"`
	Catalog    string `json:"catalog,omitempty"`
	Tables     int    `json:"tables"`
	OpenTables int    `json:"open_tables"`
	// Searching is set until every table has been found.
	Searching bool `json:"searching"`
	// Failed has the reason for each table that could not be opened or refreshed when that was last tried.
	Failed map[string]string `json:"failed"`
	// Doubts has those of each open table that has any.
	Doubts map[string][]tree.Doubt `json:"table_doubts"`
	tree.Health
}

func (w *Warehouse) writeStatus(ctx context.Context, dst io.Writer) error {
	o := w.options
	report := status{Warehouse: o.Name, Catalog: o.Catalog, Searching: true, Failed: map[string]string{}, Health: o.Shared.Health(o.Writable, o.Dialer, o.Log)}
	select {
	case <-w.searched:
		report.Searching = false
	default:
	}
	w.mu.Lock()
	report.OpenTables = len(w.opened)
	for path, s := range w.slots {
		if s.entry.Staged {
			continue
		}
		report.Tables++
		if err := cmp.Or(s.entry.Err, s.failure, s.refreshFailure); err != nil {
			report.Failed[path] = err.Error()
		}
	}
	w.mu.Unlock()
	report.Doubts = w.doubts(ctx)
	return text.NewJSONEncoder(dst).Encode(report)
}

func (w *Warehouse) doubts(ctx context.Context) map[string][]tree.Doubt {
	ctx, cancel := context.WithTimeout(ctx, tree.DoubtsTimeout)
	defer cancel()
	trees := map[*slot]*tree.Tree{}
	w.mu.Lock()
	for s := range w.opened {
		if !s.dropped {
			w.use(s)
			trees[s] = s.tree
		}
	}
	w.mu.Unlock()
	byPath := map[string][]tree.Doubt{}
	for s, t := range trees {
		if doubts := t.Doubts(ctx); len(doubts) > 0 {
			byPath[s.path] = doubts
		}
		w.release(s)
	}
	return byPath
}
