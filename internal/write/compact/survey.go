package compact

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/scan"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/internal/write/commit"
	"icefs/internal/write/datafile"
	"icefs/internal/write/liverows"
	"icefs/metaindex"
)

// work is what a compaction has to do.
type work struct {
	// files are rewritten. untouched are not, since the deletes that apply to them remove none of their rows.
	files, untouched []scan.DataFile
	// These count files by the first reason that each has, and the partitions that they lie in.
	small, withDeletes, withDropped, partitions int
	// deletes and manifests count those that are dropped, and merged.
	deletes, manifests int
}

func (w *work) isEmpty() bool { return len(w.files)+w.deletes+w.manifests == 0 }

func sizeOf(files []scan.DataFile) (size int64) {
	for _, file := range files {
		size += file.Size
	}
	return size
}

// survey sets c.work for a version of the table.
func (c *Compaction) survey(ctx context.Context, t *table.Table) error {
	c.Close()
	c.table, c.work = t, work{}
	if err := commit.CheckTable(t, c.options.MasterKeyID); err != nil {
		return err
	}
	head, err := t.History().Selected()
	if errors.Is(err, table.ErrEmpty) {
		_, err = c.picked(ctx, nil) // a condition can still be wrong
		return err
	}
	if err != nil {
		return err
	}
	isPicked, err := c.picked(ctx, &head)
	if err != nil {
		return err
	}
	c.rows, err = liverows.Open(ctx, t, head)
	if err != nil {
		return err
	}
	if err := c.rows.CheckSchema(); err != nil {
		return err
	}
	if err := c.chooseFiles(ctx, isPicked); err != nil {
		return err
	}
	c.work.deletes = len(c.rows.Unneeded(slices.Concat(c.work.files, c.work.untouched)))
	c.work.manifests, err = c.countMergeable(ctx)
	return err
}

// picked returns the test for Where. Its error also has any doubts about the snapshot.
func (c *Compaction) picked(ctx context.Context, head *table.Selection) (func(scan.DataFile) bool, error) {
	if len(c.options.Where) == 0 {
		var used []table.Snapshot
		if head != nil {
			used = append(used, head.Snapshot)
		}
		return func(scan.DataFile) bool { return true }, c.table.Doubts(ctx, used...)
	}
	s, err := scan.Open(ctx, c.table, head, scan.Query{Where: c.options.Where})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	paths := map[string]bool{}
	for file, err := range s.Files(ctx) {
		if err != nil {
			return nil, err
		}
		paths[file.Path] = true
	}
	return func(file scan.DataFile) bool { return paths[file.Path] }, nil
}

var errORC = errors.New("icefs does not read ORC")

func (c *Compaction) chooseFiles(ctx context.Context, isPicked func(scan.DataFile) bool) error {
	var candidates []scan.DataFile
	for _, file := range c.rows.Files {
		if isPicked(file) && file.Format == metaindex.ORC {
			c.unsupported[file.Path] = fmt.Errorf("%s: %w", file.Path, errORC)
		}
		if isPicked(file) && c.unsupported[file.Path] == nil {
			candidates = append(candidates, file)
		}
	}
	partitions, err := c.rows.Partitions(candidates)
	if err != nil {
		return err
	}
	smallBytes := fileBytes(c.table.Meta()) / 2 // merging two larger ones would leave two
	isSmall := func(file scan.DataFile) bool { return file.Size < smallBytes }
	var unsure []scan.DataFile
	mayHaveDropped := c.rows.MayHaveOtherColumns()
	isChosen := map[*entries.File]bool{}
	for _, p := range partitions {
		isMerged := count(p.Files, isSmall) > 1
		for _, file := range p.Files {
			switch {
			case isMerged && isSmall(file):
				c.work.small++
				isChosen[file.File] = true
			case slices.ContainsFunc(file.Deletes, func(d *entries.Delete) bool { return d.Kind == metaindex.DeletionVector }):
				c.work.withDeletes++
				isChosen[file.File] = true
			case p.Moves && c.hasDroppedSource(file.Partition.Spec):
				c.work.withDropped++
				isChosen[file.File] = true
			case mayHaveDropped || len(file.Deletes) > 0:
				unsure = append(unsure, file)
			}
		}
	}
	if err := c.examine(ctx, unsure, isChosen); err != nil {
		return err
	}
	c.addChosen(partitions, isChosen, isSmall)
	return nil
}

// addChosen also takes each small file that a new one may come to lie beside, or the next run would merge the two.
func (c *Compaction) addChosen(partitions []*liverows.Partition, isChosen map[*entries.File]bool, isSmall func(scan.DataFile) bool) {
	hasChosen := func(p *liverows.Partition) bool {
		return slices.ContainsFunc(p.Files, func(file scan.DataFile) bool { return isChosen[file.File] })
	}
	moving := slices.IndexFunc(partitions, func(p *liverows.Partition) bool { return p.Moves && hasChosen(p) })
	for _, p := range partitions {
		if !hasChosen(p) && (moving < 0 || p.Layout != partitions[moving].Layout) {
			continue
		}
		for _, file := range p.Files {
			if !isChosen[file.File] && isSmall(file) && c.unsupported[file.Path] == nil {
				c.work.small++
				isChosen[file.File] = true
			}
			if isChosen[file.File] {
				c.work.files = append(c.work.files, file)
			}
		}
		if hasChosen(p) {
			c.work.partitions++
		}
	}
}

// hasDroppedSource reports whether a spec's partition values come from a dropped column.
func (c *Compaction) hasDroppedSource(spec *model.Spec) bool {
	return spec != nil && slices.ContainsFunc(spec.Fields, func(f *model.PartitionField) bool {
		return !f.IsVoid() && c.rows.Schema.Type(f.SourceIDs[0]) == nil
	})
}

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}

// examine chooses the files that turn out to hold deleted rows or dropped columns.
func (c *Compaction) examine(ctx context.Context, files []scan.DataFile, isChosen map[*entries.File]bool) error {
	progress, done := c.options.Progress("examining")
	defer done()
	progress.Expect(sizeOf(files))
	look := func(file scan.DataFile) (scan.Hidden, error) { return c.rows.Hidden(ctx, file) }
	return task.Ordered(slices.Values(files), c.table.Workers(), look, func(file scan.DataFile, hidden scan.Hidden, err error) error {
		progress.Advance(file.Size)
		switch {
		case fault.Of(err) == fault.Unsupported:
			c.unsupported[file.Path] = err
		case err != nil:
			return err
		case hidden.Columns:
			c.work.withDropped++
		case hidden.Rows:
			c.work.withDeletes++
		default:
			c.work.untouched = append(c.work.untouched, file)
		}
		isChosen[file.File] = hidden.Columns || hidden.Rows
		return nil
	})
}

// countMergeable counts the small manifests that can become one. Two do not count: a compaction itself leaves
// one for the files that it adds and one for the rest. Nor do those whose writers' Avro schemas differ.
func (c *Compaction) countMergeable(ctx context.Context) (mergeable int, err error) {
	limit := datafile.TargetManifestBytes(c.table.Meta().Properties)
	small := slices.DeleteFunc(slices.Clone(c.rows.Manifests), func(m entries.Manifest) bool {
		return m.Length >= limit || m.Files[manifest.Added]+m.Files[manifest.Existing] == 0
	})
	formOf := func(m entries.Manifest) (string, error) {
		src, err := c.table.Files().OpenAvro(ctx, m.Stored)
		if err != nil {
			return "", err
		}
		defer func() { _ = src.Close() }()
		source, err := manifest.NewSource(src, m.File)
		if err != nil {
			return "", err
		}
		return source.Form(), nil
	}
	byForm := map[string]int{}
	err = task.Ordered(slices.Values(small), c.table.Workers(), formOf, func(m entries.Manifest, form string, err error) error {
		byForm[form]++
		return entries.LossOf(m.Stored.Path, -1, err)
	})
	for _, n := range byForm {
		if n > 2 {
			mergeable += n
		}
	}
	return mergeable, err
}
