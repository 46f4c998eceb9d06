package hdfsstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/colinmarc/hdfs/v2"

	"icefs/internal/store"
)

type folder struct {
	cluster  *cluster
	location string
	root     string
}

func (f *folder) URI(name string) string { return store.Join(f.location, name) }
func (f *folder) Close() error           { return nil }

func (f *folder) Capabilities() store.Capabilities {
	return store.Capabilities{Slow: true, Overwrites: true}
}

// at runs an operation on a name's path in the cluster.
func (f *folder) at(ctx context.Context, name string, count *atomic.Int64, run func(l *link, path string) error) error {
	full, err := f.pathOf(name)
	if err != nil {
		return err
	}
	return f.cluster.do(ctx, request{uri: f.URI(name), count: count, run: func(l *link) error { return run(l, full) }})
}

func (f *folder) pathOf(name string) (string, error) {
	const maxPath = 8000 // HDFS's own
	full := path.Join(f.root, name)
	if slices.Contains(strings.Split(name, "/"), "..") || len(full) > maxPath {
		return "", fmt.Errorf("%.300s: %w: the name leads out of its folder, or is too long", f.URI(name), fs.ErrInvalid)
	}
	return full, nil
}

func statusOf(info fs.FileInfo) *hdfs.FileStatus {
	status, _ := info.Sys().(*hdfs.FileStatus)
	return status
}

func describe(info fs.FileInfo) store.Info {
	version := fmt.Sprint(statusOf(info).GetFileId(), "-", info.ModTime().UnixMilli(), "-", info.Size())
	return store.Info{Name: info.Name(), Size: info.Size(), ModTime: info.ModTime(), IsDir: info.IsDir(), Version: version}
}

func (f *folder) Stat(ctx context.Context, name string) (info store.Info, _ error) {
	err := f.at(ctx, name, &f.cluster.heads, func(l *link, path string) error {
		found, err := l.Stat(path)
		if err == nil {
			info = describe(found)
		}
		return err
	})
	return info, err
}

func (f *folder) List(ctx context.Context, dir string) (infos []store.Info, _ error) {
	err := f.at(ctx, dir, &f.cluster.lists, func(l *link, path string) error {
		opened, err := l.Open(path)
		if err != nil {
			return err
		} else if !opened.Stat().IsDir() {
			return lasting{errors.New("it is not a folder")}
		}
		entries, err := opened.Readdir(0) // every page, in the order of their bytes
		infos = infos[:0]
		for _, entry := range entries {
			infos = append(infos, describe(entry))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return infos, nil
}

func (f *folder) MakeDir(ctx context.Context, name string) error {
	return writeError(f.at(ctx, name, &f.cluster.puts, func(l *link, path string) error { return l.MkdirAll(path, 0o777&^f.cluster.umask) }))
}

func (f *folder) Remove(ctx context.Context, name string) error {
	return writeError(f.at(ctx, name, &f.cluster.deletes, func(l *link, path string) error { return l.Remove(path) }))
}

func writeError(err error) error {
	if err == nil {
		return nil
	}
	return &store.WriteError{Err: err}
}
