package inventory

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
	"icefs/internal/table"
	"icefs/metaindex"
)

// Each calls use for every file, in the order of their paths: those in the
// table's folder, and those that a retained snapshot needs. With
// Options.Snapshot, only that snapshot's. Memory does not grow with the folder's tree.
func Each(ctx context.Context, t *table.Table, use func(Record) error) error {
	return EachBut(ctx, t, nil, use)
}

// EachBut is Each, but asks the store nothing about the files that skip picks. skip may be nil, and is called concurrently.
func EachBut(ctx context.Context, t *table.Table, skip func(path string) bool, use func(Record) error) error {
	return (&walk{table: t, skip: skip}).run(ctx, unlessDeleted(use))
}

// An Unlisted is a folder that a listing could not enter, so that only the files that snapshots name were seen in it.
type Unlisted struct {
	// Path is "" or ends in a slash.
	Path string
	Err  error
}

var errLinkedFolder = errors.New("it is a symlink, which no listing follows: put the folder itself in its place")

// EachListed is Each, for a caller who must know whether it has seen every file.
// onFolder, unless it is nil, hears of each folder, even an empty one, by a path that ends in a slash.
func EachListed(ctx context.Context, t *table.Table, onFolder func(path string), use func(Record) error) ([]Unlisted, error) {
	w := &walk{table: t, onFolder: onFolder}
	err := w.run(ctx, unlessDeleted(use))
	return w.unlisted, err
}

func unlessDeleted(use func(Record) error) func(Record) error {
	return func(r Record) error {
		if r.Location != nil && !r.File.Needed && r.StoredSize == nil {
			return nil // it was deleted, as it should be
		}
		return use(r)
	}
}

// EachEver is Each, but includes the files that are absent and that no snapshot needs.
func EachEver(ctx context.Context, t *table.Table, use func(Record) error) error {
	return (&walk{table: t}).run(ctx, use)
}

type walk struct {
	table    *table.Table
	onFolder func(path string)
	skip     func(path string) bool
	// In the unlisted folders, each file must be asked for.
	unlisted []Unlisted
	witness  store.Witness
}

func (w *walk) run(ctx context.Context, use func(Record) error) error {
	if err := w.table.Files().Index().Wait(ctx); err != nil {
		return err
	}
	batchSize := 256
	if w.table.Files().Folder().Capabilities().Slow {
		batchSize = 8
	}
	var recordPool task.Pool[Record]
	var batchPool task.Pool[candidate]
	describeAll := func(batch []candidate) ([]Record, error) {
		records := recordPool.Get()
		for _, c := range batch {
			if w.skip == nil || !w.skip(c.file.Path) {
				records = append(records, describe(ctx, w.table, c))
			}
		}
		return records, ctx.Err()
	}
	batches := task.Batches(w.candidates(ctx), batchSize, &batchPool)
	err := task.Ordered(batches, w.table.Workers(), describeAll, func(batch []candidate, records []Record, err error) error {
		for i := 0; i < len(records) && err == nil; i++ {
			err = use(records[i])
		}
		batchPool.Put(batch)
		recordPool.Put(records)
		return err
	})
	return cmp.Or(err, ctx.Err())
}

func (w *walk) lacksFolderOf(ctx context.Context, file metaindex.File) bool {
	dir, _ := store.Split(file.Path)
	return file.Needed && !table.IsExternal(file.Path) && w.witness.IsGone(ctx, w.table.Files().Folder(), dir)
}

// candidates merges the index with the folder's listing. Both are sorted by path.
func (w *walk) candidates(ctx context.Context) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		if options := w.table.Options(); options.IsLimited() {
			for file := range w.table.Files().Index().Files("") {
				wanted := options.Snapshot == "" || file.Needed && file.Kind != metaindex.Statistics
				if wanted && !yield(candidate{file: file, folderIsGone: w.lacksFolderOf(ctx, file)}) {
					return
				}
			}
			return
		}
		next, stop := iter.Pull(w.table.Files().Index().Files(""))
		defer stop()
		file, more := next()
		indexedUpTo := func(path string, all bool) bool {
			for ; more && (all || file.Path < path); file, more = next() {
				hidden := table.IsExternal(file.Path) || slices.ContainsFunc(w.unlisted, func(dir Unlisted) bool { return strings.HasPrefix(file.Path, dir.Path) })
				if !yield(candidate{file: file, absent: !hidden, folderIsGone: !hidden && w.lacksFolderOf(ctx, file)}) {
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
			} else if w.table.Files().IsMetadata(path) {
				c.file.Kind = metaindex.Metadata
			} else if w.table.Files().IsUncommitted(ctx, path) {
				return true
			}
			return yield(c)
		}
		if w.listTree(ctx, "", visit) {
			indexedUpTo("", true)
		}
	}
}

// listTree visits the files beneath prefix, which is "" or ends in a slash.
func (w *walk) listTree(ctx context.Context, prefix string, visit func(string, store.Info) bool) bool {
	if w.onFolder != nil && prefix != "" {
		w.onFolder(prefix)
	}
	infos, err := w.table.Files().Shown().List(ctx, strings.TrimSuffix(prefix, "/"))
	if ctx.Err() != nil {
		return false
	}
	if err != nil && fault.Of(err) != fault.Missing {
		w.table.Options().Log.Warn("a folder cannot be listed, so only the files that snapshots name are seen in it", "error", err)
		w.unlisted = append(w.unlisted, Unlisted{prefix, err})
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
		case table.IsHidden(path):
		case info.IsDir && info.IsLink: // it could lead in a circle
			w.unlisted = append(w.unlisted, Unlisted{path, errLinkedFolder})
		case info.IsDir && !w.listTree(ctx, path, visit), !info.IsDir && !visit(path, info):
			return false
		}
	}
	return true
}

// Examine runs work on the records of Each in parallel, and hands the results to use in order.
func Examine[T any](ctx context.Context, t *table.Table, work func(Record) T, use func(Record, T) error) error {
	var walkErr error
	records := func(yield func(Record) bool) {
		walkErr = Each(ctx, t, func(r Record) error {
			if !yield(r) {
				return context.Canceled
			}
			return nil
		})
	}
	err := task.Ordered(records, t.Workers(), func(r Record) (T, error) { return work(r), ctx.Err() }, func(r Record, result T, err error) error {
		if err != nil {
			return err
		}
		return use(r, result)
	})
	return cmp.Or(err, walkErr)
}
