package copytable

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"icefs/internal/inspect/survey"
	"icefs/internal/table"
	"icefs/internal/write/rewrite"
	"icefs/metaindex"
)

// describeDamage names a file that cannot be read, and the newest snapshot that
// is complete. To be sure of that, it reads those of its files that it has not yet.
func (c *copier) describeDamage(ctx context.Context) error {
	isDamaged := func(path string) bool { return c.damaged[path] != nil }
	broken, err := survey.Count(ctx, c.source, isDamaged)
	if err != nil {
		return err
	}
	cause := c.firstDamage(broken)
	if c.source.Options().Snapshot != "" {
		return fmt.Errorf("%w. No table was written. `icefs log --deep` shows which snapshots are complete", cause)
	}
	for first := true; ; first = false {
		candidate, found := survey.NewestWhole(c.source, broken)
		if !found || candidate.Expired {
			return fmt.Errorf("%w. No table was written, and no retained snapshot is complete", cause)
		}
		if first {
			job := "export"
			if c.encrypter != nil {
				job = "encryption"
			}
			c.source.Log().Warn("the "+job+" has failed; looking for the newest complete snapshot, which Ctrl-C skips", "error", cause)
		}
		if err := c.readSnapshot(ctx, candidate); err == nil {
			return fmt.Errorf("%w. No table was written. The newest complete snapshot is %d: add --snapshot %[2]d", cause, candidate.ID)
		} else if !errors.Is(err, errDamaged) {
			return err
		}
		if broken, err = survey.Count(ctx, c.source, isDamaged); err != nil {
			return err
		}
	}
}

func (c *copier) firstDamage(broken map[int64]survey.Tally) error {
	for _, snapshot := range c.source.History().Snapshots() {
		if path := broken[snapshot.ID].First; path != "" {
			return fmt.Errorf("snapshot %d needs %w", snapshot.ID, rewrite.Blame(metaindex.File{Path: path}, c.damaged[path]))
		}
	}
	return errors.New("a manifest cannot be read: run `icefs verify`")
}

// readSnapshot reads the files of a snapshot that are not yet known to be sound.
func (c *copier) readSnapshot(ctx context.Context, snapshot table.Snapshot) error {
	var files, listings []metaindex.File
	err := c.source.Walk(ctx, snapshot, nil, func(l table.Listing) {
		listings = append(listings, l.File)
		if l.Kind == metaindex.Manifest {
			files = append(files, l.Live...)
		}
	})
	if err != nil {
		return err
	}
	slices.Reverse(listings) // a list is copied after its manifests
	seen := map[string]bool{}
	var unread []metaindex.File
	for _, file := range append(files, listings...) {
		if _, sound := c.copied[file.Path]; !sound && !seen[file.Path] {
			unread, seen[file.Path] = append(unread, file), true
			c.Progress.Expect(file.Size)
		}
	}
	return c.copyFiles(ctx, slices.Values(unread), true)
}
