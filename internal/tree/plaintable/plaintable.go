// Package plaintable makes the files of .icefs/table and .icefs/lake: unencrypted
// Iceberg tables, made on demand, whose metadata points at a mount's decrypted files.
package plaintable

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strconv"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"icefs/cache"
	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/rewrite"
)

const (
	// Dir is where a mount shows the table.
	Dir = ".icefs/table"
	// HintName holds the number in MetadataName.
	HintName = "metadata/version-hint.text"

	// maxFile bounds a file that is made, since that is done in memory.
	maxFile = 1 << 30
)

// A Table is safe for concurrent use.
type Table struct {
	source *table.Table
	// mountpoint begins every location. In a Lake it is the Lake's folder.
	mountpoint string
	version    int
	*memory
	// lake is nil for .icefs/table.
	lake *Lake
	view rewrite.View
}

// memory holds what is known of the files that have been made. It refers to no version of the table.
type memory struct {
	cache  *cache.Cache
	making singleflight.Group
	made   *lru.Cache[string, description]
	ahead  ahead
	// prepared guards prepareQuery.
	prepared sync.Once
	// samples has, by style, whether its sample's size differs. Only an answer is kept.
	samples  sync.Map
	sampling singleflight.Group
}

func newMemory(blocks *cache.Cache, maxFiles int) *memory {
	made, _ := lru.New[string, description](maxFiles) // fails only for a size below 1
	return &memory{cache: blocks, made: made}
}

// New returns the plain table of a source that is mounted at mountpoint.
func New(source *table.Table, mountpoint string, blocks *cache.Cache) *Table {
	return &Table{source: source, mountpoint: mountpoint, version: VersionOf(source.Source().Name), memory: newMemory(blocks, math.MaxInt)}
}

// VersionOf returns the number in the name of a metadata file, or 1 if it has none.
func VersionOf(name string) int {
	_, base := store.Split(name)
	if version, _, numbered := tablemeta.VersionOf(base); numbered {
		return version
	}
	return 1
}

// MetadataName returns the name of the table's metadata file.
func (t *Table) MetadataName() string { return fmt.Sprintf("metadata/v%d.metadata.json", t.version) }

// A File is one that has been made. Only its size and digest are kept: its
// bytes live in the cache, and are made again if they have left it.
type File struct {
	description
	cache *cache.Cache
	make  maker
}

type maker func(context.Context, io.Writer) (rewrite.Stored, error)

type description struct {
	rewrite.Stored
	Digest  string
	cacheID string
}

// File makes the file with a name in the table's folder, unless that has been done.
func (t *Table) File(ctx context.Context, name string) (*File, error) {
	switch name {
	case HintName:
		return t.once(ctx, name, fromBytes(func(context.Context) ([]byte, error) { return []byte(strconv.Itoa(t.version)), nil }))
	case t.MetadataName():
		return t.once(ctx, name, fromBytes(t.metadata))
	}
	for _, path := range rewrite.Paths(name) {
		original, err := t.source.Files().Lookup(ctx, path)
		if err != nil {
			return nil, err
		}
		if rewrite.Changes(original) && rewrite.Name(original) == name {
			return t.Make(ctx, rewrite.ViewFile{File: original})
		}
	}
	return nil, fs.ErrNotExist
}

// Make makes a file that an engine has asked for, unless that has been done. rewrite.Changes must be true for it.
func (t *Table) Make(ctx context.Context, file rewrite.ViewFile) (*File, error) {
	for _, next := range t.ahead.ask(t.nameOf(file)) {
		inBackground(func(ctx context.Context) { _, _ = t.rewritten(ctx, next) })
	}
	return t.rewritten(ctx, file)
}

func (t *Table) nameOf(file rewrite.ViewFile) string {
	if t.lake != nil {
		return t.view.Name(file.Original(), file.Kind)
	}
	return rewrite.Name(file.File)
}

func (t *Table) rewritten(ctx context.Context, file rewrite.ViewFile) (*File, error) {
	length := statedLength(file.File, t.mountpoint)
	make := func(ctx context.Context, dst io.Writer) (rewrite.Stored, error) {
		if t.lake != nil {
			return t.view.Write(ctx, dst, t.source, file, describer{t})
		}
		if length > 0 || file.HoldsDeletes { // a list needs all of its other manifests
			if err := t.source.Files().Index().ReadAlone(ctx, file.Path); err != nil {
				return rewrite.Stored{}, err
			}
		}
		return rewrite.File(ctx, dst, t.source, file.File, target{t})
	}
	if length > 0 {
		return t.once(ctx, t.nameOf(file), padded(file.File, length, make))
	}
	return t.once(ctx, t.nameOf(file), make)
}

func fromBytes(content func(context.Context) ([]byte, error)) maker {
	return func(ctx context.Context, dst io.Writer) (rewrite.Stored, error) {
		data, err := content(ctx)
		if err == nil {
			_, err = dst.Write(data)
		}
		return rewrite.Stored{}, err
	}
}

// once makes a file for all who ask at the same time. A failure is not remembered.
func (t *Table) once(ctx context.Context, name string, make maker) (*File, error) {
	if known, found := t.made.Get(name); found {
		return &File{known, t.cache, make}, nil
	}
	outcome := t.making.DoChan(name, func() (any, error) {
		file := &File{cache: t.cache, make: make}
		data, stored, err := file.generate()
		if err != nil {
			return nil, err
		}
		file.Stored, file.Size, file.Digest = stored, int64(len(data)), digest(data)
		file.cacheID = t.source.Files().CacheID(file.Digest)
		// Whoever asks for a file's size is about to read it.
		reader := t.cache.NewReader(file.cacheID, source{file, data})
		defer reader.Close()
		_, _ = reader.ReadAt(context.Background(), []byte{0}, 0)
		t.made.Add(name, file.description)
		return file, nil
	})
	select {
	case result := <-outcome:
		file, _ := result.Val.(*File)
		return file, result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func newBuffer() *rewrite.Buffer {
	return &rewrite.Buffer{Limit: maxFile, Remedy: "use `icefs export`"}
}

func (f *File) generate() (data []byte, stored rewrite.Stored, err error) {
	buffer := newBuffer()
	err = task.Guard(func() (err error) {
		stored, err = f.make(context.Background(), buffer)
		return err
	})
	if fault.Of(err) == fault.Missing { // an engine could take an absent file for one that it may skip
		err = fault.Mark(fault.Unreadable, err)
	}
	return buffer.Data, stored, err
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// Open returns a reader of the file.
func (f *File) Open() *cache.Reader { return f.cache.NewReader(f.cacheID, source{file: f}) }

// A source is a File as one block. data is nil unless the bytes are at hand.
type source struct {
	file *File
	data []byte
}

func (s source) Size() int64                       { return s.file.Size }
func (s source) Block(int64) (int64, int64, error) { return 0, s.file.Size, nil }
func (s source) Remote() bool                      { return s.data == nil }

func (s source) ReadAt(p []byte, off int64) (n int, err error) {
	if s.data == nil {
		if s.data, _, err = s.file.generate(); err != nil {
			return 0, err
		}
		if digest(s.data) != s.file.Digest {
			return 0, errors.New("the table's files have changed since this was made from them: mount it again")
		}
	}
	return bytes.NewReader(s.data).ReadAt(p, off)
}
