package tree

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/base/vfs"
	"icefs/internal/store"
	"icefs/internal/table"
)

// keptMetadata is how many of .icefs/table's earlier metadata files stay
// readable. An engine that has loaded one goes back to it during a query.
const keptMetadata = 4

// Refresh shows the table's latest commit, and reports whether that is a new
// one. The view changes at once and whole, or on failure not at all. Open files
// keep reading.
func (t *Tree) Refresh(ctx context.Context) (changed bool, err error) {
	t.changing.Lock()
	defer t.changing.Unlock()
	return t.showLatest(ctx)
}

// Committed says that an engine has committed through this mount, or may have. The whole tree shows that
// from its next use on, so that engines pay nothing for it. With expired, the commit has removed snapshots.
func (t *Tree) Committed(expired bool) {
	t.commits.Add(1)
	if expired {
		t.lake.Load().sweepLater()
	}
}

// IsBehind reports whether Table lacks such a commit.
func (t *Tree) IsBehind() bool { return t.commitsShown.Load() < t.commits.Load() }

// viewFor returns the view that serves a path. One that lacks the mount's own commit would give old rows.
func (t *Tree) viewFor(ctx context.Context, path string) (*view, error) {
	if _, inLake := store.Within(LakeDir, path); !t.IsBehind() || inLake || path == "" || path == SpecialDir {
		return t.view.Load(), nil
	}
	t.changing.Lock()
	defer t.changing.Unlock()
	if !t.IsBehind() {
		return t.view.Load(), nil
	}
	_, err := t.showLatest(ctx)
	if err == nil || IsStored(path) || path == SpecialDir+"/status.json" || path == SpecialDir+"/metrics" {
		return t.view.Load(), nil
	}
	return nil, fault.Mark(fault.Unreadable, fmt.Errorf("cannot show what an engine has committed: %w", err))
}

// showLatest needs t.changing.
func (t *Tree) showLatest(ctx context.Context) (changed bool, err error) {
	commits := t.commits.Load()
	err = task.Guard(func() (err error) {
		changed, err = t.refresh(ctx)
		return err
	})
	if err == nil {
		t.commitsShown.Store(commits)
	}
	if current := t.Table(); changed {
		current.Log().Info("now showing", "metadata", current.Source().URI())
		current.WarnOfPlaintextSnapshots()
	}
	return changed, err
}

func (t *Tree) refresh(ctx context.Context) (changed bool, err error) {
	old := t.view.Load()
	newer, err := old.newer(ctx)
	if newer == nil {
		return false, err
	}
	if err := newer.TakeOver(ctx, old.table); err != nil {
		newer.Close()
		return false, err
	}
	v := t.newView(newer, old.location)
	v.former = old.formerAndOwn(ctx, v.plain.MetadataName())
	t.view.Store(v)
	t.written.Follow(newer)
	return true, nil
}

// newer returns the table at its latest commit, or nil if that is the view's.
func (v *view) newer(ctx context.Context) (*table.Table, error) {
	if v.lifetime.Err() != nil {
		return nil, fs.ErrClosed
	}
	if err := cmp.Or(store.CheckInPlace(v.table.Source().Store), store.CheckInPlace(v.table.Files().Folder())); err != nil {
		return nil, err
	}
	v.table.Options().Dialer.ForgetListings()
	// This finds what has been restored.
	if err := v.table.Files().Index().Retry(ctx); err != nil {
		return nil, err
	}
	return v.table.Newer(ctx)
}

// formerAndOwn returns the metadata files of .icefs/table that the next view keeps.
func (v *view) formerAndOwn(ctx context.Context, nextName string) []memoryFile {
	files := slices.Clone(v.former)
	if name := v.plain.MetadataName(); v.plainOpened.Load() {
		if handle, err := (plainDir{v}).open(ctx, name); err == nil {
			defer handle.Close()
			if data := new(bytes.Buffer); vfs.Copy(ctx, data, handle) == nil {
				files = append(files, memoryFile{name, handle.Node(), data.Bytes()})
			}
		}
	}
	files = slices.DeleteFunc(files, func(f memoryFile) bool { return f.path == nextName })
	return files[max(len(files)-keptMetadata, 0):]
}

func (v *view) findFormer(path string) (memoryFile, bool) {
	if i := slices.IndexFunc(v.former, func(f memoryFile) bool { return f.path == path }); i >= 0 {
		return v.former[i], true
	}
	return memoryFile{}, false
}

// A memoryFile is its own Handle.
type memoryFile struct {
	path string
	node Node
	data []byte
}

func (f memoryFile) Node() Node { return f.node }
func (f memoryFile) Close()     {}

func (f memoryFile) ReadAt(_ context.Context, p []byte, off int64) (int, error) {
	return bytes.NewReader(f.data).ReadAt(p, off)
}
