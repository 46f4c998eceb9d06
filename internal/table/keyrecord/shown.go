package keyrecord

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"icefs/internal/store"
)

const (
	ownDir = "_icefs"
	// FilesDir holds the files and folders that mounts make. Iceberg's orphan cleanup passes over a name that begins with "_".
	FilesDir = ownDir + "/files"
	// ScratchDir holds the files that are being written to a disk.
	ScratchDir = ownDir + "/staging"
)

// StoredName returns where a mount stores what it shows at a path.
func StoredName(shown string) string {
	if shown == "" {
		return FilesDir
	}
	return FilesDir + "/" + shown
}

// Shown returns the table's folder for reading, with each written file at the path where it was written.
//
// What lies at a path itself comes first, so no written file can hide one of the table's. The
// exception is an exposed file: one that the first release wrote, which stored files at their own
// paths. Such a file only ever moves into FilesDir, so looking there second cannot miss it.
func (s *Set) Shown() store.Store { return shown{s.folder, s} }

type shown struct {
	store.Store
	set *Set
}

func (f shown) Stat(ctx context.Context, name string) (store.Info, error) {
	at, err := f.set.locate(ctx, name)
	return at.info, err
}

func (f shown) Open(ctx context.Context, name string) (store.Object, error) {
	at := location{name: name}
	if f.set.hasRecords(ctx, name) {
		var err error
		at, err = f.set.locate(ctx, name)
		if err != nil {
			return nil, err
		}
	}
	object, _, err := f.set.openAt(ctx, name, at)
	return object, err
}

func (f shown) List(ctx context.Context, dir string) ([]store.Info, error) {
	own, ownErr := f.Store.List(ctx, dir)
	if ownErr != nil && !errors.Is(ownErr, fs.ErrNotExist) {
		return nil, ownErr
	}
	if ownErr == nil && !f.set.mayHaveFiles(ctx, dir, own) {
		return own, nil
	}
	written, err := f.Store.List(ctx, StoredName(dir))
	if err != nil && ignoreAbsent(err) == nil {
		return own, ownErr
	} else if err != nil {
		return nil, err
	}
	merged := slices.Clone(own)
	for _, info := range written {
		name := path.Join(dir, info.Name)
		i, taken := slices.BinarySearchFunc(own, info, compareNames)
		if !taken {
			f.set.noteOnlyWritten(name)
			merged = append(merged, info)
			continue
		}
		if own[i].IsDir {
			continue
		}
		hidden, err := f.set.isExposed(ctx, name)
		if err != nil {
			return nil, err
		}
		if hidden {
			merged[i] = info
		}
	}
	slices.SortFunc(merged, compareNames)
	return merged, nil
}

func compareNames(a, b store.Info) int { return strings.Compare(a.Name, b.Name) }

// mayHaveFiles saves the second listing of each folder, in a remote table that no mount has written to.
func (s *Set) mayHaveFiles(ctx context.Context, dir string, own []store.Info) bool {
	if !s.folder.Capabilities().Slow || s.used.Load() {
		return true
	}
	var used bool
	if dir == "" {
		_, used = slices.BinarySearchFunc(own, store.Info{Name: ownDir}, compareNames)
	} else {
		used = s.names.refresh(ctx, listingTTL) != nil || !s.names.isEmpty()
	}
	if used {
		s.used.Store(true)
	}
	return used
}

// A location is where the store has what is shown at a path.
type location struct {
	name string
	info store.Info
	// hidesExposed says that an older version still lies at the path itself.
	hidesExposed bool
}

func (s *Set) locate(ctx context.Context, name string) (location, error) {
	stored := StoredName(name)
	if seen, found := s.onlyWritten.Get(name); found && time.Since(seen) < listingTTL {
		if info, err := s.folder.Stat(ctx, stored); err == nil {
			return location{name: stored, info: info}, nil
		}
	}
	info, ownErr := s.folder.Stat(ctx, name)
	own := location{name: name, info: info}
	if ignoreAbsent(ownErr) != nil || ownErr == nil && (info.IsDir || !s.hasRecords(ctx, name)) {
		return own, ownErr
	}
	info, err := s.folder.Stat(ctx, stored)
	switch {
	case ignoreAbsent(err) != nil:
		return own, err
	case err != nil:
		return own, ownErr
	case ownErr != nil:
		s.noteOnlyWritten(name)
		return location{name: stored, info: info}, nil
	}
	hidden, err := s.isExposed(ctx, name)
	if !hidden {
		return own, err
	}
	return location{name: stored, info: info, hidesExposed: true}, nil
}

// noteOnlyWritten remembers that nothing lies at a path itself, where asking again would take requests.
func (s *Set) noteOnlyWritten(name string) {
	if s.folder.Capabilities().Slow {
		s.used.Store(true)
		s.onlyWritten.Add(name, time.Now())
	}
}

// hasRecords may lag behind other mounts, as Find does.
func (s *Set) hasRecords(ctx context.Context, name string) bool {
	return s.names.refresh(ctx, s.findTTL()) != nil || len(s.names.of(name)) > 0
}

// isExposed reports whether a mount wrote the file that lies at a path itself, or it has just gone.
func (s *Set) isExposed(ctx context.Context, name string) (bool, error) {
	object, err := s.folder.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	defer func() { _ = object.Close() }()
	tag, err := TagOf(object)
	if err == nil {
		_, err = s.folder.Stat(ctx, recordName(name, tag))
	}
	return err == nil, ignoreAbsent(err)
}

// openAt opens what was located for a path, and follows a file that has moved into FilesDir since. It returns the name that it opened.
func (s *Set) openAt(ctx context.Context, name string, at location) (store.Object, string, error) {
	object, err := s.folder.Open(ctx, at.name)
	if err == nil || ignoreAbsent(err) != nil || at.name != name {
		return object, at.name, err
	}
	object, movedErr := s.folder.Open(ctx, StoredName(name))
	if movedErr != nil && ignoreAbsent(movedErr) == nil {
		return nil, "", err
	}
	return object, StoredName(name), movedErr
}
