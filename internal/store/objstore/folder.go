package objstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"icefs/internal/store"
)

const (
	maxKeyLength = 1024
	pageSize     = 1000
)

// A folder is the keys of a bucket that begin with prefix, which is empty or ends in a slash.
type folder struct {
	bucket
	prefix string
}

func (f *folder) URI(name string) string {
	if name == "" {
		return f.uri(strings.TrimSuffix(f.prefix, "/"))
	}
	return f.uri(f.prefix + name)
}
func (f *folder) Capabilities() store.Capabilities { return store.Capabilities{Slow: true, Flat: true} }
func (f *folder) Close() error                     { return nil }

// key refuses what the server cannot hold, and "..", which some servers and proxies would resolve.
func (f *folder) key(name string) (string, error) {
	key := f.prefix + name
	if name == "" || len(key) > maxKeyLength || !utf8.ValidString(key) || store.Climbs(name) || strings.ContainsAny(key, f.client.Forbidden) {
		return "", fmt.Errorf("%s: not a name for an object: %w", f.URI(name), fs.ErrNotExist)
	}
	return key, nil
}

func (f *folder) Stat(ctx context.Context, name string) (store.Info, error) {
	if name == "" {
		return f.folderInfo(strings.TrimSuffix(f.prefix, "/")), nil
	}
	key, err := f.key(name)
	if err != nil {
		return store.Info{}, err
	}
	if info, found := f.client.listings.lookup(f.uri(key)); found {
		return info, nil
	}
	// Only a name with a dot can hide a folder, so any other takes one request if it is one.
	isFolder, asked := false, !strings.Contains(path.Base(key), ".")
	var listErr error
	if asked {
		if isFolder, listErr = f.isFolder(ctx, key); isFolder || listErr != nil && !isAbsent(listErr) {
			return f.folderInfo(key), listErr
		}
	}
	header, err := f.head(ctx, key)
	info := f.describe(key, header)
	if err == nil && (info.IsDir || hidesFolder(info)) || err != nil && !isAbsent(err) {
		return info, err
	}
	if !asked {
		isFolder, listErr = f.isFolder(ctx, key)
	}
	switch {
	case isFolder:
		return f.folderInfo(key), nil
	case listErr == nil, err == nil && isAbsent(listErr):
		return info, err
	}
	return store.Info{}, listErr // it may be a folder
}

// isFolder also remembers the files of a small partition, whose Stat comes next.
func (f *folder) isFolder(ctx context.Context, key string) (bool, error) {
	limit := int32(1)
	if strings.Contains(path.Base(key), "=") {
		limit = 100
	}
	page, err := f.listPage(ctx, key+"/", "", limit)
	if err == nil && limit > 1 && !page.More {
		entries := map[string]store.Info{}
		f.addEntries(entries, key+"/", page)
		f.client.listings.remember(f.uri(key), sortedByName(entries))
	}
	return err == nil && (len(page.Entries) > 0 || page.More), err
}

func sortedByName(entries map[string]store.Info) []store.Info {
	return slices.SortedFunc(maps.Values(entries), func(a, b store.Info) int { return strings.Compare(a.Name, b.Name) })
}

// isAbsent includes a refusal, which is how a server hides an absent key from those who may not list.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}

// hidesFolder settles a name that is both a key and a prefix. The folder wins,
// since such keys are markers, unless the key looks like a real file. So the
// Stat of a table's file takes one request.
func hidesFolder(file store.Info) bool { return file.Size > 0 && strings.Contains(file.Name, ".") }

func (f *folder) List(ctx context.Context, dir string) ([]store.Info, error) {
	prefix := f.prefix
	if dir != "" {
		key, err := f.key(dir)
		if err != nil {
			return nil, err
		}
		prefix = key + "/"
	}
	entries, exists := map[string]store.Info{}, dir == ""
	seen := map[string]bool{"": true}
	for token := ""; ; {
		page, err := f.listPage(ctx, prefix, token, pageSize)
		if err != nil {
			return nil, err
		}
		exists = exists || len(page.Entries) > 0
		f.addEntries(entries, prefix, page)
		if !page.More {
			break
		}
		token = page.Next
		if seen[token] {
			return nil, fmt.Errorf("%s: the server's listing goes round in a circle: check that it supports paging (in S3, ListObjectsV2)", f.URI(dir))
		}
		seen[token] = true
	}
	if !exists && f.client.FolderObjects {
		header, err := f.head(ctx, f.prefix+dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		exists = header.IsDir
	}
	infos := sortedByName(entries)
	f.client.listings.remember(f.URI(dir), infos)
	if !exists {
		f.client.listings.forget(f.URI(dir))
		return nil, fmt.Errorf("%s: no such folder: %w", f.URI(dir), fs.ErrNotExist)
	}
	return infos, nil
}

// addEntries leaves out the folder's own marker, and the names that no path can spell.
func (b bucket) addEntries(entries map[string]store.Info, prefix string, page Page) {
	for _, entry := range page.Entries {
		rest, inside := strings.CutPrefix(entry.Key, prefix)
		name, _, isDir := strings.Cut(rest, "/")
		if !inside || name == "" || name == "." || name == ".." || strings.ContainsRune(name, 0) {
			continue
		}
		entry.IsDir = entry.IsDir || isDir
		info := b.describe(strings.Clone(name), entry.Header) // a copy, so that the whole key can be freed
		if other, taken := entries[info.Name]; !taken || hidesFolder(info) || info.IsDir && !hidesFolder(other) {
			entries[info.Name] = info
		}
	}
}

func (b bucket) listPage(ctx context.Context, prefix, token string, limit int32) (page Page, err error) {
	err = b.do(ctx, prefix, &b.client.lists, func(a attempt) (err error) {
		page, err = a.List(ctx, b.at(prefix), token, limit)
		return err
	})
	return page, err
}

func (b bucket) head(ctx context.Context, key string) (h Header, err error) {
	err = b.do(ctx, key, &b.client.heads, func(a attempt) (err error) {
		h, err = a.Head(ctx, b.at(key))
		return err
	})
	return h, err
}

func (f *folder) Remove(ctx context.Context, name string) error {
	key, err := f.key(name)
	if err != nil {
		return writeError(err)
	}
	return f.delete(ctx, key, nil)
}

// RemoveVersion compares first, since only some servers honour a condition on a DELETE.
func (f *folder) RemoveVersion(ctx context.Context, name, version string) error {
	key, err := f.key(name)
	if err != nil {
		return writeError(err)
	}
	header, err := f.head(ctx, key)
	if errors.Is(err, fs.ErrNotExist) || err == nil && header.version() != version {
		f.client.listings.forget(f.uri(key))
		return nil
	} else if err != nil {
		return writeError(err)
	}
	return f.delete(ctx, key, &header)
}

// delete succeeds if the object is gone already, as it is when an earlier try's answer was lost.
func (b bucket) delete(ctx context.Context, key string, pinned *Header) error {
	defer b.client.listings.forget(b.uri(key))
	err := b.do(ctx, key, &b.client.deletes, func(a attempt) error {
		if a.repeated && pinned != nil { // another object may have the key by now, and not every server honours the condition
			present, err := a.Head(ctx, b.at(key))
			if err != nil || present.version() != pinned.version() {
				return err
			}
		}
		return a.Delete(ctx, b.at(key), pinned)
	})
	if errors.Is(err, fs.ErrNotExist) || pinned != nil && StatusOf(err) == http.StatusPreconditionFailed {
		return nil
	}
	return writeError(err)
}

func (b bucket) folderInfo(key string) store.Info { return b.describe(key, Header{IsDir: true}) }

func (b bucket) describe(key string, h Header) store.Info {
	_, name := store.Split(key)
	if h.IsDir {
		return store.Info{Name: name, IsDir: true, ModTime: b.client.started}
	}
	return store.Info{Name: name, Size: h.Size, ModTime: wholeSeconds(h.Modified), Version: h.version()}
}

// version is the same from a listing and from headers, which spell tags and times differently.
func (h Header) version() string {
	tag := strings.Trim(strings.TrimPrefix(h.Tag, "W/"), `"`)
	return cmp.Or(tag, strconv.FormatInt(h.Modified.Unix(), 36)) + "-" + strconv.FormatInt(h.Size, 36)
}

func wholeSeconds(t time.Time) time.Time { return time.Unix(t.Unix(), 0) }
