package keyrecord

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"icefs/internal/fault"
	"icefs/internal/store"
	"icefs/keymeta"
)

// listingTTL is how long another host's new file may go unnoticed by stat. Opening it does not wait for that.
const listingTTL = time.Minute

// A Set is the records of one table's folder. It is safe for concurrent use.
//
// Each version of a file has a record of its own. Writing the new record, then
// the file, and then removing the old record leaves a key for whichever
// version a crash, or another host, leaves in place.
type Set struct {
	folder store.Store
	ring   *keymeta.Ring
	known  *lru.Cache[string, knownRecord] // by path

	listing chan struct{} // a lock for the one who lists, which waiters can give up on
	mu      sync.Mutex
	tags    map[string][]string // by pathHash
	// added holds the records that were put while a listing was under way.
	added  []*Record
	listed time.Time
}

type knownRecord struct {
	*Record
	version string
	at      time.Time
}

// NewSet returns the records in a table's folder. ring is used only to reach the KMS.
func NewSet(folder store.Store, ring *keymeta.Ring) *Set {
	known, _ := lru.New[string, knownRecord](1 << 14) // fails only for a size below 1
	return &Set{folder: folder, ring: ring.WithEntries(nil), known: known, listing: make(chan struct{}, 1), tags: map[string][]string{}}
}

// Find returns the record of what is at a path, or nil if no mount made it.
// For most such paths it needs no request. Do not change the result.
func (s *Set) Find(ctx context.Context, path string) (*Record, error) {
	tags, err := s.tagsOf(ctx, path)
	if err != nil || len(tags) == 0 {
		return nil, err
	}
	info, err := s.folder.Stat(ctx, path)
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	if known, found := s.known.Get(path); found && known.version == info.Version && known.IsDir() == info.IsDir && time.Since(known.at) < listingTTL {
		return known.Record, nil
	}
	return s.read(ctx, path, info.IsDir, tags)
}

// Recheck is Find that asks the store, and so sees at once what another host has written.
func (s *Set) Recheck(ctx context.Context, path string) (*Record, error) {
	tags, err := s.tagsOf(ctx, path)
	if err != nil {
		return nil, err
	}
	info, err := s.folder.Stat(ctx, path)
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	return s.read(ctx, path, info.IsDir, tags)
}

// ignoreAbsent also passes over a refusal, which is how a bucket that cannot be listed says absent.
func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

func (s *Set) read(ctx context.Context, path string, isDir bool, tags []string) (*Record, error) {
	candidates, version := []string{dirTag}, ""
	if !isDir {
		object, err := s.folder.Open(ctx, path)
		if err != nil {
			return nil, ignoreAbsent(err)
		}
		tag, err := TagOf(object)
		if _ = object.Close(); err != nil {
			return nil, err
		}
		// If no record has the file's own tag, its beginning was damaged or it was
		// replaced. Any record of the path then makes reading it an error.
		candidates = slices.DeleteFunc(append([]string{tag}, tags...), func(tag string) bool { return tag == dirTag })
		version = object.Info().Version
	}
	for _, tag := range candidates {
		data, _, err := store.ReadFile(ctx, s.folder, recordName(path, tag), maxRecordSize)
		switch {
		case errors.Is(err, store.ErrTooLarge):
			return nil, fault.Mark(fault.NoKey, err)
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission) && !slices.Contains(tags, tag):
			continue
		case err != nil:
			return nil, cmp.Or(ctx.Err(), err)
		}
		record, err := parse(ctx, data, path, tag, s.ring)
		if err != nil {
			return nil, err
		}
		s.note(record)
		s.known.Add(path, knownRecord{record, version, time.Now()})
		return record, nil
	}
	return nil, nil
}

// TagOf returns the tag of a stored AGS1 file.
func TagOf(file io.ReaderAt) (string, error) {
	const headerSize, nonceSize = 8, 12
	nonce := make([]byte, nonceSize)
	if _, err := file.ReadAt(nonce, headerSize); err != nil && err != io.EOF {
		return "", err
	}
	return hex.EncodeToString(nonce), nil
}

// Put makes a record durable.
func (s *Set) Put(ctx context.Context, record *Record) error {
	data, err := record.marshal(ctx, s.ring)
	if err != nil {
		return err
	}
	defer s.known.Remove(record.Path)
	defer s.note(record)
	return store.WriteFile(ctx, s.folder, record.Name(), store.CreateOptions{Replace: true}, data)
}

// Remove deletes a record whose file is gone. One that stays behind does no harm.
func (s *Set) Remove(ctx context.Context, record *Record) error {
	if err := s.folder.Remove(ctx, record.Name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.known.Remove(record.Path)
	s.mu.Lock()
	defer s.mu.Unlock()
	hash, tag, _ := splitName(record.Name())
	if s.tags[hash] = slices.DeleteFunc(slices.Clone(s.tags[hash]), func(t string) bool { return t == tag }); len(s.tags[hash]) == 0 {
		delete(s.tags, hash)
	}
	return nil
}

func (s *Set) note(record *Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	addTag(s.tags, record.Name())
	if len(s.listing) > 0 {
		s.added = append(s.added, record)
	}
}

func splitName(name string) (hash, tag string, ok bool) {
	_, name = store.Split(name)
	name, isJSON := strings.CutSuffix(name, ".json")
	hash, tag, ok = strings.Cut(name, "-")
	return hash, tag, ok && isJSON
}

func addTag(tags map[string][]string, name string) {
	if hash, tag, ok := splitName(name); ok && !slices.Contains(tags[hash], tag) {
		tags[hash] = append(slices.Clip(tags[hash]), tag)
	}
}

// tagsOf returns the tags of a path's records, from one listing that serves all paths.
func (s *Set) tagsOf(ctx context.Context, path string) ([]string, error) {
	lookUp := func() (tags []string, fresh bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.tags) > 0 {
			tags = s.tags[pathHash(path)]
		}
		return tags, time.Since(s.listed) < listingTTL
	}
	if tags, fresh := lookUp(); fresh {
		return tags, nil
	}
	select {
	case s.listing <- struct{}{}:
		defer func() { <-s.listing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if _, fresh := lookUp(); !fresh {
		if err := s.list(ctx); err != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
	}
	tags, _ := lookUp()
	return tags, nil
}

func (s *Set) list(ctx context.Context) error {
	entries, err := s.folder.List(ctx, Dir)
	if ignoreAbsent(err) != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.Is(err, fs.ErrPermission) { // then what Recheck has found is all there is to know
		s.tags = map[string][]string{}
	}
	for _, entry := range entries {
		addTag(s.tags, entry.Name)
	}
	for _, record := range s.added {
		addTag(s.tags, record.Name())
	}
	s.added, s.listed = nil, time.Now()
	return nil
}
