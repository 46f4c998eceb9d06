package load

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/write/convert"
)

// maxDepth bounds the folders beneath one that is named, which links could make endless.
const maxDepth = 64

// A source is a file to append.
type source struct {
	// name is for messages. location is absolute, and keeps the folders that the user sees.
	name, location string
	// target is the location after any symlinks.
	target string
}

// findSources expands folders, and refuses a file that may hold rows that do not count.
// Like Hive, it passes over the names in them that begin with a dot or an underscore.
func (a *appender) findSources(ctx context.Context, names []string) (sources []source, err error) {
	seen, places := map[string]string{}, newSurroundings(a)
	var add func(name string, depth int) error
	add = func(name string, depth int) error {
		s := source{name: name, location: store.Absolute(name)}
		s.target = s.location
		if store.Scheme(s.location) == "file" {
			s.target = store.ResolvePath(s.location)
		}
		if earlier, isKnown := seen[s.target]; isKnown {
			return fmt.Errorf("%s is named twice, also as %s, which would double its rows: name it once", name, earlier)
		}
		seen[s.target] = name
		children, isFolder, err := a.list(ctx, s)
		switch {
		case err != nil:
			return err
		case !isFolder:
			sources = append(sources, s)
			return places.check(ctx, s)
		case depth > maxDepth:
			return fmt.Errorf("%s lies more than %d folders deep: name a folder nearer to the files", name, maxDepth)
		}
		places.listed[s.target] = children
		for _, child := range children {
			// Spark writes a column named _x as the folder _x=1.
			if isHidden := child[0] == '.' || child[0] == '_' && !strings.Contains(child, "="); !isHidden {
				if err := add(store.Join(name, child), depth+1); err != nil {
					return err
				}
			}
		}
		return nil
	}
	for _, name := range names {
		before := len(sources)
		if err := add(name, 0); err != nil {
			return nil, err
		} else if len(sources) == before {
			return nil, fmt.Errorf("%s holds no files: name Parquet files, or a folder of them", name)
		}
	}
	return sources, nil
}

// list returns the sorted names in a folder.
func (a *appender) list(ctx context.Context, s source) (names []string, isFolder bool, err error) {
	if store.Scheme(s.target) == "file" {
		info, err := os.Stat(s.name)
		if err != nil || info.Mode().IsRegular() {
			return nil, false, err
		} else if !info.IsDir() {
			return nil, false, fmt.Errorf("%s is not a regular file: save it to a disk first", s.name)
		}
		entries, err := os.ReadDir(s.name)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names, true, err
	}
	if path.Ext(s.target) == ".parquet" { // it may be a folder too, but whoever may read a file need not be allowed to list
		if file, err := a.Dialer.OpenFile(ctx, s.target); err == nil {
			return nil, false, file.Close()
		}
	}
	folder, err := a.Dialer.Open(ctx, s.target)
	if err != nil {
		return nil, false, err
	}
	entries, err := folder.List(ctx, "")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	slices.Sort(names)
	return names, len(names) > 0, err
}

// An openSource reports up to its size as progress, and stops at an interrupt.
type openSource struct {
	store.Object
	ctx      context.Context
	size     int64
	progress task.Progress
	read     atomic.Int64
}

func (a *appender) open(ctx context.Context, s source) (*openSource, error) {
	object, err := a.Dialer.OpenFile(ctx, s.target)
	if err != nil {
		return nil, err
	}
	return &openSource{Object: object, ctx: ctx, size: object.Info().Size, progress: a.Progress}, nil
}

func (o *openSource) ReadAt(p []byte, off int64) (int, error) {
	if err := o.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := o.Object.ReadAt(p, off)
	o.advance(int64(n))
	return n, err
}

func (o *openSource) advance(n int64) {
	total := o.read.Add(n)
	o.progress.Advance(min(total, o.size) - min(total-n, o.size))
}

// checkUnchanged follows the reading of a file. Statistics of other rows than those stored would hide rows from queries.
func (a *appender) checkUnchanged(ctx context.Context, in *input) error {
	object, err := a.Dialer.OpenFile(ctx, in.target)
	if err != nil {
		return err
	}
	defer func() { _ = object.Close() }()
	if object.Info().Version != in.version {
		return convert.ErrChanged
	}
	return nil
}
