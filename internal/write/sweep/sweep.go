// Package sweep is the only code that deletes a table's files. It runs after a commit, and keeps no state of its own.
//
//  1. A file goes only if the table's latest commit does not need it, and all of that commit's lists and manifests can be read.
//  2. It must be known to be dead: an expired snapshot leads to it, or it is an orphan of some age. A commit under way has neither kind.
//     An orphan must also look like this table's or like nobody's, and no other table that can be seen may need it.
//  3. What leads to a file, and holds its key, outlives it. So rows go first, then manifests, lists, and metadata
//     files from the oldest on, and a second run finds all that a crash has left.
//
// An empty file, or Parquet without its footer, is nobody's. A copy of this table's metadata counts as
// another table, unless it has the file itself. No orphan goes if a failure may have hidden a table.
//
// A REST catalog cannot be told to refuse a commit because a ref is new. If a ref was made on a snapshot
// while that was being removed, nothing is deleted, and the ref is put back with its rows but not its
// history. If a commit in between cannot be read, nothing is deleted for three days.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/metaindex"
)

const (
	// OrphanAge is how old a file that nothing names must be, as in Java.
	OrphanAge = 72 * time.Hour
	// RetryTime is how long a writer may go on trying to commit files that the table has already heard of. Java gives up after half of it.
	RetryTime = time.Hour
)

// Options say what to delete besides what only expired snapshots need.
type Options struct {
	// Orphans adds the files that nothing names, and that are older than OrphanAge.
	Orphans bool
	// AllMetadata adds every earlier metadata file, and those of commits that have lost their race. It leaves detached ones.
	AllMetadata bool
	// Leftovers are deleted whatever their age, so the caller must know that no writer is about to commit them. Every other
	// guard holds. Each needs a Path and a Kind. A detached metadata file among them no longer protects the files that it leads to.
	// A Path that ends in a slash is a folder, which goes if it is empty by then.
	Leftovers []metaindex.File
	// Others are asked, with the folder's neighbours, before a file goes that is plain or that nothing names.
	// With nil nobody is: a mount's daemon must not search folders, among which its own may be.
	Others *Others
	// BuiltOn, if set, is the metadata file on which the caller's commit, which removed snapshots, was prepared.
	BuiltOn string
	// Hash fills in each deleted file's SHA256.
	Hash bool
	// BeforeDelete, if set, gets all that Run is about to delete, with the hashes. Its error stops the run.
	BeforeDelete func(Report) error
	// Progress counts files, and may be nil.
	Progress task.Progress
	// Now is the present, if it is not zero.
	Now time.Time
}

// A File is one to delete.
type File struct {
	// Path is as a mount shows it.
	Path string
	Kind metaindex.Kind
	// Size and SHA256 are those of the stored bytes.
	Size   int64
	SHA256 string
	// IsOrphan says that nothing names it.
	IsOrphan bool

	place
	version    string
	isChecksum bool
}

type place struct {
	store store.Store
	name  string
}

// A Left is a file, or a folder, that would go but for a guard.
type Left struct{ Path, Why string }

// A Report says what was deleted, or would be.
type Report struct {
	Files []File
	Left  []Left
	// Snapshots are the expired ones that older metadata files had.
	Snapshots []int64

	// folders may be empty once the files are gone. Those that are among the Leftovers have true.
	folders map[place]bool
}

// Allowed returns an error if a table's properties forbid deleting its files.
func Allowed(meta *tablemeta.Metadata) error {
	if value, isSet := meta.Properties["gc.enabled"]; isSet && !strings.EqualFold(value, "true") {
		return fmt.Errorf("the table has gc.enabled=%.20s, because other tables may share its files: set it to true if none does", value)
	}
	return nil
}

// Find returns what Run would delete once tx, which may be empty, is committed to t. It writes nothing.
func Find(ctx context.Context, t *table.Table, tx *update.Transaction, options Options) (Report, error) {
	s, err := newSearch(ctx, t, tx, options)
	if err != nil {
		return Report{}, err
	}
	defer s.needs.close()
	return s.find(ctx)
}

// Run deletes what the latest commit of c's table does not need. c need not have published anything.
// With an error, the report has the files that were deleted before it.
func Run(ctx context.Context, c *commit.Commit, options Options) (Report, error) {
	const tries = 5
	if c.IsDetached() {
		return Report{}, errors.New("nothing is deleted with --detached")
	}
	if err := c.MoveToLatest(ctx); err != nil {
		return Report{}, err
	}
	for try := 1; ; try++ {
		judged := c.Table
		found, err := findInLatest(ctx, c, options)
		if err == nil {
			return found.carryOut(ctx, c, options)
		}
		// Another process may have expired what this one was reading.
		if try == tries || c.MoveToLatest(ctx) != nil || c.Table == judged {
			return Report{}, err
		}
	}
}

// findInLatest also spares what was committed during the search, which takes long: add_files can adopt an old file.
func findInLatest(ctx context.Context, c *commit.Commit, options Options) (Report, error) {
	s, err := newSearch(ctx, c.Table, new(update.Transaction), options)
	if err != nil {
		return Report{}, err
	}
	defer s.needs.close()
	found, err := s.find(ctx)
	if err != nil || len(found.Files) == 0 {
		return found, err
	}
	if err := c.MoveToLatest(ctx); err != nil || c.Table == s.table {
		return found, err
	}
	later, err := s.needs.after.WithMetadata(ctx, c.Table.Meta().Raw)
	if err != nil {
		return Report{}, err
	}
	needs, err := needsOf(ctx, later)
	if err != nil {
		return Report{}, err
	}
	defer needs.close()
	return found, needs.spare(ctx, &found)
}

// Unlogged deletes the metadata files that c's commit has dropped from metadata-log, if the table has
// write.metadata.delete-after-commit.enabled. A REST catalog does that itself. Call it once Publish has succeeded.
func Unlogged(ctx context.Context, c *commit.Commit) error {
	t, meta := c.Table, c.Table.Meta()
	if !deletesOldMetadata(meta) || Allowed(meta) != nil || c.IsDetached() || IsREST(t) {
		return nil
	}
	dropped := max(len(meta.MetadataLog)+1-update.LogLimit(meta.Properties[update.LogLimitProperty]), 0)
	dir, current := store.Split(t.Source().Name)
	for _, location := range meta.MetadataLog[:dropped] {
		_, base := store.Split(store.Recorded(location))
		if _, isMetadata := tablemeta.StemOf(base); !isMetadata || base == current {
			continue
		}
		at := place{t.Source().Store, dir + "/" + base}
		head, err := tablemeta.ReadHead(ctx, at.store, at.name)
		if err == nil && strings.EqualFold(head.UUID, meta.UUID) { // the log is not authenticated
			err = cmp.Or(store.IgnoreGone(at.checksum().remove(ctx)), at.remove(ctx))
		}
		if store.IgnoreGone(err) != nil {
			return err
		}
	}
	return nil
}

func deletesOldMetadata(meta *tablemeta.Metadata) bool {
	return strings.EqualFold(meta.Properties["write.metadata.delete-after-commit.enabled"], "true")
}

// IsREST reports whether a table's commits go through a REST catalog, where a snapshot is staged before a ref has it.
func IsREST(t *table.Table) bool {
	return t.Options().Catalog != nil && t.Options().Catalog.Kind() == "rest"
}
