package plaintable

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/write/rewrite"
	"icefs/metaindex"
)

// target places the files that change in the plain table's folder, and the others where the mount has them.
type target struct{ *Table }

func (t target) Location(file metaindex.File) string {
	if rewrite.Changes(file) {
		return store.Join(t.mountpoint, Dir+"/"+rewrite.Name(file))
	}
	return store.Join(t.mountpoint, file.Path)
}

// Removed gives deletes that an older snapshot still has the size of their copy, so that no two entries disagree.
func (t target) Removed(ctx context.Context, files []metaindex.File) (map[string]rewrite.Stored, error) {
	return t.describeAll(files, func(file metaindex.File) (rewrite.Stored, error) {
		if rewrite.NamesData(file) {
			made, err := t.rewritten(ctx, rewrite.ViewFile{File: file})
			if err == nil {
				return made.Stored, nil
			}
			if isOutage(err) { // otherwise it passes, since no reader of this manifest needs the file
				return rewrite.Stored{}, err
			}
		}
		stored, _ := rewrite.Unread(ctx, t.source, file) // a bad key leaves the recorded size
		return stored, ctx.Err()
	})
}

func (t target) Live(ctx context.Context, files []metaindex.File) (map[string]rewrite.Stored, error) {
	if len(files) > 0 && files[0].Kind == metaindex.Manifest { // then all are
		return t.manifests(ctx, files)
	}
	confirm := t.mustAskSizes(ctx, files)
	return t.describeAll(files, func(file metaindex.File) (rewrite.Stored, error) { return t.describe(ctx, file, confirm) })
}

func (t target) manifests(ctx context.Context, files []metaindex.File) (map[string]rewrite.Stored, error) {
	manifests := make([]rewrite.ViewFile, len(files))
	for i, file := range files {
		manifests[i].File = file
	}
	lengths, err := t.lengths(ctx, manifests)
	described := make(map[string]rewrite.Stored, len(files))
	for i, file := range files {
		described[file.Path] = rewrite.Stored{Size: lengths[i]}
	}
	return described, err
}

func (t target) describeAll(files []metaindex.File, describe func(metaindex.File) (rewrite.Stored, error)) (map[string]rewrite.Stored, error) {
	described := make(map[string]rewrite.Stored, len(files))
	return described, task.Ordered(slices.Values(files), t.source.Workers(), describe, func(file metaindex.File, stored rewrite.Stored, err error) error {
		described[file.Path] = stored
		return rewrite.Blame(file, err)
	})
}

// isOutage picks the failures that may pass. What is made is kept, so none of them may decide a size.
func isOutage(err error) bool {
	return fault.Transient(err) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist)
}

func isData(file metaindex.File) bool { return file.Kind == metaindex.Data }

// describe fails for deletes that cannot be read, so that no engine can do
// without them. A damaged data file fails only the queries that read it.
func (t target) describe(ctx context.Context, file metaindex.File, confirm bool) (rewrite.Stored, error) {
	if rewrite.Changes(file) {
		made, err := t.rewritten(ctx, rewrite.ViewFile{File: file})
		if err != nil {
			return rewrite.Stored{}, err
		}
		return made.Stored, nil
	}
	stored, _ := rewrite.Unread(ctx, t.source, file)
	if file.Kind == metaindex.EqualityDeletes || confirm || stored.Size == 0 {
		size, err := t.source.Files().PlainSize(ctx, file)
		switch {
		case err == nil:
			stored.Size = size
		case file.Kind == metaindex.EqualityDeletes || isOutage(err):
			return stored, err
		}
	}
	return stored, nil
}

func (t *Table) metadata(ctx context.Context) ([]byte, error) {
	t.prepareQuery()
	statistics := map[string]rewrite.Stored{}
	for _, entry := range t.source.Meta().Statistics {
		file, _, _ := t.source.Files().Index().Lookup(task.NoWait, t.source.Files().Path(entry.Path)) // roots are there from the start
		// No engine needs statistics, so those whose key is lost are left out.
		stored, err := rewrite.Unread(ctx, t.source, file)
		if err == nil && file.HasKey() { // writers differ in the size that they record for it
			stored, err = target{t}.describe(ctx, file, true)
		}
		if err == nil {
			statistics[file.Path] = stored
		} else if fault.Transient(err) {
			return nil, rewrite.Blame(file, err)
		}
	}
	return rewrite.Metadata(ctx, t.source, rewrite.Copy{Location: store.Join(t.mountpoint, Dir), Target: target{t}, Statistics: statistics})
}
