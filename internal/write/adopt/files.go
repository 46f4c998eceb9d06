package adopt

import (
	"context"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// A liveFile is a file, or one deletion vector, as one of the table's manifests has it.
type liveFile struct {
	*entries.File
	// deletes is nil for a data file.
	deletes *entries.Delete
	place   manifest.Place
	content manifest.Content
	specID  int
}

// measured returns what a summary counts of the file.
func (f *liveFile) measured() *manifest.Entry {
	return &manifest.Entry{Content: f.content, Records: f.Records, Size: f.Size, ContentSize: f.place.ContentSize}
}

func (f *liveFile) id() Origin { return Origin{Path: f.Path, Offset: max(f.place.ContentOffset, 0)} }

// A fileSet has the live files of some manifests.
type fileSet struct {
	inOrder []*liveFile
	byID    map[Origin]*liveFile
}

func (s fileSet) without(other fileSet) []*liveFile {
	return slices.DeleteFunc(slices.Clone(s.inOrder), func(f *liveFile) bool { return other.byID[f.id()] != nil })
}

func (at *attempt) readFiles(ctx context.Context, manifests []entries.Manifest) (fileSet, error) {
	read := func(m entries.Manifest) (files []*liveFile, _ error) {
		err := at.reader.Each(ctx, m, func(e *manifest.Entry, p model.Partition) (err error) {
			if e.Status == manifest.Deleted {
				return nil
			}
			f := &liveFile{File: at.reader.FileOf(e, p, m), place: e.Place(), content: e.Content, specID: m.SpecID}
			files = append(files, f)
			if m.Deletes {
				f.deletes, err = at.reader.DeleteOf(e, f.File)
			}
			if err != nil {
				return err
			}
			return at.reader.Memory.Charge(2*f.Cost() + 8*int64(len(f.place.SplitOffsets)))
		})
		return files, err
	}
	set := fileSet{byID: map[Origin]*liveFile{}}
	err := task.Ordered(slices.Values(manifests), at.table.Workers(), read, func(_ entries.Manifest, files []*liveFile, err error) error {
		set.inOrder = append(set.inOrder, files...)
		for _, f := range files {
			set.byID[f.id()] = f
		}
		return err
	})
	return set, err
}

// findCarried looks for some data files in the carried manifests, and notes them in s.inCarried. It reads no more than it must.
func (s *step) findCarried(ctx context.Context, paths []string) error {
	wanted, likely := map[string]bool{}, map[string]bool{}
	for _, path := range paths {
		if _, known := s.inCarried[path]; !known {
			s.inCarried[path] = nil
			wanted[path] = true
			indexed, _, _ := s.shown.Files().Index().Lookup(task.NoWait, path)
			likely[indexed.Parent] = true
		}
	}
	isWanted := func(e *manifest.Entry, _ model.Partition) bool { return wanted[s.files.Path(string(e.Location))] }
	missing := len(wanted)
	for _, isLikely := range []bool{true, false} {
		if missing == 0 {
			break
		}
		manifests := slices.DeleteFunc(slices.Clone(s.carried), func(m entries.Manifest) bool { return likely[m.Stored.Path] != isLikely })
		for f, err := range s.reader.DataFiles(ctx, manifests, isWanted) {
			if err != nil {
				return err
			}
			if s.inCarried[f.Path] == nil {
				s.inCarried[f.Path] = f
				missing--
			}
			if missing == 0 {
				break
			}
		}
	}
	return nil
}

// dataFile returns a data file of one of the sets, or else of the carried manifests if findCarried has looked there.
func (s *step) dataFile(path string, sets ...fileSet) *entries.File {
	for _, set := range sets {
		if f := set.byID[Origin{Path: path}]; f != nil && f.Kind == metaindex.Data {
			return f.File
		}
	}
	return s.inCarried[path]
}
