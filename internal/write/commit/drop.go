package commit

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/metaindex"
)

// A Removal says what a snapshot leaves out of the current one. Manifests go by their paths.
type Removal struct {
	// Lost are data manifests that go whole, without being read.
	Lost map[string]bool
	// Rewritten are the manifests that have an entry which Drop picks.
	Rewritten map[string]metaindex.File
	Drop      func(*manifest.Entry) bool
}

// Preview returns a table as it would be after an edit that adds no snapshot. The caller closes it.
func Preview(ctx context.Context, t *table.Table, edit *Edit) (*table.Table, error) {
	d, err := edit.change(t.Meta(), t.Meta().LastUpdatedMS)
	if err != nil {
		return nil, err
	}
	data, err := d.MarshalJSON()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Source().URI(), err)
	}
	return t.WithMetadata(ctx, data)
}

// Remove writes manifests and a list, and returns an edit that makes first's changes and then adds a snapshot with fewer files.
func (c *Commit) Remove(ctx context.Context, first *Edit, removal Removal) (*Edit, error) {
	t, err := Preview(ctx, c.Table, first)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	old, err := currentManifests(ctx, t)
	if err != nil {
		return nil, err
	}
	s, err := c.newSnapshot("delete")
	if err != nil {
		return nil, err
	}
	var manifests []manifest.File
	created, change := 0, map[string]int64{}
	for _, m := range old {
		path := t.Files().Path(string(m.Location))
		if removal.Lost[path] {
			if err := c.checkLoss(ctx, string(m.Location)); err != nil {
				return nil, err
			}
			change["data-files"] -= m.Files[manifest.Added] + m.Files[manifest.Existing]
			change["records"] -= m.Rows[manifest.Added] + m.Rows[manifest.Existing]
			continue
		}
		if file, found := removal.Rewritten[path]; found {
			created++
			if m, err = c.rewrite(ctx, t, file, m, s, counting(removal.Drop, change)); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
		manifests = append(manifests, m)
	}
	s.noteManifests(created, len(manifests)-created, len(old)-len(manifests)+created)
	s.noteTotals(t.Meta().Current(), change)
	if len(removal.Lost) > 0 { // only they knew their files' sizes
		s.Summary.Delete("removed-files-size", "total-files-size")
	}
	added, err := c.addSnapshot(ctx, t, s, manifests)
	if err != nil {
		return nil, err
	}
	edit := *first
	edit.snapshot, edit.chain, edit.AddKeys = added.snapshot, added.chain, slices.Concat(first.AddKeys, added.AddKeys)
	return &edit, nil
}

func (c *Commit) rewrite(ctx context.Context, t *table.Table, file metaindex.File, old manifest.File, s *snapshot, drop func(*manifest.Entry) bool) (manifest.File, error) {
	src, err := t.Files().OpenAvro(ctx, file)
	if err != nil {
		return old, err
	}
	defer func() { _ = src.Close() }()
	return c.writeManifest(ctx, func(dst io.Writer) (manifest.File, error) {
		var misplaced error
		rewritten, err := manifest.Drop(dst, src, old, s.ID, s.SequenceNumber, func(e *manifest.Entry) bool {
			dropped := drop(e)
			if dropped && misplaced == nil {
				misplaced = c.checkLoss(ctx, string(e.Location))
			}
			return dropped
		})
		return rewritten, cmp.Or(err, misplaced)
	})
}

// counting takes what drop picks off a snapshot's totals.
func counting(drop func(*manifest.Entry) bool, change map[string]int64) func(*manifest.Entry) bool {
	return func(e *manifest.Entry) bool {
		if !drop(e) {
			return false
		}
		files, rows, size := "data-files", "records", e.Size
		if e.Content != manifest.Data {
			files, rows = "delete-files", "position-deletes"
		}
		if e.ContentSize != manifest.Absent { // a deletion vector counts only its own part of a file
			size = e.ContentSize
		}
		change[files]--
		change[rows] -= max(e.Records, 0)
		change["files-size"] -= size
		return true
	}
}
