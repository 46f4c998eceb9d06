package uncommitted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/keyrecord"
	"icefs/internal/write/sweep"
)

// Leftovers are files that engines wrote, picked to be deleted.
type Leftovers struct {
	// Hash fills in each deleted file's SHA256.
	Hash bool

	table *table.Table
	// Before this time a twin is too old for any commit.
	before time.Time
	// stored has the engines' own files, and folders after what they hold.
	stored  []keyrecord.Stored
	records []keyrecord.Listed
}

// None picks nothing.
func None(t *table.Table) *Leftovers { return &Leftovers{table: t} }

// FindStale picks what is older than CleanAge. It writes nothing.
func FindStale(ctx context.Context, t *table.Table, now time.Time) (*Leftovers, error) {
	l := &Leftovers{table: t, before: now.Add(-CleanAge)}
	err := l.list(ctx, l.before)
	l.stored = slices.DeleteFunc(l.stored, func(file keyrecord.Stored) bool { return file.ModTime.IsZero() || !file.ModTime.Before(l.before) })
	return l, err
}

// Pick picks some results of Files.Uncommitted, whatever their age: a folder with all that it holds, and a file
// with its twin or its original, and Hadoop's checksum. A commit that names one is refused afterwards.
func Pick(ctx context.Context, t *table.Table, paths map[string]bool) (*Leftovers, error) {
	l := &Leftovers{table: t, before: time.Now().Add(-CleanAge)}
	err := l.list(ctx, time.Time{})
	picked := map[string]bool{}
	for _, r := range l.records {
		if r.Path != "" && (paths[engines(t).StoredName(r.Path)] || r.TwinLocation != "" && paths[t.Files().Path(r.TwinLocation)]) {
			picked[r.Path], picked[store.ChecksumOf(r.Path)] = true, true
		}
	}
	isPicked := func(enginePath string) bool {
		for dir := enginePath; dir != "."; dir = path.Dir(dir) {
			if paths[engines(t).StoredName(dir)+"/"] {
				return true
			}
		}
		return picked[enginePath]
	}
	l.records = slices.DeleteFunc(l.records, func(r keyrecord.Listed) bool { return r.Path == "" || !isPicked(r.Path) })
	l.stored = slices.DeleteFunc(l.stored, func(file keyrecord.Stored) bool { return !isPicked(file.Path) })
	return l, err
}

func (l *Leftovers) list(ctx context.Context, before time.Time) (err error) {
	l.records, err = engines(l.table).List(ctx, before, l.table.Workers())
	if err != nil {
		return err
	}
	l.stored, err = engines(l.table).Files(ctx)
	return err
}

// IsEmpty reports whether nothing was picked.
func (l *Leftovers) IsEmpty() bool { return len(l.stored)+len(l.records) == 0 }

// Paths returns, sorted, what the engines called the files.
func (l *Leftovers) Paths() (paths []string) {
	for _, file := range l.stored {
		if !file.IsDir {
			paths = append(paths, file.Path)
		}
	}
	for _, record := range l.records {
		if record.Path != "" {
			paths = append(paths, record.Path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Delete deletes the files, with their twins and records, and returns the files and twins that it has deleted.
// It keeps a twin that the latest commit names, one that a commit under way may name, and all of them under any doubt.
func (l *Leftovers) Delete(ctx context.Context) (deleted []sweep.File, err error) {
	s := engines(l.table).Store
	for _, file := range l.stored {
		if file.IsDir {
			removeIfEmpty(ctx, s, file.Name)
			continue
		}
		hash, err := l.hash(ctx, s, file.Name)
		if err == nil {
			err = s.Remove(ctx, file.Name)
		}
		if err == nil {
			deleted = append(deleted, sweep.File{Path: file.Name, Size: file.Size, SHA256: hash, IsOrphan: true})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return deleted, err
		}
	}
	withTwins, incomplete := l.deleteTwinless(ctx)
	twins, err := l.deleteTwins(ctx, withTwins)
	return append(deleted, twins...), cmp.Or(err, incomplete)
}

func (l *Leftovers) hash(ctx context.Context, s store.Store, name string) (string, error) {
	if !l.Hash {
		return "", nil
	}
	return sweep.Hash(ctx, s, name)
}

// removeIfEmpty passes over a failure, which leaves only an empty folder.
func removeIfEmpty(ctx context.Context, s store.Store, dir string) {
	if infos, err := s.List(ctx, dir); err == nil && len(infos) == 0 {
		_ = store.Delete(ctx, s, dir, true)
	}
}

// deleteTwinless removes the records and claims that lead to no twin, and returns the other records. It carries on past failures.
func (l *Leftovers) deleteTwinless(ctx context.Context) (withTwins []*keyrecord.Record, failure error) {
	e := engines(l.table)
	work := func(listed keyrecord.Listed) (*keyrecord.Record, error) {
		if listed.IsClaim {
			if _, err := e.Store.Stat(ctx, listed.RecordName()); !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
		if listed.Path == "" {
			return nil, e.Store.Remove(ctx, listed.Name)
		}
		record, err := e.Read(ctx, listed.Path, listed.Tag)
		if err != nil || record.Twin != nil {
			return record, err
		}
		return nil, Release(ctx, l.table, record)
	}
	err := task.Ordered(slices.Values(l.records), l.table.Workers(), work, func(listed keyrecord.Listed, record *keyrecord.Record, err error) error {
		if store.IgnoreGone(err) != nil {
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", cmp.Or(listed.Path, listed.Name), err))
		} else if record != nil {
			withTwins = append(withTwins, record)
		}
		return ctx.Err()
	})
	return withTwins, cmp.Or(err, failure)
}

func (l *Leftovers) deleteTwins(ctx context.Context, records []*keyrecord.Record) (deleted []sweep.File, err error) {
	var names []string
	for _, record := range records {
		names = append(names, path.Base(record.Twin.Location))
	}
	var named map[string]bool
	if len(records) > 0 && !l.table.Source().IsDraft() {
		named, err = sweep.Named(ctx, l.table, names)
		if err != nil {
			return nil, err
		}
	}
	work := func(record *keyrecord.Record) (*sweep.File, error) {
		if named[path.Base(record.Twin.Location)] { // its daemon was killed after the commit
			return nil, Release(ctx, l.table, record)
		}
		return l.deleteUnnamed(ctx, record)
	}
	err = task.Ordered(slices.Values(records), l.table.Workers(), work, func(_ *keyrecord.Record, twin *sweep.File, err error) error {
		if twin != nil {
			deleted = append(deleted, *twin)
		}
		return err
	})
	return deleted, err
}

// deleteUnnamed returns the twin, if it has deleted it.
func (l *Leftovers) deleteUnnamed(ctx context.Context, record *keyrecord.Record) (*sweep.File, error) {
	t := l.table
	if !isOwn(t, record.Twin) {
		return nil, Release(ctx, t, record)
	}
	s, name, err := locate(ctx, t, record.Twin.Location)
	if err != nil {
		return nil, err
	}
	if _, err := s.Stat(ctx, name); errors.Is(err, fs.ErrNotExist) {
		return nil, Release(ctx, t, record)
	}
	hash, err := l.hash(ctx, s, name)
	if err != nil {
		return nil, store.IgnoreGone(err)
	}
	isDeleted := true
	// Neither a draft nor another table in the same folder can tell whether the twin has been committed.
	if t.Source().IsDraft() || !isFor(t, record.Twin) || !record.Twin.Made().Before(l.before) {
		isDeleted, err = deleteIfFree(ctx, t, record)
	} else {
		err = deleteTwin(ctx, t, record)
	}
	if err != nil || !isDeleted {
		return nil, err
	}
	return &sweep.File{Path: t.Files().Path(record.Twin.Location), Size: record.Twin.Key.FileLength, SHA256: hash, IsOrphan: true}, nil
}

// Clean deletes what FindStale picks.
func Clean(ctx context.Context, t *table.Table, now time.Time) error {
	stale, err := FindStale(ctx, t, now)
	if err == nil {
		_, err = stale.Delete(ctx)
	}
	return err
}
