package keyrecord

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/store"
)

// MaxRaces is how often to try again when other mounts keep replacing a file.
const MaxRaces = 100

// ErrMissing is the KeyErr of a file that, by its name and its envelope, only a mount can have written.
var ErrMissing = errors.New("it was written through a mount, and its key record is missing")

// ErrInTheWay is the KeyErr of a file that no mount wrote, and that lies at a written file's path.
var ErrInTheWay = fault.New(fault.NoKey, "it hides a file that was written through a mount")

// An Entry is what is stored at a path, with the record of that very version.
// If no mount made it, Record and KeyErr are both nil.
type Entry struct {
	Path string
	// Stored is its name in the table's folder: StoredName(Path), or Path itself.
	Stored string
	// HidesExposed says that an older version still lies at Path itself.
	HidesExposed bool
	store.Info
	// Object is nil for a folder.
	Object store.Object
	// Tag is the version's own. It differs from the Record's if the file was damaged or swapped.
	Tag    string
	Record *Record
	// KeyErr says why there is no Record of something that a mount made.
	KeyErr error
}

// Exposed reports whether it lies at its own path, where orphan cleanup would delete it.
func (e *Entry) Exposed() bool { return e.Stored == e.Path }

// Close closes the Object. The entry may be nil.
func (e *Entry) Close() {
	if e != nil && e.Object != nil {
		_ = e.Object.Close()
	}
}

// Open asks the store what is at a path, and so sees at once what another mount has written.
func (s *Set) Open(ctx context.Context, path string) (*Entry, error) {
	at, err := s.locate(ctx, path)
	if err != nil {
		return nil, err
	}
	info := at.info
	if info.IsDir {
		entry := &Entry{Path: path, Stored: at.name, Info: info, Tag: DirTag}
		_, err := s.readRecord(ctx, entry, DirTag)
		return entry, err
	}
	if info.IsLink { // no mount makes one
		return &Entry{Path: path, Stored: at.name, Info: info}, nil
	}
	// A record goes when its version is replaced. So one is missing only if the same version is still there afterwards.
	var missed string
	for range MaxRaces {
		entry, isAGS1, err := s.openFile(ctx, path, at)
		if err != nil {
			return nil, err
		}
		found := false
		if isAGS1 {
			found, err = s.readRecord(ctx, entry, entry.Tag)
		}
		if err == nil && !found && isAGS1 && entry.Tag != missed {
			missed = entry.Tag
			entry.Close()
			continue
		}
		if err == nil && !found {
			err = s.explainMissingRecord(ctx, entry, isAGS1)
		}
		if err != nil {
			entry.Close()
			return nil, err
		}
		s.remember(entry)
		return entry, nil
	}
	return nil, fmt.Errorf("%s is replaced faster than it can be read: try again", s.folder.URI(path))
}

func (s *Set) openFile(ctx context.Context, path string, at location) (entry *Entry, isAGS1 bool, err error) {
	object, stored, err := s.openAt(ctx, path, at)
	if err != nil {
		return nil, false, err
	}
	entry = &Entry{Path: path, Stored: stored, HidesExposed: at.hidesExposed, Info: object.Info(), Object: object}
	if entry.Tag, isAGS1, err = readTag(object); err != nil {
		entry.Close()
		return nil, false, err
	}
	return entry, isAGS1, nil
}

const (
	headerSize, nonceSize = 8, 12
	// TagEnd is how many of a file's first bytes TagOf reads.
	TagEnd = headerSize + nonceSize
)

// TagOf returns the tag of a stored AGS1 file.
func TagOf(file io.ReaderAt) (string, error) {
	tag, _, err := readTag(file)
	return tag, err
}

func readTag(file io.ReaderAt) (tag string, isAGS1 bool, err error) {
	start := make([]byte, TagEnd)
	if _, err := file.ReadAt(start, 0); err != nil && err != io.EOF {
		return "", false, err
	}
	return hex.EncodeToString(start[headerSize:]), string(start[:4]) == "AGS1", nil
}

// readRecord sets an entry's Record or KeyErr, if its path has a record with a tag.
func (s *Set) readRecord(ctx context.Context, entry *Entry, tag string) (found bool, err error) {
	name := recordName(entry.Path, tag)
	data, _, err := store.ReadFile(ctx, s.folder, name, maxRecordSize)
	switch {
	case errors.Is(err, store.ErrTooLarge):
		entry.KeyErr = fault.Mark(fault.NoKey, err)
		return true, nil
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission) && !slices.Contains(s.names.of(entry.Path), tag):
		return false, nil // a bucket that cannot be listed refuses what is absent
	case err != nil:
		return false, cmp.Or(ctx.Err(), err)
	}
	s.names.add(name)
	entry.Record, entry.KeyErr = s.parse(ctx, data, entry.Path, tag)
	return true, ctx.Err()
}

// explainMissingRecord judges a file that has no record under its own tag.
func (s *Set) explainMissingRecord(ctx context.Context, entry *Entry, isAGS1 bool) error {
	if err := s.names.refresh(ctx, listingTTL); err != nil {
		return err
	}
	if entry.Exposed() && len(s.names.of(entry.Path)) > 0 {
		if _, err := s.folder.Stat(ctx, StoredName(entry.Path)); err == nil {
			entry.KeyErr = fmt.Errorf("%w, which is stored as %s: move it away", ErrInTheWay, StoredName(entry.Path))
			return nil
		}
	}
	// Its beginning was damaged, or it was swapped. Any record of the path then makes reading it an error.
	for _, tag := range s.names.of(entry.Path) {
		if tag == DirTag {
			continue
		}
		if found, err := s.readRecord(ctx, entry, tag); found || err != nil {
			return err
		}
	}
	dir, _ := store.Split(entry.Path)
	switch {
	case !isAGS1:
	case s.names.hasTag(entry.Tag):
		entry.KeyErr = fault.New(fault.NoKey, "it was written through a mount under another name, to which its key is bound: "+
			"move it back (%s/*-%s.json has that name), and rename it through a mount", Dir, entry.Tag)
	case !entry.Exposed() || !couldBeTables(entry.Path) || slices.Contains(s.names.of(dir), DirTag):
		entry.KeyErr = fault.New(fault.NoKey, "%w: restore %s, or remove the file through `icefs mount --rw`", ErrMissing, recordName(entry.Path, entry.Tag))
	}
	return nil
}

// couldBeTables reports whether Iceberg gives such names to AGS1 files. Those may be what a failed commit has left.
func couldBeTables(name string) bool {
	return strings.HasPrefix(name, "metadata/") || slices.Contains([]string{".avro", ".puffin", ".stats", ".orc"}, path.Ext(name))
}
