package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/base/task"
	"icefs/internal/inspect/survey"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/metaindex"
)

// A search finds the files to delete.
type search struct {
	Options
	// table is the version that is stored, and needs describes the one to judge by, which may be only planned.
	table     *table.Table
	needs     *needs
	isPlanned bool
	past      *past
	// dead has what expired snapshots lead to. Its Needed files are those that a commit elsewhere, or under way, may need.
	dead *metaindex.Index
	// waiting is how many ancestors must stay, since they lead to files that cannot go yet.
	waiting int
	// verdicts has a function for each folder, which says why nothing in it may go.
	verdicts sync.Map
	// linked has the versions of the files that symlinks lead to.
	linked map[string]bool
	around neighbourhood
	// habits may be called once dead is complete.
	habits func() habits
	report Report
}

func newSearch(ctx context.Context, t *table.Table, tx *update.Transaction, options Options) (*search, error) {
	if options.Now.IsZero() {
		options.Now = time.Now()
	}
	if err := cmp.Or(checkNotACopy(t), options.Others.checkNotRegistered(ctx, t)); err != nil {
		return nil, err
	}
	after, err := commit.Preview(ctx, t, tx)
	if err != nil {
		return nil, err
	}
	s := &search{Options: options, table: t, isPlanned: !tx.IsEmpty(), linked: map[string]bool{}, report: Report{folders: map[place]bool{}}}
	s.habits = sync.OnceValue(s.findHabits)
	s.needs, err = needsOf(ctx, after)
	return s, err
}

func (s *search) find(ctx context.Context) (_ Report, err error) {
	released := map[place]bool{}
	for _, file := range s.Leftovers {
		released[s.placeOfMetadata(file.Path)] = true
	}
	s.past, err = readPast(ctx, s.table, s.needs.after.Meta(), s.isPlanned, released)
	if err != nil {
		return Report{}, err
	}
	for _, step := range []func(context.Context) error{s.checkNoRefIsLost, s.askBeforeOrphans} {
		if err := step(ctx); err != nil {
			return Report{}, err
		}
	}
	roots, err := s.deadRoots(ctx)
	if err != nil {
		return Report{}, err
	}
	source := skippingNeeded{s.table.Files().Trial(s.past.keys).Source(), s.needs}
	s.dead = metaindex.New(metaindex.Config{Source: source, Roots: roots, Encrypted: s.table.Meta().Encrypted(), Workers: s.table.Workers()})
	defer s.dead.Close()
	for _, step := range []func(context.Context) error{s.readDead, s.askBeforePlainFiles, s.addDead, s.addOrphans, s.addLeftovers, s.addMetadata} {
		if err := step(ctx); err != nil {
			return Report{}, err
		}
	}
	seen := map[string]bool{}
	s.report.Files = slices.DeleteFunc(s.report.Files, func(file File) bool { return !isNew(seen, file.Path) })
	err = s.needs.spare(ctx, &s.report)
	return s.report, err
}

// deadRoots returns the lists and statistics files that the latest commit lacks. Those that must stay are Needed.
func (s *search) deadRoots(ctx context.Context) (roots []metaindex.File, _ error) {
	add := func(isHeld bool, files ...metaindex.File) {
		for _, file := range files {
			file.Needed = isHeld
			roots = append(roots, file)
		}
	}
	add(true, s.past.heldRoots...)
	add(false, s.past.statistics...)
	for _, snapshot := range s.past.expired {
		// A writer that loses its race takes back the snapshot that it staged, and then stages the same files again.
		mayReturn := MayBeStaged(s.table, snapshot.Snapshot, s.Now) && !s.past.published[snapshot.ID]
		if mayReturn {
			s.waiting = max(s.waiting, snapshot.ancestor+1)
		}
		add(mayReturn, rootsOf(snapshot.Snapshot)...)
		s.report.Snapshots = append(s.report.Snapshots, snapshot.ID)
	}
	known := slices.Clone(roots)
	for _, snapshot := range s.past.latest.Snapshots {
		known = append(known, rootsOf(snapshot)...)
	}
	lists, err := s.table.Files().Trial(s.past.keys).LeftoversOf(ctx, s.past.keys, known)
	if mayPass(err) && !errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("not every unused key could be tried on the stored files: %w", err)
	}
	for _, list := range lists {
		// One of Java's threads can commit the key of a list that another has yet to commit.
		use := s.past.keyUses[list.KeyRef.KeyID]
		info, err := inventory.Stat(ctx, s.table, list)
		mayReturn := s.Now.Sub(use.since) < RetryTime && (err != nil || s.Now.Sub(info.ModTime) < RetryTime)
		if mayReturn {
			s.waiting = max(s.waiting, use.ancestor+1)
		}
		add(mayReturn, list)
	}
	return roots, nil
}

func mayPass(err error) bool {
	return err != nil && survey.MayPass(err) && !errors.Is(err, encryption.ErrUnknownKeyID)
}

var errNeeded = fault.New(fault.Unsupported, "a retained snapshot needs it")

// skippingNeeded does not read a manifest that a retained snapshot needs, since the other index has its files.
type skippingNeeded struct {
	metaindex.Source
	needs *needs
}

func (s skippingNeeded) OpenAvro(ctx context.Context, file metaindex.File) (io.ReadCloser, error) {
	if s.needs.has(file.Path) {
		return nil, errNeeded
	}
	return s.Source.OpenAvro(ctx, file)
}

// readDead goes on past a list or a manifest that is lost for good. The files that only it names are then orphans.
func (s *search) readDead(ctx context.Context) error {
	if err := s.dead.Wait(ctx); err != nil {
		return err
	}
	for file := range s.dead.Failures() {
		switch status := fault.Of(file.Err); {
		case errors.Is(file.Err, errNeeded), status == fault.Missing:
		case mayPass(file.Err), errors.Is(file.Err, memory.ErrFull), file.Needed && status == fault.Unsupported:
			return fmt.Errorf("%s, which no retained snapshot needs, cannot be read now: %w", file.Path, file.Err)
		case !file.Needed:
			s.leave(file.Path, "it cannot be read, so the files that only it names are left for --orphans")
		}
	}
	return nil
}

func (s *search) leave(path, why string) { s.report.Left = append(s.report.Left, Left{path, why}) }

// addDead adds the files of expired snapshots, and those that retained manifests list as deleted.
func (s *search) addDead(ctx context.Context) error {
	var borrowed error
	files := func(yield func(metaindex.File) bool) {
		for file := range s.dead.Files("") {
			retained, _ := s.needs.lookup(file.Path)
			if retained.Needed && !retained.HasKey() && file.HasKey() {
				borrowed = fmt.Errorf("no file is deleted, because only an expired snapshot has the key of %s, which a retained one needs: save its rows with `icefs export --history`", file.Path)
				return
			}
			if !retained.Needed && !yield(file) {
				return
			}
		}
		for file := range s.needs.after.Files().Index().Files("") {
			if file.Needed || s.needs.has(file.Path) {
				continue
			}
			if _, isDead := s.lookupDead(file.Path); !isDead && !yield(file) {
				return
			}
		}
	}
	err := s.add(ctx, files, false)
	return errors.Join(borrowed, err)
}

func (s *search) lookupDead(path string) (metaindex.File, bool) {
	if s.dead == nil {
		return metaindex.File{}, false
	}
	file, found, _ := s.dead.Lookup(task.NoWait, path) // the index is complete
	return file, found
}

func (s *search) addLeftovers(ctx context.Context) error {
	isFolder := func(file metaindex.File) bool { return strings.HasSuffix(file.Path, "/") }
	if err := s.add(ctx, slices.Values(slices.DeleteFunc(slices.Clone(s.Leftovers), isFolder)), false); err != nil {
		return err
	}
	for _, folder := range s.Leftovers {
		if !isFolder(folder) || table.IsHidden(folder.Path) {
			continue
		}
		dir := place{s.table.Files().Folder(), strings.TrimSuffix(folder.Path, "/")}
		isLinked, err := s.isBehindLink(ctx, dir)
		if err != nil {
			return err
		}
		if !isLinked {
			s.report.folders[dir] = true
		}
	}
	return nil
}

// add reports those of some files that are stored, and that no guard protects.
func (s *search) add(ctx context.Context, files iter.Seq[metaindex.File], areOrphans bool) error {
	judge := func(file metaindex.File) (verdict, error) { return s.judge(ctx, file, areOrphans) }
	return task.Ordered(files, s.table.Workers(), judge, func(file metaindex.File, v verdict, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", file.Path, err)
		case v.why != "":
			s.leave(file.Path, v.why)
			return nil
		case v.isStored:
			s.report.Files = append(s.report.Files, File{Path: file.Path, Kind: file.Kind, Size: v.info.Size, IsOrphan: areOrphans, place: v.place, version: v.info.Version})
		}
		if v.store != nil { // also if the file is gone, since a crash may have left its folder
			s.report.folders[v.parent()] = false
		}
		return ctx.Err()
	})
}

// mayBeRegistered reports whether a folder's ancestor is still of use to a catalog that has it, of which the folder shows no trace.
func (s *search) mayBeRegistered(position int) bool {
	meta := s.past.latest
	if s.AllMetadata || s.table.Options().Catalog != nil || deletesOldMetadata(meta) {
		return false
	}
	if meta.Encrypted() {
		return s.past.isUsable[position]
	}
	// Java commits to the folder of a plain table, and takes the file before a gap for the newest.
	return !slices.Contains(s.past.isUsable[:position+1], false)
}

// addMetadata adds the ancestors from the newest that has anything dead on, the oldest first.
func (s *search) addMetadata(ctx context.Context) error {
	p := s.past
	var places []place
	if s.AllMetadata {
		p.kept = 0
		places = slices.Clone(p.uncommitted)
	}
	for _, file := range s.Leftovers {
		at := s.placeOfMetadata(file.Path)
		if s.table.Files().IsMetadata(file.Path) && !p.held[at] && !slices.Contains(p.ancestors, at) && !s.isCurrent(at) {
			places = append(places, at)
		}
	}
	for position, at := range slices.Backward(p.ancestors) {
		if s.mayBeRegistered(position) {
			continue
		}
		if position >= max(p.kept, s.waiting) {
			places = append(places, at)
		} else if position >= p.kept {
			s.leave(s.pathOfMetadata(at), "it leads to files that a commit under way may need: run this again in an hour")
		}
	}
	for _, at := range places {
		info, err := at.store.Stat(ctx, at.name)
		if store.IgnoreGone(err) != nil {
			return err
		}
		if err == nil {
			s.report.Files = append(s.report.Files, File{Path: s.pathOfMetadata(at), Kind: metaindex.Metadata, Size: info.Size, place: at, version: info.Version})
		}
	}
	return nil
}
