package rewrite

import (
	"cmp"
	"context"
	"io"

	"icefs/internal/base/fault"
	"icefs/internal/format/manifest"
	"icefs/metaindex"
)

// A splicer rewrites the entries of one manifest or list.
type splicer struct {
	rewriter
	files map[string]metaindex.File
	// live and removed describe the copies of the files, by path.
	live, removed map[string]Stored
	// noDeletesNameData is set once that is known.
	noDeletesNameData bool
}

// children returns what a list or manifest names, and the file itself as it could be read.
func (r rewriter) children(ctx context.Context, file metaindex.File) (_ metaindex.File, live, deleted []metaindex.File, err error) {
	if r.view != nil {
		live, deleted, err = r.readManifest(ctx, file)
		return file, live, deleted, err
	}
	file, live, deleted, err = r.table.Files().Index().Entries(ctx, file.Path)
	if err == nil && file.Err != nil {
		if err = r.table.Files().Index().Retry(ctx); err == nil {
			file, live, deleted, err = r.table.Files().Index().Entries(ctx, file.Path)
		}
	}
	if err = cmp.Or(err, file.Err); err != nil {
		return file, nil, nil, err
	}
	return file, live, deleted, cmp.Or(r.findKeys(ctx, live), r.findKeys(ctx, deleted))
}

// findKeys looks up the files that have no key. Another manifest may yet give one, and the result must not depend on timing.
func (r rewriter) findKeys(ctx context.Context, files []metaindex.File) error {
	for i, file := range files {
		if file.HasKey() {
			continue
		}
		indexed, err := r.table.Files().Lookup(ctx, file.Path)
		if err != nil {
			return err
		}
		if indexed.Location != "" || indexed.Kind == metaindex.Metadata { // the index lacks what only an expired snapshot has
			files[i] = indexed
		}
	}
	return nil
}

func (r rewriter) entries(ctx context.Context, dst io.Writer, file metaindex.File) error {
	file, live, deleted, err := r.children(ctx, file)
	if err != nil {
		return err
	}
	s := &splicer{rewriter: r, files: make(map[string]metaindex.File, len(live)+len(deleted))}
	for _, files := range [][]metaindex.File{deleted, live} {
		for _, child := range files {
			s.files[child.Path] = child
		}
	}
	// A target may make the children first, and would wait forever for one that leads back here.
	for _, child := range live {
		if child.Kind == metaindex.ManifestList || (child.Kind == metaindex.Manifest) != (file.Kind == metaindex.ManifestList) {
			return otherKind(child)
		}
	}
	if s.live, err = r.target.Live(ctx, live); err != nil {
		return err
	}
	if s.removed, err = r.target.Removed(ctx, deleted); err != nil {
		return err
	}
	return s.copy(ctx, dst, file)
}

func (s *splicer) copy(ctx context.Context, dst io.Writer, file metaindex.File) error {
	src, err := s.table.Files().OpenAvro(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }()
	switch upgrading := s.upgrade != nil; {
	case s.view != nil && s.view.rowIDs.Assigned:
		return manifest.CopyWithRowIDs(dst, src, s.view.rowIDs.First, func(entry *manifest.Edit) error { return s.moveFile(ctx, entry) })
	case file.Kind == metaindex.Manifest:
		options := manifest.CopyOptions{Keys: upgrading, ZeroSequence: upgrading && s.table.Meta().FormatVersion == 1}
		return manifest.Copy(dst, src, options, func(entry *manifest.Edit) error { return s.moveFile(ctx, entry) })
	case upgrading:
		return s.upgradeList(ctx, dst, src)
	}
	return manifest.CopyList(dst, src, s.moveManifest)
}

func otherKind(file metaindex.File) error {
	return fault.New(fault.Corrupt, "it names %s, which is also named as a different kind of file (%s)", file.Path, file.Kind)
}

// find returns what an entry names.
func (s *splicer) find(location []byte, deleted bool) (metaindex.File, Stored, error) {
	file, found := s.files[s.table.Files().Path(string(location))]
	stored, live := s.live[file.Path]
	if s.view != nil {
		file.Location = string(location)
	}
	switch {
	case !found || !deleted && !live:
		return file, stored, fault.New(fault.Unreadable, "it changed while it was being read: open the table again")
	case deleted:
		return file, s.removed[file.Path], nil
	}
	return file, stored, nil
}

func (s *splicer) moveManifest(old []byte) (location string, length int64, key []byte, err error) {
	file, stored, err := s.find(old, false)
	return s.target.Location(file), stored.Size, stored.KeyMetadata, err
}

func (s *splicer) moveFile(ctx context.Context, entry *manifest.Edit) error {
	deleted, byPosition := entry.Status == manifest.Deleted, entry.Content == manifest.PositionDeletes
	file, stored, err := s.find(entry.Location, deleted)
	if err != nil {
		return err
	}
	if !deleted && Changes(file) != byPosition { // deletes that the index took for data would keep their old locations
		return otherKind(file)
	}
	if !deleted && file.Kind == metaindex.Data {
		if err := s.checkSpelling(ctx, file, string(entry.Location)); err != nil {
			return err
		}
	}
	if s.view != nil && file.Kind == metaindex.DeletionVector {
		stored, err = s.separateVector(entry)
	} else {
		entry.SetFile(s.target.Location(file), stored.Size, stored.KeyMetadata)
	}
	if err != nil {
		return err
	}
	if len(entry.ReferencedDataFile) > 0 {
		relocated, err := s.dataLocation(ctx, string(entry.ReferencedDataFile))
		if err != nil {
			return err
		}
		entry.SetReferencedDataFile(relocated)
	}
	if stored.Moved || len(stored.SplitOffsets) > 0 {
		entry.SetSplitOffsets(stored.SplitOffsets)
	}
	if byPosition {
		return s.movePathBounds(ctx, entry, stored)
	}
	return nil
}

// movePathBounds replaces the bounds by which engines skip a delete file.
func (s *splicer) movePathBounds(ctx context.Context, entry *manifest.Edit, stored Stored) (err error) {
	// Equal bounds name the one data file that the deletes apply to, so their own spelling counts.
	lower, upper := entry.PathBounds()
	if only := string(lower); only != "" && only == string(upper) && stored.FirstPath == stored.LastPath &&
		s.target.Location(metaindex.File{Path: s.table.Files().Path(only), Location: only, Kind: metaindex.Data}) == stored.FirstPath {
		stored.FirstPath, err = s.dataLocation(ctx, only)
		stored.LastPath = stored.FirstPath
	}
	entry.SetPathBounds(stored.FirstPath, stored.LastPath)
	return err
}
