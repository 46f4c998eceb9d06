package keyrecord

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/keymeta"
)

const (
	// listingTTL is how long Find trusts a listing of the records in an object store, and a record that it has read there.
	listingTTL = time.Minute
	// recentTTL is how long it trusts those on a disk.
	recentTTL = 2 * time.Second
	maxKnown  = 1 << 14
)

// ErrGone says that a file went while Of looked for its record.
var ErrGone = fmt.Errorf("it has just been renamed or removed: %w", fs.ErrNotExist)

// A Set is the records of one table's folder. It is safe for concurrent use.
//
// Each version of a file has a record of its own. Writing the new record, then
// the file, and then removing the old record leaves a key for whichever
// version a crash, or another host, leaves in place.
type Set struct {
	folder store.Store
	ring   *keymeta.Ring
	names  *names
	known  *lru.Cache[string, knownEntry] // by path
	// used is set once a mount is known to have written to a remote folder.
	used atomic.Bool
	// onlyWritten has when a path was last seen to be in FilesDir alone.
	onlyWritten *lru.Cache[string, time.Time]

	masterKeyID atomic.Pointer[string]
	rewraps     *lru.Cache[string, WrappedKEK] // by name
	// engineRecords has those that were stored from here, by name. A commit soon asks for them again.
	engineRecords *lru.Cache[string, Record]
}

type knownEntry struct {
	record  *Record
	keyErr  error
	version string
	expires time.Time
}

// NewSet returns the records in a table's folder. ring is used only to reach the KMS.
func NewSet(folder store.Store, ring *keymeta.Ring) *Set {
	known, _ := lru.New[string, knownEntry](maxKnown) // fails only for a size below 1
	rewraps, _ := lru.New[string, WrappedKEK](1 << 8)
	onlyWritten, _ := lru.New[string, time.Time](maxKnown)
	engineRecords, _ := lru.New[string, Record](1 << 8)
	return &Set{engineRecords: engineRecords, folder: folder, ring: ring.WithEntries(nil), names: newNames(folder), known: known, onlyWritten: onlyWritten, rewraps: rewraps}
}

// Refresh makes Find see the records that other mounts have written until a moment ago.
func (s *Set) Refresh(ctx context.Context) error { return s.names.refresh(ctx, recentTTL) }

// Find returns the record of what is at a path, or nil if no mount is known to have made it. For
// most such paths it needs no request. It may lag behind other mounts. Do not change the result.
func (s *Set) Find(ctx context.Context, path string) (*Record, error) {
	if err := s.names.refresh(ctx, s.findTTL()); err != nil || len(s.names.of(path)) == 0 {
		return nil, err
	}
	info, err := s.Shown().Stat(ctx, path)
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	record, err := s.Of(ctx, path, info)
	if errors.Is(err, ErrGone) {
		return nil, nil
	}
	return record, err
}

func (s *Set) findTTL() time.Duration {
	if s.folder.Capabilities().Slow {
		return listingTTL
	}
	return recentTTL
}

// Prefetch reads the records of a folder's entries at once, where each takes a request. A failure is left for Find to meet.
func (s *Set) Prefetch(ctx context.Context, dir string, infos []store.Info, workers int) {
	if !s.folder.Capabilities().Slow {
		return
	}
	find := func(info store.Info) (*Record, error) { return s.Find(ctx, path.Join(dir, info.Name)) }
	_ = task.Ordered(slices.Values(infos[:min(len(infos), maxKnown)]), workers, find, func(store.Info, *Record, error) error { return ctx.Err() })
}

// Of is Find that also knows of a record which no listing has shown yet. info describes what is at the path.
func (s *Set) Of(ctx context.Context, path string, info store.Info) (*Record, error) {
	if known, found := s.known.Get(path); found && known.version == info.Version && time.Now().Before(known.expires) {
		return known.record, known.keyErr
	}
	entry := &Entry{Path: path, Info: info}
	// A path's only record is taken on trust if its length fits, which saves a request.
	if tags := s.names.of(path); len(tags) == 1 && s.folder.Capabilities().Slow && info.IsDir == (tags[0] == DirTag) {
		if _, err := s.readRecord(ctx, entry, tags[0]); err != nil {
			return nil, err
		}
	}
	if entry.Record == nil || !info.IsDir && entry.Record.Key.FileLength != info.Size {
		var err error
		entry, err = s.Open(ctx, path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, ErrGone
		} else if err != nil {
			return nil, ignoreAbsent(err)
		}
		entry.Close()
	}
	s.remember(entry)
	return entry.Record, entry.KeyErr
}

func (s *Set) remember(entry *Entry) {
	ttl := recentTTL
	neverGainsOne := entry.Record == nil && entry.KeyErr == nil && !entry.IsDir
	if neverGainsOne || entry.Record != nil && s.folder.Capabilities().Slow {
		ttl = listingTTL
	}
	s.known.Add(entry.Path, knownEntry{entry.Record, entry.KeyErr, entry.Version, time.Now().Add(ttl)})
}

// Put makes a record durable.
func (s *Set) Put(ctx context.Context, record *Record) error {
	data, err := record.marshal(ctx, s.ring)
	if err != nil {
		return err
	}
	defer s.known.Remove(record.Path)
	defer s.names.add(record.Name())
	return store.WriteFile(ctx, s.folder, record.Name(), store.CreateOptions{Replace: true}, data)
}

// Remove deletes a record whose file is gone. One that stays behind does no harm.
func (s *Set) Remove(ctx context.Context, record *Record) error {
	if err := s.folder.Remove(ctx, record.Name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.known.Remove(record.Path)
	s.names.remove(record.Name())
	return nil
}
