package tree

import (
	"context"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/tree/plaintable"
	"icefs/internal/write/rewrite"
)

const (
	// expiryGrace is how long the files of expired snapshots stay readable, unless an engine unlinks one.
	// Spark reads them after its commit, on any host, to work out what to delete.
	expiryGrace = time.Hour
	// keptExpiries is for how many expiries they do.
	keptExpiries = 2
	// maxCommitsSince bounds the search for those expiries.
	maxCommitsSince = 64
	// freshFor is how long a version counts as the latest for a file that its index may yet have.
	freshFor = time.Second
)

// A lakeVersion is the engine folder at one commit.
type lakeVersion struct {
	*view
	files *plaintable.Lake
	// asked is when the catalog or the folder was last asked for a later one. lake.turn guards it.
	asked time.Time
	// metadata is made at the first load.
	metadata atomic.Pointer[memoryFile]
	// searched and swept say that the work has been done for this version. lake.turn guards the first, and lake.sweeping the second.
	searched, swept bool
}

func (l *lake) newVersion(t *table.Table, files *plaintable.Lake) *lakeVersion {
	v := &lakeVersion{view: &view{Tree: l.tree, table: t, plain: files.At(t)}, files: files}
	v.keylessLists = sync.OnceValue(v.findKeylessLists)
	return v
}

// versions returns the latest known version, and then those that had snapshots which have just expired.
// The folder begins with the version that the tree shows when it is first used.
func (l *lake) versions() []*lakeVersion {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.latest == nil {
		l.latest = l.newVersion(l.tree.Table(), plaintable.NewLake(l.folder, l.tree.options.Cache))
	}
	return append([]*lakeVersion{l.latest}, l.beforeExpiry...)
}

func (l *lake) known() *lakeVersion { return l.versions()[0] }

// follow returns a version that was the latest at some moment since a time. Callers who wait together share one request.
// Unlike Refresh, it reads no list or manifest.
func (l *lake) follow(ctx context.Context, since time.Time) (*lakeVersion, error) {
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.turn.Release(1)
	old := l.known()
	if old.asked.After(since) {
		return old, nil
	}
	asked := time.Now()
	var newer *table.Table
	err := task.Guard(func() (err error) {
		newer, err = old.newer(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	latest := old
	if newer != nil {
		latest = l.replace(old, newer)
	}
	latest.asked = asked
	return latest, nil
}

func (l *lake) replace(old *lakeVersion, newer *table.Table) *lakeVersion {
	files := old.files
	if newer.Meta().Location != old.table.Meta().Location { // names begin with it
		files = plaintable.NewLake(l.folder, l.tree.options.Cache)
	}
	latest := l.newVersion(newer, files)
	newer.Files().Index().Skip()
	l.tree.written.Follow(newer)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = latest
	if time.Since(l.expiredAt) > expiryGrace {
		l.keepExpiries(0)
	}
	if hasExpired(old.table.Meta(), newer.Meta()) {
		l.addExpiry(old)
	} else {
		old.retire()
	}
	return latest
}

// hasExpired reports whether a version has a snapshot that a later one lacks.
func hasExpired(before, after *tablemeta.Metadata) bool {
	kept := make(map[int64]bool, len(after.Snapshots))
	for _, s := range after.Snapshots {
		kept[s.ID] = true
	}
	return slices.ContainsFunc(before.Snapshots, func(s tablemeta.Snapshot) bool { return !kept[s.ID] })
}

// addExpiry and keepExpiries need l.mu.
func (l *lake) addExpiry(before *lakeVersion) {
	l.beforeExpiry, l.expiredAt = slices.Insert(l.beforeExpiry, 0, before), time.Now()
	l.keepExpiries(keptExpiries)
}

func (l *lake) keepExpiries(count int) {
	count = min(count, len(l.beforeExpiry))
	for _, v := range l.beforeExpiry[count:] {
		v.retire()
	}
	l.beforeExpiry = slices.Delete(l.beforeExpiry, count, len(l.beforeExpiry))
}

// retire lets the calls under way finish.
func (v *lakeVersion) retire() {
	if v.table != v.Table() {
		v.table.Files().Index().Retire()
	}
}

func (l *lake) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, v := range append(l.beforeExpiry, l.latest) {
		if v != nil {
			v.table.Close()
		}
	}
}

// searchExpiries opens the versions before recent expiries, which this mount may never have seen.
func (l *lake) searchExpiries(ctx context.Context, latest *lakeVersion) error {
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.turn.Release(1)
	after, commits := latest.table.Meta(), 0
	isRecent := func() bool { return time.Since(table.TimeOf(after.LastUpdatedMS)) < expiryGrace }
	if latest.searched || !isRecent() {
		return nil
	}
	var found []*tablemeta.Metadata
	err := latest.table.History().OtherMetadata(ctx, func(_ string, before *tablemeta.Metadata) (more bool) {
		if hasExpired(before, after) {
			found = append(found, before)
		}
		after, commits = before, commits+1
		return isRecent() && len(found) < keptExpiries && commits < maxCommitsSince
	})
	for _, before := range slices.Backward(found) {
		isOpen := func(v *lakeVersion) bool { return v.table.Meta().LastUpdatedMS == before.LastUpdatedMS }
		if slices.ContainsFunc(l.versions()[1:], isOpen) {
			continue
		}
		t, err := latest.table.WithMetadata(ctx, before.Raw)
		if err != nil {
			return err
		}
		l.mu.Lock()
		l.addExpiry(l.newVersion(t, latest.files))
		l.mu.Unlock()
	}
	latest.searched = err == nil
	return err
}

// A lakeFile is a file of the table, with a version that can open it.
type lakeFile struct {
	rewrite.ViewFile
	*lakeVersion
}

// find returns the file of the table that has a reserved name.
func (l *lake) find(ctx context.Context, name string) (lakeFile, error) {
	latest := l.known()
	original, isName := latest.plain.View().Original(name)
	if !isName {
		return lakeFile{}, fs.ErrNotExist
	}
	known, found := latest.plain.Remembered(original)
	file := lakeFile{known, latest}
	if !found {
		var err error
		file, err = l.search(ctx, original)
		if err != nil {
			return file, err
		}
	}
	if file.plain.View().Name(original, file.Kind) != name { // under a data file's name, a manifest would show its keys
		return file, fs.ErrNotExist
	}
	return file, nil
}

// search looks in the versions' indexes, the cheapest way first.
func (l *lake) search(ctx context.Context, original rewrite.Original) (lakeFile, error) {
	began := time.Now()
	if file, found, _ := l.lookUp(task.NoWait, original); found {
		return file, nil
	}
	// A file that is new would have the old index read to its end. During an outage of the catalog, that may still have it.
	_, _ = l.follow(ctx, began.Add(-freshFor))
	if file, found, err := l.lookUp(ctx, original); found || err != nil {
		return file, err
	}
	latest, err := l.follow(ctx, began)
	if err != nil {
		return lakeFile{}, fault.Mark(fault.Unreadable, err)
	}
	if file, found, err := l.lookUp(ctx, original); found || err != nil {
		return file, err
	}
	if err := l.searchExpiries(ctx, latest); err != nil {
		return lakeFile{}, fault.Mark(fault.Unreadable, err)
	}
	if file, found, err := l.lookUp(ctx, original); found || err != nil {
		return file, err
	}
	for failed := range latest.table.Files().Index().Failures() { // an engine could take an absent file for one that it may skip
		return lakeFile{}, fault.New(fault.Unreadable, "its key may be in %s, which cannot be read: %v", failed.Path, failed.Err)
	}
	return lakeFile{}, fs.ErrNotExist
}

func (l *lake) lookUp(ctx context.Context, original rewrite.Original) (lakeFile, bool, error) {
	for _, v := range l.versions() {
		known, found, err := v.plain.Indexed(ctx, original)
		if found || err != nil && ctx != task.NoWait {
			return lakeFile{known, v}, found, err
		}
	}
	return lakeFile{}, false, nil
}
