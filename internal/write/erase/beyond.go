package erase

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"icefs/internal/scan/filter"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/sweep"
	"icefs/metaindex"
)

// leftProperty lists the files with a match that an erasure may not delete. No search finds them once no snapshot names them.
const leftProperty = "icefs.erasure-left"

const whyEarlier = "an earlier erasure found a match there, and may not delete it: remove it yourself, or the property " + leftProperty + " to give it up"

// A leftFile is known by its bytes, since its path may hold the erased value.
type leftFile struct {
	// Folder is the start of its path, as far as that holds no value.
	Folder string `json:"under"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// findEarlierLeft notes which of the listed files are still there. One that cannot be looked for counts as there.
func (e *Erasure) findEarlierLeft(ctx context.Context) error {
	var listed []leftFile
	if text := e.table.Meta().Properties[leftProperty]; text != "" {
		if err := json.Unmarshal([]byte(text), &listed); err != nil {
			return fmt.Errorf("the property %s is malformed: remove it once the files that it lists are gone: %w", leftProperty, err)
		}
	}
	byFolder := map[string][]leftFile{}
	for _, file := range listed {
		byFolder[file.Folder] = append(byFolder[file.Folder], file)
	}
	for folder, files := range byFolder {
		root, err := e.table.Options().Dialer.Open(ctx, folder)
		if err == nil {
			err = e.lookFor(ctx, root, "", files)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			e.left = append(e.left, files...)
			e.earlier = append(e.earlier, fmt.Sprintf("%s (which cannot be searched: %v)", folder, err))
		}
	}
	slices.Sort(e.earlier)
	return ctx.Err()
}

func (e *Erasure) lookFor(ctx context.Context, root store.Store, dir string, files []leftFile) error {
	infos, err := root.List(ctx, dir)
	for i := 0; i < len(infos) && err == nil; i++ {
		info, name := infos[i], strings.TrimPrefix(dir+"/"+infos[i].Name, "/")
		if info.IsDir && !info.IsLink {
			err = e.lookFor(ctx, root, name, files)
		}
		if info.IsDir || !slices.ContainsFunc(files, func(file leftFile) bool { return file.Size == info.Size }) {
			continue
		}
		var hash string
		hash, err = sweep.Hash(ctx, root, name)
		if at := slices.IndexFunc(files, func(file leftFile) bool { return file.SHA256 == hash }); at >= 0 {
			e.left = append(e.left, files[at])
			e.earlier = append(e.earlier, root.URI(name))
		}
	}
	if len(infos) == 0 && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%v", err) // a file that has just gone must not pass for the whole folder
	}
	return nil
}

// findLeft adds the files that the commit will cut loose, and the sweep leave.
func (e *Erasure) findLeft(ctx context.Context) error {
	sought, err := filter.ForHistory(e.options.Request, e.table.Model())
	if err != nil { // only an older metadata file has the column
		sought = nil
	}
	var files []metaindex.File
	for _, p := range e.found.where(func(p *place) bool { return p.beyond == "" && p.Location != "" && p.Kind != metaindex.Metadata }) {
		files = append(files, p.File)
	}
	guarded, err := sweep.Guarded(ctx, e.table, e.options.Others, files)
	for _, file := range guarded {
		e.left = append(e.left, leftFile{Folder: folderWithout(sought, file.Path), Size: file.Size, SHA256: file.SHA256})
	}
	return err
}

// folderWithout cuts a file's location before its own name, a partition's, and any that has a sought value.
func folderWithout(sought *filter.Filter, location string) string {
	folder, _ := store.Split(store.Absolute(location))
	for {
		plain, _ := url.QueryUnescape(folder)
		above, _ := store.Split(folder)
		isTop := folder == "/" || above == "" || strings.HasSuffix(strings.TrimRight(above, "/"), ":")
		if isTop || !strings.Contains(folder, "=") && !sought.IsMentionedIn(folder+"\n"+plain) {
			return folder
		}
		folder = above
	}
}

// noteLeft keeps what another erasure has listed since the search.
func (e *Erasure) noteLeft(now *tablemeta.Metadata, tx *update.Transaction) {
	var files []leftFile
	if text := now.Properties[leftProperty]; text != e.table.Meta().Properties[leftProperty] {
		_ = json.Unmarshal([]byte(text), &files) // an erasure wrote it
	}
	seen := map[leftFile]bool{}
	files = slices.DeleteFunc(append(files, e.left...), func(file leftFile) bool {
		wasSeen := seen[file]
		seen[file] = true
		return wasSeen
	})
	if len(files) > 0 {
		tx.Add(update.SetProperties{Updates: map[string]string{leftProperty: string(tablemeta.JSON(files))}})
	} else if now.Properties[leftProperty] != "" {
		tx.Add(update.RemoveProperties{Removals: []string{leftProperty}})
	}
}
