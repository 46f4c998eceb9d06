package plaintable

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"icefs/internal/fault"
	"icefs/internal/rewrite"
	"icefs/internal/store"
	"icefs/internal/task"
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

func (t target) Removed(file metaindex.File) rewrite.Stored {
	stored, _ := rewrite.Unread(context.Background(), t.source, file) // a bad key leaves the recorded size
	return stored
}

func (t target) Live(ctx context.Context, files []metaindex.File) (map[string]rewrite.Stored, error) {
	// A remote table can have too many files to ask for each. The files of one
	// manifest are written alike, so there one stands for the others.
	confirm := true
	if sample := slices.IndexFunc(files, isKeyedData); sample >= 0 && t.source.Folder.Remote() {
		inferred, err := t.describe(ctx, files[sample], false)
		confirmed, confirmErr := t.describe(ctx, files[sample], true)
		if err = cmp.Or(err, confirmErr); err != nil {
			return nil, err
		}
		confirm = inferred.Size != confirmed.Size
	}
	described := make(map[string]rewrite.Stored, len(files))
	describe := func(file metaindex.File) (rewrite.Stored, error) { return t.describe(ctx, file, confirm) }
	return described, task.Ordered(slices.Values(files), t.source.Workers(), describe, func(file metaindex.File, stored rewrite.Stored, err error) error {
		described[file.Path] = stored
		return rewrite.Blame(file, err)
	})
}

func isKeyedData(file metaindex.File) bool { return file.Kind == metaindex.Data && file.HasKey() }

// describe fails for deletes that cannot be read, so that no engine can do
// without them. A damaged data file fails only the queries that read it.
func (t target) describe(ctx context.Context, file metaindex.File, confirm bool) (rewrite.Stored, error) {
	if rewrite.Changes(file) {
		made, err := t.rewritten(ctx, file)
		if err != nil {
			return rewrite.Stored{}, err
		}
		return made.Stored, nil
	}
	stored, _ := rewrite.Unread(ctx, t.source, file)
	if file.Kind == metaindex.EqualityDeletes || file.HasKey() && (confirm || stored.Size == 0) {
		size, err := t.source.PlainSize(ctx, file)
		switch {
		case err == nil:
			stored.Size = size
		case file.Kind == metaindex.EqualityDeletes || fault.Transient(err) && !errors.Is(err, fs.ErrPermission):
			return stored, err
		}
	}
	return stored, nil
}

func (t *Table) metadata(ctx context.Context) ([]byte, error) {
	statistics := map[string]rewrite.Stored{}
	for _, entry := range t.source.Meta.Statistics {
		file, _, _ := t.source.Index.Lookup(task.NoWait, t.source.Path(entry.Path)) // roots are there from the start
		// No engine needs statistics, so those whose key is lost are left out.
		if stored, err := rewrite.Unread(ctx, t.source, file); err == nil {
			statistics[file.Path] = stored
		} else if fault.Transient(err) {
			return nil, rewrite.Blame(file, err)
		}
	}
	return rewrite.Metadata(ctx, t.source, rewrite.Copy{Location: store.Join(t.mountpoint, Dir), Target: target{t}, Statistics: statistics})
}
