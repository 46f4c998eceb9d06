package uncommitted

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/keyrecord"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/sweep"
)

const (
	// CleanAge is how long the files of a commit that never came are kept.
	CleanAge = sweep.OrphanAge
	// CommitAge is how long a commit may come. The day between the two allows for slow commits and for clocks that differ.
	CommitAge = CleanAge - 24*time.Hour
	// CleanInterval is how often a mount looks for what is older than CleanAge.
	CleanInterval = time.Hour
)

// Take claims a version of a file for one commit, and sees to it that record.Twin is stored, whole and durable.
// It reads plain only if the file has no twin yet. The caller ends with Release, or with Unclaim if nothing was committed.
func Take(ctx context.Context, t *table.Table, record *keyrecord.Record, plain io.ReaderAt) error {
	err := engines(t).Claim(ctx, record)
	switch {
	case errors.Is(err, fs.ErrExist):
		return update.Invalidf("%s is taken by another commit, which may have landed: a file can be committed only once", record.Path)
	case errors.Is(err, fs.ErrNotExist):
		return update.Invalidf("%s has just been committed, replaced or deleted", record.Path)
	case err != nil:
		return err
	}
	if record.Twin == nil {
		err = makeTwin(ctx, t, record, plain)
	} else {
		err = checkTwin(ctx, t, record)
	}
	if err != nil {
		_ = Unclaim(context.WithoutCancel(ctx), t, record) // a claim that stays only delays the cleaning
	}
	return err
}

// makeTwin first looks for one that an earlier commit has made, on any host.
func makeTwin(ctx context.Context, t *table.Table, record *keyrecord.Record, plain io.ReaderAt) error {
	stored, err := engines(t).Read(ctx, record.Path, record.Tag)
	if err != nil {
		return err
	}
	if stored.Twin != nil {
		record.Twin = stored.Twin
		return checkTwin(ctx, t, record)
	}
	twin, err := begin(ctx, t, record, plain, nil)
	if err != nil {
		return err
	}
	return twin.Store(ctx)
}

func isFor(t *table.Table, twin *keyrecord.Twin) bool {
	return strings.EqualFold(twin.TableUUID, t.Meta().UUID)
}

func checkTwin(ctx context.Context, t *table.Table, record *keyrecord.Record) error {
	twin := record.Twin
	if !isFor(t, twin) {
		return update.Invalidf("%s was written for another table, with the UUID %s", record.Path, twin.TableUUID)
	}
	if time.Since(twin.Made()) > CommitAge {
		return update.Invalidf("%s was written over %.0f hours ago, which is the limit: write it again", record.Path, CommitAge.Hours())
	}
	s, name, err := locate(ctx, t, twin.Location)
	if err != nil {
		return err
	}
	info, err := s.Stat(ctx, name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size != twin.Key.FileLength {
		return update.Invalidf("the encrypted form of %s, %s, is gone or not whole: write it again", record.Path, twin.Location)
	}
	return err
}

// Unclaim undoes Take.
func Unclaim(ctx context.Context, t *table.Table, record *keyrecord.Record) error {
	return engines(t).Unclaim(ctx, record)
}

// Release forgets a version whose twin is the table's now, or is gone.
func Release(ctx context.Context, t *table.Table, record *keyrecord.Record) error {
	if err := engines(t).Remove(ctx, record); err != nil {
		return err
	}
	return Unclaim(ctx, t, record)
}

// Drop removes the record and the twin of a version that has been unlinked or replaced. If a commit has claimed it, both stay.
func Drop(ctx context.Context, t *table.Table, record *keyrecord.Record) error {
	if record.Twin == nil {
		return engines(t).Remove(ctx, record)
	}
	// After a loss of power, or in a restored folder, a record may be there without the claim that came later.
	index := t.Files().Index()
	_, isNamed, err := index.Lookup(ctx, t.Files().Path(record.Twin.Location))
	if err != nil || isNamed || index.Progress().Failed > 0 || !isOwn(t, record.Twin) {
		return err
	}
	_, err = deleteIfFree(ctx, t, record)
	return err
}

// deleteIfFree deletes a twin unless a commit has claimed it.
func deleteIfFree(ctx context.Context, t *table.Table, record *keyrecord.Record) (isDeleted bool, _ error) {
	err := engines(t).Claim(ctx, record)
	if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	err = deleteTwin(ctx, t, record)
	return err == nil, err
}

// isOwn is false in a copy of a table whose data lies apart, and so is still the original's.
func isOwn(t *table.Table, twin *keyrecord.Twin) bool {
	return !table.IsExternal(t.Files().Path(twin.Location)) || store.SamePlace(t.Meta().Location, t.Files().Folder().URI(""))
}

func deleteTwin(ctx context.Context, t *table.Table, record *keyrecord.Record) error {
	s, name, err := locate(ctx, t, record.Twin.Location)
	if err != nil {
		return err
	}
	if err := store.IgnoreGone(s.Remove(ctx, name)); err != nil {
		return err
	}
	for dir := path.Dir(name); strings.Contains(path.Base(dir), "=") && !s.Capabilities().Flat; dir = path.Dir(dir) {
		_ = s.Remove(ctx, dir) // its name holds a value; this fails unless it is empty
	}
	return Release(ctx, t, record)
}
