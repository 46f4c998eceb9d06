package keyrecord

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/store"
)

// Paths returns, sorted, the paths of what FilesDir holds, and the other paths that have a record:
// those of exposed files and folders, and of some that are gone. With an error, there may be more.
func (s *Set) Paths(ctx context.Context, workers int) (kept, others []string, err error) {
	// The records come first, so that a file which moves meanwhile is in one of the two.
	records, recordsErr := s.folder.List(ctx, Dir)
	if errors.Is(recordsErr, fs.ErrNotExist) {
		recordsErr = nil
	}
	kept, keptErr := s.pathsBeneath(ctx, "")
	known := map[string]bool{}
	for _, name := range kept {
		known[pathHash(name)] = true
	}
	var unknown []string
	for _, record := range records {
		if hash, _, ok := splitName(record.Name); ok && !known[hash] {
			unknown = append(unknown, Dir+"/"+record.Name)
		}
	}
	failures := []error{recordsErr, keptErr}
	read := func(record string) (string, error) { return s.pathOf(ctx, record) }
	err = task.Ordered(slices.Values(unknown), workers, read, func(_, name string, err error) error {
		if err == nil {
			others = append(others, name)
		} else if !errors.Is(err, fs.ErrNotExist) { // or its file has just been replaced
			failures = append(failures, err)
		}
		return ctx.Err()
	})
	slices.Sort(kept)
	slices.Sort(others)
	return kept, slices.Compact(others), cmp.Or(err, cmp.Or(failures...))
}

func (s *Set) pathsBeneath(ctx context.Context, dir string) (paths []string, err error) {
	infos, err := s.folder.List(ctx, StoredName(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	failures := []error{err}
	for _, info := range infos {
		name := path.Join(dir, info.Name)
		paths = append(paths, name)
		if info.IsDir && !info.IsLink {
			beneath, err := s.pathsBeneath(ctx, name)
			paths, failures = append(paths, beneath...), append(failures, err)
		}
	}
	return paths, cmp.Or(failures...)
}

// peek reads a record without a key, and reports whether its name vouches for its path.
func peek(name string, data []byte) (fields stored, isVouched bool) {
	hash, _, _ := splitName(name)
	err := json.Unmarshal(data, &fields)
	return fields, err == nil && pathHash(fields.Path) == hash && fs.ValidPath(fields.Path)
}

// pathOf reads which path a record is of.
func (s *Set) pathOf(ctx context.Context, record string) (string, error) {
	data, _, err := store.ReadFile(ctx, s.folder, record, maxRecordSize)
	if err != nil {
		return "", err
	}
	fields, isVouched := peek(record, data)
	if !isVouched {
		return "", fmt.Errorf("the key record %s does not say which file it is of: restore it; if `icefs ls` shows that file, rename it to a name in UTF-8 through `icefs mount --rw`; or else remove the record", s.folder.URI(record))
	}
	return fields.Path, nil
}
