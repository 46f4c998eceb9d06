package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree"
	"icefs/internal/tree/warehouse"
	"icefs/internal/write/uncommitted"
)

// keepClean removes the staged tables that were never created, now and at an interval, until ctx ends.
func (m *many) keepClean(ctx context.Context) {
	clean := func(search bool) {
		if err := task.Guard(func() error { return m.clean(ctx, search, time.Now()) }); err != nil && ctx.Err() == nil {
			m.mount.Options().Log.Warn("cannot remove a table that was staged and never created", "error", err)
		}
	}
	clean(m.mount.Folder() == nil) // the mount's own first search finds those in a folder
	task.Every(ctx, uncommitted.CleanInterval, func() { clean(true) })
}

func (m *many) clean(ctx context.Context, search bool, now time.Time) error {
	entries, failure := m.mount.StagedEntries(ctx)
	if search {
		found, err := m.staged(ctx)
		entries, failure = append(entries, found...), errors.Join(failure, err)
	}
	done := map[string]bool{}
	for _, entry := range entries {
		if !done[entry.Location] {
			failure = errors.Join(failure, m.cleanOne(ctx, entry, now))
		}
		done[entry.Location] = true
	}
	return failure
}

func (m *many) cleanOne(ctx context.Context, entry warehouse.Entry, now time.Time) error {
	dialer := m.mount.Place(entry).Dialer
	defer func() { _ = dialer.Close() }()
	var staged table.Staging
	folder, err := dialer.Open(ctx, store.Absolute(entry.Location))
	if err == nil {
		staged, err = table.ReadStaged(ctx, folder)
	}
	cutoff := now.Add(-uncommitted.CleanAge)
	if err != nil && !table.IsAbsent(err) || err == nil && staged.Since.After(cutoff) {
		return err
	}
	hasMarker, created := err == nil, false
	err = m.mount.WithLatest(ctx, entry, func(_ *tree.Tree, latest tree.Load) error {
		created = !latest.Table.IsStaged()
		if created {
			return nil
		}
		return uncommitted.Clean(ctx, latest.Table, now)
	})
	if !created {
		m.mount.Forget(entry.Path)
	}
	switch {
	case !hasMarker:
		return nil
	case err != nil:
		return err
	case created:
		return folder.Remove(ctx, table.StagedMarker)
	}
	return removeStaged(ctx, dialer, folder, cutoff)
}

// removeStaged removes the folder of a staged table whose engines' files are gone, unless it holds anything unexpected.
func removeStaged(ctx context.Context, dialer *store.Dialer, folder store.Store, cutoff time.Time) error {
	files, folders, err := leftovers(ctx, folder, "", cutoff)
	if err != nil {
		return err
	}
	for _, name := range append(files, table.StagedMarker) { // it goes last, so that a second run finishes
		if err := folder.Remove(ctx, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range folders { // one that is in use again is not empty, and stays
		_ = store.Delete(ctx, folder, name, true)
	}
	above, name := store.Split(folder.URI(""))
	if parent, err := dialer.Open(ctx, above); err == nil {
		_ = store.Delete(ctx, parent, name, true)
	}
	return nil
}

// leftovers lists what a mount and a killed first commit leave beneath dir, with folders innermost first. It fails if there is more.
func leftovers(ctx context.Context, folder store.Store, dir string, cutoff time.Time) (files, folders []string, _ error) {
	infos, err := folder.List(ctx, dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	for _, info := range infos {
		name := path.Join(dir, info.Name)
		switch {
		case info.IsDir && !info.IsLink:
			inner, innerFolders, err := leftovers(ctx, folder, name, cutoff)
			if err != nil {
				return nil, nil, err
			}
			files, folders = append(files, inner...), append(append(folders, innerFolders...), name)
		case name == "_icefs/lock":
			files = append(files, name)
		case info.ModTime.After(cutoff) || !isLeftover(name):
			return nil, nil, fmt.Errorf("%s is new, or not a staged table's: look at it, and then delete %s", folder.URI(name), folder.URI(""))
		case name != table.StagedMarker:
			files = append(files, name)
		}
	}
	return files, folders, nil
}

func isLeftover(name string) bool {
	base := path.Base(name)
	isManifest := path.Dir(name) == "metadata" && path.Ext(name) == ".avro"
	return isManifest || path.Ext(name) == ".puffin" || name == table.StagedMarker || strings.HasPrefix(base, store.TempPrefix)
}
