package commit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table/discover"
	"icefs/internal/table/tablemeta"
)

// IsDetached reports whether the commit leaves the table as it is.
func (c *Commit) IsDetached() bool { return c.options.Detached }

// MoveToLatest makes c.Table the table's latest commit, and checks it as Begin does. Whoever deletes files judges them by that.
func (c *Commit) MoveToLatest(ctx context.Context) error {
	if err := c.refresh(ctx); err != nil {
		return err
	}
	if err := c.checkNoneUnlisted(ctx); err != nil {
		return err
	}
	return c.checkBase(ctx)
}

// movesPast moves on to a newer commit if there is one, and err is for a missing file, which an expiry since may have deleted.
func (c *Commit) movesPast(ctx context.Context, err error) bool {
	known := c.Table
	return fault.Of(err) == fault.Missing && c.refresh(ctx) == nil && c.Table != known
}

// checkNoneUnlisted asks for a folder's next metadata file by name, since both the listing and the hint can lag.
func (c *Commit) checkNoneUnlisted(ctx context.Context) error {
	known := c.Table
	if known.Options().Catalog != nil {
		return nil
	}
	_, base := store.Split(known.Source().Newest())
	version, _, _ := tablemeta.VersionOf(base)
	for _, suffix := range tablemeta.JavaSuffixes {
		name := nextFile{version: version + 1, suffix: suffix}.nameInFolder()
		object, err := known.Source().Store.Open(ctx, name)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err != nil {
			return err
		}
		_ = object.Close()
		if err := c.refresh(ctx); err != nil || c.Table != known {
			return err
		}
		return fmt.Errorf("%s exists, but its folder's listing lacks it: try again once the store has caught up", known.Source().Store.URI(name))
	}
	return nil
}

// FreshenHint points a stale version-hint.text at a folder's newest metadata file. Java cannot open a table whose hinted file is gone.
func (c *Commit) FreshenHint(ctx context.Context) error {
	const maxHintSize = 4096
	if c.Table.Options().Catalog != nil {
		return nil
	}
	s, name := c.Table.Source().Store, metadataDir+"/"+tablemeta.HintFile
	hint, _, err := store.ReadFile(ctx, s, name, maxHintSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	newest, err := discover.Current(ctx, s)
	if err != nil || strings.TrimSpace(string(hint)) == strconv.Itoa(newest.Version) {
		return err
	}
	return store.WriteFile(ctx, s, name, store.CreateOptions{Replace: true}, fmt.Append(nil, newest.Version))
}
