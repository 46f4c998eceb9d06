package s3store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"icefs/internal/store"
)

const (
	maxKeyLength = 1024
	pageSize     = 1000
)

// A folder is the keys of a bucket that begin with prefix, which is empty or ends in a slash.
type folder struct {
	*bucket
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

// key refuses what S3 cannot hold, and "..", which some servers and proxies would resolve.
func (f *folder) key(name string) (string, error) {
	key := f.prefix + name
	if name == "" || len(key) > maxKeyLength || !utf8.ValidString(key) || store.Climbs(name) {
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
	head, err := f.head(ctx, key)
	if err == nil && hidesFolder(head.info) || err != nil && !isAbsent(err) {
		return head.info, err
	}
	page, listErr := f.listPage(ctx, key+"/", nil, 1)
	switch {
	case listErr == nil && (len(page.Contents)+len(page.CommonPrefixes) > 0 || aws.ToBool(page.IsTruncated)):
		return f.folderInfo(key), nil
	case listErr == nil, err == nil && isAbsent(listErr):
		return head.info, err
	}
	return store.Info{}, listErr
}

// isAbsent includes a refusal, which is how S3 hides an absent key from those who may not list.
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
	for token := (*string)(nil); ; {
		page, err := f.listPage(ctx, prefix, token, pageSize)
		if err != nil {
			return nil, err
		}
		exists = exists || len(page.Contents)+len(page.CommonPrefixes) > 0
		f.addEntries(entries, prefix, page)
		if !aws.ToBool(page.IsTruncated) {
			break
		}
		token = page.NextContinuationToken
		if seen[aws.ToString(token)] {
			return nil, fmt.Errorf("%s: the server's listing goes round in a circle: check that it supports ListObjectsV2", f.URI(dir))
		}
		seen[*token] = true
	}
	infos := slices.SortedFunc(maps.Values(entries), func(a, b store.Info) int { return strings.Compare(a.Name, b.Name) })
	f.client.listings.remember(f.URI(dir), infos)
	if !exists {
		f.client.listings.forget(f.URI(dir))
		return nil, fmt.Errorf("%s: no such folder: %w", f.URI(dir), fs.ErrNotExist)
	}
	return infos, nil
}

// addEntries leaves out the folder's own marker, and the names that no path can spell.
func (b *bucket) addEntries(entries map[string]store.Info, prefix string, page *s3.ListObjectsV2Output) {
	add := func(listed *string, describe func(name string) store.Info) {
		key := aws.ToString(listed)
		if decoded, err := url.QueryUnescape(key); page.EncodingType == types.EncodingTypeUrl && err == nil {
			key = decoded
		}
		rest, inside := strings.CutPrefix(key, prefix)
		name, _, isDir := strings.Cut(rest, "/")
		if !inside || name == "" || name == "." || name == ".." || strings.ContainsRune(name, 0) {
			return
		}
		name = strings.Clone(name)
		if isDir {
			describe = b.folderInfo
		}
		info := describe(name)
		if other, taken := entries[name]; !taken || hidesFolder(info) || info.IsDir && !hidesFolder(other) {
			entries[name] = info
		}
	}
	for _, object := range page.Contents {
		add(object.Key, func(name string) store.Info {
			return fileInfo(name, aws.ToInt64(object.Size), object.ETag, object.LastModified)
		})
	}
	for _, common := range page.CommonPrefixes {
		add(common.Prefix, b.folderInfo)
	}
}

func (b *bucket) listPage(ctx context.Context, prefix string, token *string, limit int32) (page *s3.ListObjectsV2Output, err error) {
	err = b.do(ctx, prefix, mayList, &b.client.lists, func(a attempt) (err error) {
		page, err = a.api.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
			Bucket: &b.name, Prefix: &prefix, Delimiter: new("/"),
			ContinuationToken: token, MaxKeys: &limit, EncodingType: types.EncodingTypeUrl,
		}, a.inRegion)
		if err == nil && page.Name == nil && page.IsTruncated == nil { // the SDK takes any page, or none, for an empty listing
			return &failure{text: a.server() + " answered with something that is not a listing: check " + propEndpoint}
		}
		return err
	})
	return page, err
}

// A header is what a HEAD or a GET says of an object.
type header struct {
	info      store.Info
	etag      *string
	versionID *string
	metadata  map[string]string
}

func (b *bucket) head(ctx context.Context, key string) (h header, err error) {
	err = b.do(ctx, key, mayGet, &b.client.heads, func(a attempt) error {
		out, err := a.api.HeadObject(ctx, &s3.HeadObjectInput{
			Bucket: &b.name, Key: &key,
			SSECustomerAlgorithm: a.sse.algorithm, SSECustomerKey: a.sse.key, SSECustomerKeyMD5: a.sse.keyMD5,
		}, a.inRegion)
		if err == nil {
			h = header{fileInfo(key, aws.ToInt64(out.ContentLength), out.ETag, out.LastModified), out.ETag, out.VersionId, out.Metadata}
		}
		return err
	})
	// The answer to a HEAD has no body, and only a body tells a refusal from expired credentials.
	if status := statusOf(err); status == http.StatusBadRequest || status == http.StatusForbidden {
		h, _, err = b.getStart(ctx, key, 1)
	}
	return h, err
}

func (f *folder) Remove(ctx context.Context, name string) error {
	key, err := f.key(name)
	if err != nil {
		return writeError(err)
	}
	defer f.client.listings.forget(f.uri(key))
	return f.delete(ctx, key, nil)
}

func (f *folder) delete(ctx context.Context, key string, ifMatch *string) error {
	return writeError(f.do(ctx, key, mayDelete, &f.client.deletes, func(a attempt) error {
		_, err := a.api.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &f.name, Key: &key, IfMatch: ifMatch}, a.inRegion)
		return err
	}))
}

func (b *bucket) folderInfo(key string) store.Info {
	_, name := store.Split(key)
	return store.Info{Name: name, IsDir: true, ModTime: b.client.started}
}

// fileInfo gives one result for a listing and for headers, which spell tags and times differently.
func fileInfo(key string, size int64, etag *string, modified *time.Time) store.Info {
	_, name := store.Split(key)
	info := store.Info{Name: name, Size: size, ModTime: wholeSeconds(aws.ToTime(modified))}
	tag := strings.Trim(strings.TrimPrefix(aws.ToString(etag), "W/"), `"`)
	info.Version = cmp.Or(tag, strconv.FormatInt(info.ModTime.Unix(), 36)) + "-" + strconv.FormatInt(size, 36)
	return info
}

func wholeSeconds(t time.Time) time.Time { return time.Unix(t.Unix(), 0) }

// RemoveVersion compares first, since only some servers honour If-Match on a DELETE.
func (f *folder) RemoveVersion(ctx context.Context, name, version string) error {
	key, err := f.key(name)
	if err != nil {
		return writeError(err)
	}
	defer f.client.listings.forget(f.uri(key))
	head, err := f.head(ctx, key)
	if errors.Is(err, fs.ErrNotExist) || err == nil && head.info.Version != version {
		return nil
	} else if err != nil {
		return writeError(err)
	}
	err = f.delete(ctx, key, head.etag)
	switch statusOf(err) {
	case http.StatusPreconditionFailed, http.StatusNotFound:
		return nil
	case http.StatusNotImplemented:
		return f.delete(ctx, key, nil)
	}
	return err
}
