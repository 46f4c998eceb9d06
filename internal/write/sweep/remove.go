package sweep

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/write/commit"
	"icefs/metaindex"
)

// IsEmpty reports whether there is no file to delete.
func (r Report) IsEmpty() bool { return len(r.Files) == 0 }

// A stage begins only once the one before it is complete.
type stage int

const (
	checksums stage = iota // nothing but its file leads to one
	contents
	manifests
	lists
	metadataFiles
)

func (f File) stage() stage {
	switch {
	case f.isChecksum:
		return checksums
	case f.Kind == metaindex.Manifest:
		return manifests
	case f.Kind == metaindex.ManifestList:
		return lists
	case f.Kind == metaindex.Metadata:
		return metadataFiles
	}
	return contents
}

func (r Report) carryOut(ctx context.Context, c *commit.Commit, options Options) (Report, error) {
	done := Report{Left: r.Left, Snapshots: r.Snapshots}
	err := r.complete(ctx, c.Table.Workers(), options.Hash)
	if err == nil && options.BeforeDelete != nil {
		err = options.BeforeDelete(r)
	}
	if err != nil {
		return done, err
	}
	if options.Progress == nil {
		options.Progress = task.NoProgress{}
	}
	options.Progress.Expect(int64(len(r.Files)))
	for now := checksums; now <= metadataFiles; now++ {
		files, workers := slices.DeleteFunc(slices.Clone(r.Files), func(file File) bool { return file.stage() != now }), c.Table.Workers()
		if now == metadataFiles && len(files) > 0 {
			workers = 1
			if err := c.FreshenHint(ctx); err != nil {
				return done, err
			}
		}
		if err := done.remove(ctx, files, workers, options.Progress); err != nil {
			return done, err
		}
		if now == contents {
			r.removeEmptyFolders(ctx)
		}
	}
	return done, nil
}

// complete adds Hadoop's checksum files, and the hashes if they are wanted.
func (r *Report) complete(ctx context.Context, workers int, withHash bool) error {
	found := r.Files
	r.Files = nil
	work := func(file File) (files []File, err error) {
		files, err = file.withChecksum(ctx)
		for i := 0; i < len(files) && withHash && err == nil; i++ {
			files[i].SHA256, err = files[i].hash(ctx)
			err = store.IgnoreGone(err)
		}
		return files, err
	}
	seen := map[string]bool{} // a checksum may also be among the Leftovers
	return task.Ordered(slices.Values(found), workers, work, func(_ File, files []File, err error) error {
		r.Files = append(r.Files, slices.DeleteFunc(files, func(file File) bool { return !isNew(seen, file.Path) })...)
		return cmp.Or(err, ctx.Err())
	})
}

func (f File) withChecksum(ctx context.Context) ([]File, error) {
	at := f.checksum()
	if at.store == nil {
		return []File{f}, nil
	}
	info, err := at.store.Stat(ctx, at.name)
	if err != nil || info.IsDir || info.IsLink {
		return []File{f}, store.IgnoreGone(err)
	}
	return []File{f, {Path: path.Join(path.Dir(f.Path), info.Name), Size: info.Size, place: at, isChecksum: true}}, nil
}

// remove deletes files, and adds them to the report: at a failure, also those that were under way.
func (r *Report) remove(ctx context.Context, files []File, workers int, progress task.Progress) (failure error) {
	untilFailure := func(yield func(File) bool) {
		for _, file := range files {
			if failure != nil || ctx.Err() != nil || !yield(file) {
				return
			}
		}
	}
	work := func(file File) (struct{}, error) { return struct{}{}, file.remove(ctx) }
	_ = task.Ordered(untilFailure, workers, work, func(file File, _ struct{}, err error) error {
		progress.Advance(1)
		if err == nil {
			r.Files = append(r.Files, file)
		} else if store.IgnoreGone(err) != nil {
			failure = cmp.Or(failure, fmt.Errorf("%s cannot be deleted: %w", file.Path, err))
		}
		return nil
	})
	return cmp.Or(failure, ctx.Err())
}

// checksum returns where Hadoop keeps a local file's checksum, or nothing.
func (p place) checksum() place {
	if p.store.Capabilities().Disk == nil {
		return place{}
	}
	return place{p.store, store.ChecksumOf(p.name)}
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

// removeEmptyFolders goes on upwards, since the names hold partition values. A failure leaves only an empty folder.
func (r Report) removeEmptyFolders(ctx context.Context) {
	for dir, isNamed := range r.folders {
		if dir.store.Capabilities().Flat && !isNamed { // few writers make markers, and looking for one costs two requests
			continue
		}
		for !slices.Contains([]string{"", "data", "metadata"}, dir.name) && dir.removeIfEmpty(ctx) {
			dir = dir.parent()
		}
	}
}

func (p place) removeIfEmpty(ctx context.Context) (isGone bool) {
	if p.store.Capabilities().Flat {
		infos, err := p.store.List(ctx, p.name)
		return store.IgnoreGone(err) == nil && len(infos) == 0 && store.IgnoreGone(store.Delete(ctx, p.store, p.name, true)) == nil
	}
	info, err := p.store.Stat(ctx, p.name)
	if err == nil && info.IsDir && !info.IsLink {
		return store.IgnoreGone(p.remove(ctx)) == nil // which fails unless it is empty
	}
	return errors.Is(err, fs.ErrNotExist)
}
