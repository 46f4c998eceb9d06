package sweep

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"path"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/write/commit"
	"icefs/metaindex"
)

// IsEmpty reports whether there is nothing to delete.
func (r Report) IsEmpty() bool { return len(r.Files) == 0 }

// carryOut begins on a kind of file only once all that it leads to is gone.
func (r Report) carryOut(ctx context.Context, c *commit.Commit, options Options) (Report, error) {
	if options.Progress == nil {
		options.Progress = task.NoProgress{}
	}
	options.Progress.Expect(int64(len(r.Files)))
	done := Report{Left: r.Left, Snapshots: r.Snapshots}
	leaders := []metaindex.Kind{metaindex.Manifest, metaindex.ManifestList, metaindex.Metadata}
	remove := func(stage, workers int) error {
		files := func(yield func(File) bool) {
			for _, file := range r.Files {
				if slices.Index(leaders, file.Kind)+1 == stage && !yield(file) {
					return
				}
			}
		}
		var failure error
		untilFailure := func(yield func(File) bool) {
			files(func(file File) bool { return failure == nil && yield(file) })
		}
		work := func(file File) ([]File, error) { return file.removeWithChecksum(ctx, options.Hash) }
		// Those under way at a failure must still be reported.
		_ = task.Ordered(untilFailure, workers, work, func(file File, removed []File, err error) error {
			done.Files = append(done.Files, removed...)
			options.Progress.Advance(1)
			if err != nil && failure == nil {
				failure = fmt.Errorf("%s cannot be deleted: %w", file.Path, err)
			}
			return nil
		})
		return failure
	}
	if err := remove(0, c.Table.Workers()); err != nil {
		return done, err
	}
	for dir := range r.folders {
		dir.removeIfEmpty(ctx)
	}
	for stage := 1; stage < len(leaders); stage++ {
		if err := remove(stage, c.Table.Workers()); err != nil {
			return done, err
		}
	}
	if !slices.ContainsFunc(r.Files, func(file File) bool { return file.Kind == metaindex.Metadata }) {
		return done, nil
	}
	if err := c.FreshenHint(ctx); err != nil {
		return done, err
	}
	err := remove(len(leaders), 1)
	return done, err
}

// removeWithChecksum takes Hadoop's checksum first, since nothing else leads to that. It returns the files that it deleted.
func (f File) removeWithChecksum(ctx context.Context, withHash bool) (removed []File, _ error) {
	files := []File{f}
	if at := f.checksum(); at.store != nil {
		info, err := at.store.Stat(ctx, at.name)
		if ignoreAbsent(err) != nil {
			return nil, err
		}
		if err == nil {
			files = []File{{Path: path.Join(path.Dir(f.Path), info.Name), Size: info.Size, place: at}, f}
		}
	}
	for _, file := range files {
		err := ctx.Err()
		if err == nil && withHash {
			file.SHA256, err = file.hash(ctx)
		}
		if err == nil {
			err = file.remove(ctx)
		}
		if ignoreAbsent(err) != nil {
			return removed, err
		}
		if err == nil {
			removed = append(removed, file)
		}
	}
	return removed, nil
}

// checksum returns where Hadoop keeps a local file's checksum, or nothing.
func (p place) checksum() place {
	if p.store.Capabilities().Disk == nil {
		return place{}
	}
	return place{p.store, path.Join(path.Dir(p.name), "."+path.Base(p.name)+".crc")}
}

func (p place) parent() place {
	dir, _ := store.Split(p.name)
	return place{p.store, dir}
}

func (p place) remove(ctx context.Context) error {
	if p.store == nil {
		return nil
	}
	return p.store.Remove(ctx, p.name)
}

func (p place) hash(ctx context.Context) (string, error) {
	object, err := p.store.Open(ctx, p.name)
	if err != nil {
		return "", err
	}
	defer func() { _ = object.Close() }()
	hash, size := sha256.New(), object.Info().Size
	_, err = io.CopyBuffer(hash, io.NewSectionReader(object, 0, size), make([]byte, min(size+1, 4<<20)))
	return hex.EncodeToString(hash.Sum(nil)), err
}

// removeIfEmpty removes a folder and those above it, whose names hold partition values. A store refuses one that is not empty.
func (p place) removeIfEmpty(ctx context.Context) {
	for dir := p; !dir.store.Capabilities().Flat && !slices.Contains([]string{"", "data", "metadata"}, dir.name); dir = dir.parent() {
		info, err := dir.store.Stat(ctx, dir.name)
		if err == nil && info.IsDir && !info.IsLink {
			err = dir.remove(ctx)
		}
		if ignoreAbsent(err) != nil {
			return
		}
	}
}
