package mend

import (
	"context"
	"fmt"

	"icefs/internal/base/bound"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/write/commit"
	"icefs/metaindex"
)

// losses sorts the unreadable files of the current snapshot by what can be done about them.
type losses struct {
	*damage
	// unreachable files may be sound. list and deletes are damaged, and cannot be dropped.
	unreachable, deletes []string
	list                 bool
	// droppable are data manifests and data files.
	droppable []string
	// rows go with them, less those that were deleted already. If mayBeFewer, other deletes could cover some.
	rows       int64
	mayBeFewer bool

	removal commit.Removal
	// orphaned has the data files that deletes name, and that the table will not have.
	orphaned map[string]bool
}

func (d *damage) lossesOf(ctx context.Context, s table.Snapshot) (*losses, error) {
	t := d.table
	l := &losses{damage: d, orphaned: map[string]bool{}}
	l.removal = commit.Removal{Lost: map[string]bool{}, Rewritten: map[string]metaindex.File{}, Drop: l.drops}
	list, files, err := t.Manifests(ctx, s)
	if err != nil || l.isLost(list.Path) {
		l.list = true
		return l, ctx.Err()
	}
	listIsUnreachable, allIsReadable := len(l.unreachable) > 0, d.Tallies[s.ID].Count == 0
	if listIsUnreachable || allIsReadable {
		return l, nil
	}
	listed, err := readList(ctx, t, list)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", list.Path, err)
	}
	var data, deletes []metaindex.File
	for _, file := range files {
		m, lost := listed[file.Path], l.isLost(file.Path)
		switch {
		case lost && m.Deletes:
			l.deletes = append(l.deletes, file.Path)
		case lost:
			l.droppable = append(l.droppable, file.Path)
			l.removal.Lost[file.Path] = true
			l.rows += max(m.Rows[manifest.Added], 0) + max(m.Rows[manifest.Existing], 0)
		case d.Problems[file.Path] != nil:
		case m.Deletes:
			deletes = append(deletes, file)
		default:
			data = append(data, file)
		}
	}
	err = l.eachDelete(ctx, deletes, func(_ metaindex.File, e *manifest.Entry) {
		if len(e.ReferencedDataFile) > 0 {
			l.orphaned[t.Files().Path(string(e.ReferencedDataFile))] = true // until it is found among those that stay
		}
	})
	if err != nil {
		return nil, err
	}
	dropped, err := l.sortData(ctx, data)
	if err != nil {
		return nil, err
	}
	return l, l.sortDeletes(ctx, deletes, dropped)
}

// isLost reports whether a file is proven lost, and notes one that cannot be read though it may be sound.
func (l *losses) isLost(path string) bool {
	if l.Problems[path] != nil && !l.lost[path] {
		l.unreachable = append(l.unreachable, path)
	}
	return l.lost[path]
}

// sortData returns those of the dropped data files that deletes name.
func (l *losses) sortData(ctx context.Context, manifests []metaindex.File) (dropped map[string]bool, _ error) {
	dropped = map[string]bool{}
	for _, m := range manifests {
		_, live, _, err := l.table.Files().Index().Entries(ctx, m.Path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.Path, err)
		}
		for _, file := range live {
			if !l.isLost(file.Path) {
				delete(l.orphaned, file.Path)
				continue
			}
			l.droppable = append(l.droppable, file.Path)
			l.rows += file.Records
			l.removal.Rewritten[m.Path] = m
			if l.orphaned[file.Path] {
				dropped[file.Path] = true
			}
		}
	}
	return dropped, nil
}

// sortDeletes lets the deletes of a single data file go with it, as the specification requires of deletion vectors.
func (l *losses) sortDeletes(ctx context.Context, manifests []metaindex.File, dropped map[string]bool) error {
	seen := map[string]bool{}
	return l.eachDelete(ctx, manifests, func(m metaindex.File, e *manifest.Entry) {
		path, isVector := l.table.Files().Path(string(e.Location)), e.ContentOffset != manifest.Absent
		if !l.drops(e) {
			l.mayBeFewer = l.mayBeFewer || len(e.ReferencedDataFile) == 0
			if !seen[path] && l.isLost(path) {
				l.deletes = append(l.deletes, path)
			}
			seen[path] = true
			return
		}
		l.removal.Rewritten[m.Path] = m
		if isVector && dropped[l.table.Files().Path(string(e.ReferencedDataFile))] {
			l.rows -= max(e.Records, 0)
		} else {
			l.mayBeFewer = true
		}
	})
}

func (l *losses) drops(e *manifest.Entry) bool {
	if e.Content == manifest.Data {
		return l.lost[l.table.Files().Path(string(e.Location))]
	}
	return e.Content == manifest.PositionDeletes && len(e.ReferencedDataFile) > 0 && l.orphaned[l.table.Files().Path(string(e.ReferencedDataFile))]
}

func (l *losses) eachDelete(ctx context.Context, manifests []metaindex.File, use func(metaindex.File, *manifest.Entry)) error {
	for _, m := range manifests {
		src, err := l.table.Files().OpenAvro(ctx, m)
		if err == nil {
			err = manifest.Each(src, bound.MeterOf(ctx), func(e *manifest.Entry) error {
				if e.Status != manifest.Deleted {
					use(m, e)
				}
				return nil
			})
			_ = src.Close()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", m.Path, err)
		}
	}
	return nil
}

// readList returns what a list says of each manifest, by path. The index does not keep that.
func readList(ctx context.Context, t *table.Table, list metaindex.File) (map[string]manifest.File, error) {
	listed := map[string]manifest.File{}
	if list.Path == "" { // format version 1 has no deletes
		return listed, nil
	}
	src, err := t.Files().OpenAvro(ctx, list)
	if err != nil {
		return nil, err
	}
	defer func() { _ = src.Close() }()
	_, manifests, err := manifest.ReadList(src)
	for _, m := range manifests {
		listed[t.Files().Path(string(m.Location))] = m
	}
	return listed, err
}
