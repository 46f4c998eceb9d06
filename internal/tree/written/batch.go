package written

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table/envelope"
	"icefs/internal/table/keyrecord"
	"icefs/internal/write/adopt"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/uncommitted"
)

// clearingTimeout bounds what is done for one file once its commit has an outcome.
const clearingTimeout = time.Minute

// A Batch gives one commit the files that an engine wrote for it. It is safe for concurrent use.
// Its twins stay claimed until Release or Abandon, and so for good if the commit's outcome is unknown.
type Batch struct {
	engines *Engines
	turns   pathLocks

	mu      sync.Mutex
	claimed map[string]*keyrecord.Entry // closed, by path
}

var _ adopt.Files = (*Batch)(nil)

// Begin returns the files for one commit.
func (e *Engines) Begin() *Batch { return &Batch{engines: e, claimed: map[string]*keyrecord.Entry{}} }

// openPublished opens a file as it is now, though the engine may not have closed it yet.
func (e *Engines) openPublished(ctx context.Context, path string) (*keyrecord.Entry, error) {
	if e.checkName(ctx, path) != nil {
		return nil, update.Invalidf("%q is not a name that an engine's file can have", path)
	}
	if h := e.joinDraft(path); h != nil {
		err := h.Sync(ctx)
		h.Close()
		if err != nil {
			return nil, fmt.Errorf("%s cannot be stored: %w", path, err)
		}
	}
	entry, err := e.engineRecords().OpenFile(ctx, path)
	if err == nil && entry.KeyErr != nil {
		entry.Close()
		err = entry.KeyErr
	}
	return entry, explain(path, err)
}

// explain makes a refusal of any failure that will not pass.
func explain(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return update.Invalidf("%s is not among the files that engines have written for this table and not yet committed", path)
	case err != nil && !fault.Transient(err):
		return update.Invalidf("%s: %v", path, err)
	}
	return err
}

// Open returns a file's plaintext.
func (b *Batch) Open(ctx context.Context, path string) (adopt.File, error) {
	entry, err := b.engines.openPublished(ctx, path)
	if err != nil {
		return nil, err
	}
	opened, err := b.engines.openContent(ctx, entry)
	if damaged, isDamaged := opened.(damagedContent); isDamaged {
		err = damaged.err
	}
	if err != nil {
		return nil, explain(path, err)
	}
	return batchFile{ctx, opened, entry.Record.Size()}, nil
}

type batchFile struct {
	ctx     context.Context
	content content
	size    int64
}

func (f batchFile) ReadAt(p []byte, off int64) (int, error) { return f.content.ReadAt(f.ctx, p, off) }
func (f batchFile) Size() int64                             { return f.size }

func (f batchFile) Close() error {
	f.content.Close()
	return nil
}

// Twin claims a data file, and returns its twin. A second call gives the same.
func (b *Batch) Twin(ctx context.Context, path string) (adopt.Twin, error) {
	unlock, err := b.turns.lock(ctx, path)
	if err != nil {
		return adopt.Twin{}, err
	}
	defer unlock()
	b.mu.Lock()
	entry := b.claimed[path]
	b.mu.Unlock()
	if entry == nil {
		entry, err = b.claim(ctx, path)
		if err != nil {
			return adopt.Twin{}, err
		}
	}
	twin := entry.Record.Twin
	return adopt.Twin{
		Location: twin.Location, Key: twin.Key, SplitOffsets: twin.SplitOffsets, Format: twin.Format,
		PlainSize: entry.Record.Size(), Rows: twin.Rows,
	}, nil
}

func (b *Batch) claim(ctx context.Context, path string) (*keyrecord.Entry, error) {
	entry, err := b.engines.openPublished(ctx, path)
	if err != nil {
		return nil, err
	}
	defer entry.Close()
	var plain *envelope.File
	if entry.Record.Twin == nil {
		plain, err = envelope.Open(store.InSpans(entry.Object), envelope.Spec{Key: entry.Record.Key})
		if err != nil {
			return nil, explain(path, err)
		}
	}
	if err := uncommitted.Take(ctx, b.engines.table.Load(), entry.Record, plain); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.claimed[path] = entry
	return entry, nil
}

func (b *Batch) takeClaimed() map[string]*keyrecord.Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	claimed := b.claimed
	b.claimed = map[string]*keyrecord.Entry{}
	return claimed
}

// Abandon gives back the claims of a commit that has surely not landed. After Release it does nothing.
func (b *Batch) Abandon(ctx context.Context) {
	claimed := b.takeClaimed()
	b.engines.clearEach(ctx, slices.Collect(maps.Keys(claimed)), func(ctx context.Context, path string) error {
		return uncommitted.Unclaim(ctx, b.engines.table.Load(), claimed[path].Record)
	})
}

// Release clears away, in the background, the files of a commit that has landed, and Hadoop's checksums of them.
func (b *Batch) Release(ctx context.Context, paths []string) {
	e, claimed := b.engines, b.takeClaimed()
	paths = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(paths), maps.Keys(claimed)))))
	e.background.Go(func() {
		e.clearEach(ctx, paths, func(ctx context.Context, path string) (err error) {
			if entry := claimed[path]; entry != nil {
				err = e.releaseClaimed(ctx, entry)
			} else {
				err = e.Remove(ctx, path, false)
			}
			return cmp.Or(store.IgnoreGone(err), store.IgnoreGone(e.Remove(ctx, store.ChecksumOf(path), false)))
		})
	})
}

// releaseClaimed removes the version that was committed, unless it has been unlinked or replaced, and then its record.
func (e *Engines) releaseClaimed(ctx context.Context, committed *keyrecord.Entry) error {
	unlock, err := e.lockForChange(ctx, committed.Path)
	if err != nil {
		return err
	}
	defer unlock()
	info, err := e.store().Stat(ctx, committed.Stored)
	if err == nil && info.Version == committed.Version {
		err = e.deleteStored(ctx, committed)
		e.moveOpenFiles(committed.Path, "", nil)
	}
	if store.IgnoreGone(err) != nil {
		return err
	}
	return uncommitted.Release(ctx, e.table.Load(), committed.Record)
}

// clearEach outlives the request. It only warns of a failure, which leaves work for the cleaner.
func (e *Engines) clearEach(ctx context.Context, paths []string, do func(context.Context, string) error) {
	t := e.table.Load()
	work := func(path string) (struct{}, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), clearingTimeout)
		defer cancel()
		return struct{}{}, do(ctx, path)
	}
	err := task.Ordered(slices.Values(paths), t.Workers(), work, func(_ string, _ struct{}, err error) error {
		if err == syscall.EPERM { // no file has such a name
			return nil
		}
		return err // the store would fail the rest too, and slowly
	})
	if err != nil {
		t.Log().Warn("some files that an engine wrote for a commit stay until they are cleaned away", "error", err)
	}
}
