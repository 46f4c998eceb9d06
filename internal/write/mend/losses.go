package mend

import (
	"context"
	"fmt"

	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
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
	l.removal = commit.Removal{Lost: map[string]bool{}, Rewritten: map[string]bool{}, Drop: l.drops}
	list, files, err := t.Manifests(ctx, s)
	l.noteUnreachable(list.Path)
	l.list = err != nil || l.lost[list.Path]
	if l.list {
		return l, ctx.Err()
	}
	listIsUnreachable := len(l.unreachable) > 0
	allIsReadable := d.Tallies[s.ID].Count == 0
	if listIsUnreachable || allIsReadable {
		return l, nil
	}
	manifests, err := t.Listed(ctx, s)
	if err != nil {
		return nil, err
	}
	listed := map[string]entries.Manifest{}
	for _, m := range manifests {
		listed[m.Stored.Path] = m
	}
	var data []metaindex.File
	var deletes []entries.Manifest
	for _, file := range files {
		l.noteUnreachable(file.Path)
		m := listed[file.Path]
		lost := l.lost[file.Path]
		switch {
		case lost && m.Deletes:
			l.deletes = append(l.deletes, file.Path)
		case lost:
			l.droppable = append(l.droppable, file.Path)
			l.removal.Lost[file.Path] = true
			l.rows += max(m.Rows[manifest.Added], 0) + max(m.Rows[manifest.Existing], 0)
		case d.Problems[file.Path] != nil:
		case m.Deletes:
			m.Stored = file // another list may have a key that this one lacks
			deletes = append(deletes, m)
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

// noteUnreachable notes a file that cannot be read though it may be sound.
func (l *losses) noteUnreachable(path string) {
	if l.Problems[path] != nil && !l.lost[path] {
		l.unreachable = append(l.unreachable, path)
	}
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
			if !l.lost[file.Path] {
				l.noteUnreachable(file.Path)
				delete(l.orphaned, file.Path)
				continue
			}
			l.droppable = append(l.droppable, file.Path)
			l.rows += file.Records
			l.removal.Rewritten[m.Path] = true
			if l.orphaned[file.Path] {
				dropped[file.Path] = true
			}
		}
	}
	return dropped, nil
}

// sortDeletes lets the deletes of a single data file go with it, as the specification requires of deletion vectors.
func (l *losses) sortDeletes(ctx context.Context, manifests []entries.Manifest, dropped map[string]bool) error {
	seen := map[string]bool{}
	return l.eachDelete(ctx, manifests, func(m metaindex.File, e *manifest.Entry) {
		path := l.table.Files().Path(string(e.Location))
		isVector := e.ContentOffset != manifest.Absent
		if !l.drops(e) {
			l.mayBeFewer = l.mayBeFewer || len(e.ReferencedDataFile) == 0
			if seen[path] {
				return
			}
			seen[path] = true
			l.noteUnreachable(path)
			if l.lost[path] {
				l.deletes = append(l.deletes, path)
			}
			return
		}
		l.removal.Rewritten[m.Path] = true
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

func (l *losses) eachDelete(ctx context.Context, manifests []entries.Manifest, use func(metaindex.File, *manifest.Entry)) error {
	reader := entries.NewReader(l.table, l.table.Files(), l.table.Model())
	defer reader.Close()
	for _, m := range manifests {
		err := reader.Each(ctx, m, func(e *manifest.Entry, _ model.Partition) error {
			if e.Status != manifest.Deleted {
				use(m.Stored, e)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
