package sweep

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/metaindex"
)

// needs knows every file that one version of a table needs.
type needs struct {
	// after has a complete index, which only its own keys have opened.
	after *table.Table
	// statistics has those of removed snapshots too, as long as the metadata file names them.
	statistics map[string]bool
}

// needsOf takes over a table, and fails unless all that it needs can be known.
func needsOf(ctx context.Context, after *table.Table) (*needs, error) {
	n := &needs{after: after, statistics: map[string]bool{}}
	if err := cmp.Or(Allowed(after.Meta()), after.Files().CheckFolder()); err != nil {
		n.close()
		return nil, err
	}
	if err := n.read(ctx); err != nil {
		n.close()
		return nil, fmt.Errorf("no file is deleted while it is not known which files the retained snapshots need: %w", err)
	}
	return n, nil
}

func (n *needs) close() { n.after.Close() }

func (n *needs) read(ctx context.Context) error {
	t := n.after
	if t.Options().IsLimited() {
		return fault.Usagef("the table was opened with only some of them")
	}
	if found := t.Meta().Inconsistencies(); len(found) > 0 {
		return fault.New(fault.Corrupt, "%s", found[0])
	}
	if err := t.Files().Index().Wait(ctx); err != nil {
		return err
	}
	for file := range t.Files().Index().Failures() {
		return fmt.Errorf("%s is %s: %w", file.Path, fault.Of(file.Err), file.Err)
	}
	for _, doubt := range fault.DoubtsIn(t.Doubts(ctx, t.History().Snapshots()...)) {
		if doubt.Kind != fault.NewerMetadata { // the commit judges that, and waits for Java's temporary files
			return doubt
		}
	}
	for _, file := range t.Meta().Statistics {
		n.statistics[t.Files().Path(file.Path)] = true
		// An older metadata file may have the only copy of its key.
		if _, err := t.Keys().Spec(ctx, metaindex.File{Kind: metaindex.Statistics, KeyRef: file.Key}); err != nil {
			return fmt.Errorf("%s: %w", t.Files().Path(file.Path), err)
		}
	}
	return ctx.Err()
}

// lookup returns what the retained snapshots say of a path.
func (n *needs) lookup(path string) (file metaindex.File, isNamed bool) {
	file, isNamed, _ = n.after.Files().Index().Lookup(task.NoWait, path) // the index is complete
	file.Needed = file.Needed || n.statistics[path]
	return file, isNamed
}

func (n *needs) has(path string) bool {
	file, _ := n.lookup(path)
	return file.Needed
}

// spare takes out of a report the files that are needed, also under another path: through a
// symlink or an alias of the store, or because they were moved. All of those keep a file's last name.
func (n *needs) spare(ctx context.Context, r *Report) error {
	r.Files = slices.DeleteFunc(r.Files, func(file File) bool { return n.has(file.Path) })
	if len(r.Files) == 0 {
		return nil
	}
	byBase := map[string][]*File{}
	for i, file := range r.Files {
		base := path.Base(file.Path)
		byBase[base] = append(byBase[base], &r.Files[i])
	}
	namesakes := func(yield func(metaindex.File) bool) {
		for file := range n.after.Files().Index().Files("") {
			if (file.Needed || n.statistics[file.Path]) && byBase[path.Base(file.Path)] != nil && !yield(file) {
				return
			}
		}
	}
	mayBeNeeded := map[string]bool{}
	stat := func(file metaindex.File) (store.Info, error) { return inventory.Stat(ctx, n.after, file) }
	err := task.Ordered(namesakes, n.after.Workers(), stat, func(needed metaindex.File, info store.Info, err error) error {
		for _, file := range byBase[path.Base(needed.Path)] {
			// Two stores need not give one object the same version.
			if err != nil || info.Size == file.Size && (info.Version == file.version || table.IsExternal(needed.Path) || table.IsExternal(file.Path)) {
				mayBeNeeded[file.Path] = true
			}
		}
		return ctx.Err()
	})
	r.Files = slices.DeleteFunc(r.Files, func(file File) bool {
		if mayBeNeeded[file.Path] {
			r.Left = append(r.Left, Left{file.Path, "a retained snapshot needs a file of the same name, which may be this one"})
		}
		return mayBeNeeded[file.Path]
	})
	return err
}
