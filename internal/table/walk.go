package table

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/metaindex"
)

// Records calls use for every file, in the order of their paths: those in the
// table's folder, and those that a retained snapshot needs. With
// Options.Snapshot, only that snapshot's. Memory does not grow with the folder's tree.
func (f *Files) Records(ctx context.Context, use func(Record) error) error {
	_, err := f.Survey(ctx, use)
	return err
}

// An Unlisted is a folder that a listing could not enter, so that only the files that snapshots name were seen in it.
type Unlisted struct {
	// Path is "" or ends in a slash.
	Path string
	Err  error
}

var errLinkedFolder = errors.New("it is a symlink, which no listing follows: put the folder itself in its place")

// Survey is Records, for a caller who must know whether it has seen every file.
func (f *Files) Survey(ctx context.Context, use func(Record) error) (unlisted []Unlisted, err error) {
	err = f.walkNoting(ctx, &unlisted, func(r Record) error {
		if r.Location != nil && !r.File.Needed && r.StoredSize == nil {
			return nil // it was deleted, as it should be
		}
		return use(r)
	})
	return unlisted, err
}

// walk is Records, but includes the files that are absent and that no snapshot needs.
func (f *Files) walk(ctx context.Context, use func(Record) error) error {
	return f.walkNoting(ctx, new([]Unlisted), use)
}

func (f *Files) walkNoting(ctx context.Context, unlisted *[]Unlisted, use func(Record) error) error {
	if err := f.index.Wait(ctx); err != nil {
		return err
	}
	batchSize := 256
	if f.folder.Capabilities().Slow {
		batchSize = 8
	}
	var recordPool task.Pool[Record]
	var batchPool task.Pool[candidate]
	describeAll := func(batch []candidate) ([]Record, error) {
		records := recordPool.Get()
		for _, c := range batch {
			records = append(records, f.describe(ctx, c))
		}
		return records, ctx.Err()
	}
	batches := task.Batches(f.candidates(ctx, unlisted), batchSize, &batchPool)
	err := task.Ordered(batches, f.workers(), describeAll, func(batch []candidate, records []Record, err error) error {
		for i := 0; i < len(records) && err == nil; i++ {
			err = use(records[i])
		}
		batchPool.Put(batch)
		recordPool.Put(records)
		return err
	})
	return cmp.Or(err, ctx.Err())
}

// candidates merges the index with the folder's listing. Both are sorted by path.
// In the folders that it adds to unlisted, each file must be asked for.
func (f *Files) candidates(ctx context.Context, unlisted *[]Unlisted) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		if f.options.Snapshot != "" {
			for file := range f.index.Files("") {
				if file.Needed && file.Kind != metaindex.Statistics && !yield(candidate{file: file}) {
					return
				}
			}
			return
		}
		next, stop := iter.Pull(f.index.Files(""))
		defer stop()
		file, more := next()
		indexedUpTo := func(path string, all bool) bool {
			for ; more && (all || file.Path < path); file, more = next() {
				hidden := IsExternal(file.Path) || slices.ContainsFunc(*unlisted, func(dir Unlisted) bool { return strings.HasPrefix(file.Path, dir.Path) })
				if !yield(candidate{file: file, absent: !hidden}) {
					return false
				}
			}
			return true
		}
		visit := func(path string, info store.Info) bool {
			if !indexedUpTo(path, false) {
				return false
			}
			c := candidate{file: metaindex.File{Path: path}, info: &info}
			if more && file.Path == path {
				c.file = file
				file, more = next()
			} else if f.IsMetadata(path) {
				c.file.Kind = metaindex.Metadata
			}
			return yield(c)
		}
		if f.listTree(ctx, "", visit, unlisted) {
			indexedUpTo("", true)
		}
	}
}

// listTree visits the files beneath prefix, which is "" or ends in a slash.
func (f *Files) listTree(ctx context.Context, prefix string, visit func(string, store.Info) bool, unlisted *[]Unlisted) bool {
	infos, err := f.Shown().List(ctx, strings.TrimSuffix(prefix, "/"))
	if ctx.Err() != nil {
		return false
	}
	if err != nil && fault.Of(err) != fault.Missing {
		f.options.Log.Warn("a folder cannot be listed, so only the files that snapshots name are seen in it", "error", err)
		*unlisted = append(*unlisted, Unlisted{prefix, err})
		return true
	}
	infos = slices.Clone(infos) // a store may share its listing
	for i := range infos {
		if infos[i].IsDir {
			infos[i].Name += "/" // so that the order is that of whole paths
		}
	}
	slices.SortFunc(infos, func(a, b store.Info) int { return strings.Compare(a.Name, b.Name) })
	for _, info := range infos {
		switch path := prefix + info.Name; {
		case IsHidden(path):
		case info.IsDir && info.IsLink: // it could lead in a circle
			*unlisted = append(*unlisted, Unlisted{path, errLinkedFolder})
		case info.IsDir && !f.listTree(ctx, path, visit, unlisted), !info.IsDir && !visit(path, info):
			return false
		}
	}
	return true
}

// Examine runs work on each of a table's Records in parallel, and hands the results to use in order.
func Examine[T any](ctx context.Context, t *Table, work func(Record) T, use func(Record, T) error) error {
	var walkErr error
	records := func(yield func(Record) bool) {
		walkErr = t.files.Records(ctx, func(r Record) error {
			if !yield(r) {
				return context.Canceled
			}
			return nil
		})
	}
	err := task.Ordered(records, t.workers(), func(r Record) (T, error) { return work(r), ctx.Err() }, func(r Record, result T, err error) error {
		if err != nil {
			return err
		}
		return use(r, result)
	})
	return cmp.Or(err, walkErr)
}
