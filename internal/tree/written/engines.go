package written

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"sync"
	"syscall"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"icefs/internal/base/vfs"
	"icefs/internal/store"
)

// Engines serves the files that engines write before they commit them. They are written files in a place of their own,
// and package uncommitted gives each data file its twin. Paths are relative to the folder that engines are told of.
type Engines struct {
	*Folder
	// folders has those that were made or seen in an object store, where none is stored.
	folders *lru.Cache[string, struct{}]
	// background counts the cleaner, and the commits whose files are being cleared away.
	background   sync.WaitGroup
	stopCleaning context.CancelFunc
}

var _ vfs.Writer = (*Engines)(nil)

func newEngines(files *Folder) *Engines {
	files.forEngines = true
	folders, _ := lru.New[string, struct{}](1 << 14) // fails only for a size below 1
	return &Engines{Folder: files, folders: folders, stopCleaning: func() {}}
}

// Engines returns the engines' files. They follow d's table, are writable when d is, and close with it.
func (d *Folder) Engines() *Engines { return d.engines }

func (e *Engines) close(unmounted bool) error {
	e.stopCleaning()
	e.background.Wait()
	return e.Close(unmounted)
}

// Stat describes a file or a folder.
func (e *Engines) Stat(ctx context.Context, path string) (vfs.Node, error) {
	if e.isKnownDir(path) {
		return e.describeDir(path), nil
	}
	if node, isOpen, err := e.Folder.Stat(ctx, path); isOpen || err != nil {
		return node, err
	}
	entry, err := e.look(ctx, path)
	entry.Close()
	switch {
	case err != nil:
		return vfs.Node{}, err
	case entry.Record == nil: // it can be removed, and opening it says what is wrong
		return vfs.Node{Name: entry.Name, Size: entry.Size, ModTime: entry.ModTime, Version: entry.Version}, nil
	case entry.IsDir && e.store().Capabilities().Flat: // it must outlast the files of another commit
		e.folders.Add(path, struct{}{})
	}
	return e.Describe(entry.Record), nil
}

func (e *Engines) isKnownDir(path string) bool {
	_, isKnown := e.folders.Get(path)
	return isKnown || path == ""
}

func (e *Engines) describeDir(path string) vfs.Node {
	return e.Describe(e.engineRecords().DirRecord(path, time.Now()))
}

// List returns a folder's entries.
func (e *Engines) List(ctx context.Context, dir string) (nodes []vfs.Node, err error) {
	drafts := e.Drafts(dir)
	infos, err := e.store().List(ctx, e.storedName(dir))
	if err != nil && (!errors.Is(err, fs.ErrNotExist) || !e.isKnownDir(dir) && len(drafts) == 0) {
		return nil, err
	}
	for _, info := range infos {
		node := vfs.Node{Name: info.Name, Partial: true}
		if info.IsDir {
			node.Type = vfs.Dir
		}
		if _, isDraft := drafts[info.Name]; !isDraft && !strings.HasPrefix(info.Name, store.TempPrefix) {
			nodes = append(nodes, node)
		}
	}
	for name, draft := range drafts {
		nodes = append(nodes, vfs.Node{Name: name, ID: draft.ID, Partial: true})
	}
	return nodes, nil
}

// Open opens a file to read it.
func (e *Engines) Open(ctx context.Context, path string) (vfs.Handle, error) {
	h, err := e.OpenToRead(ctx, path)
	if err == ErrNotWritten {
		return nil, syscall.ENOENT
	}
	return h, err
}

// Mkdir makes a folder, and those above it. Many tasks make the same one, so it need not be new.
func (e *Engines) Mkdir(ctx context.Context, path string, _ uint32) (vfs.Node, error) {
	if err := e.checkNewName(ctx, path); err != nil {
		return vfs.Node{}, err
	}
	if !e.store().Capabilities().Flat {
		return e.describeDir(path), store.MakeDir(ctx, e.store(), e.storedName(path))
	}
	for dir := path; dir != ""; dir, _ = store.Split(dir) {
		e.folders.Add(dir, struct{}{})
	}
	return e.describeDir(path), nil
}

// Remove unlinks a file, with its twin unless a commit has claimed that, or with isDir removes an empty folder.
func (e *Engines) Remove(ctx context.Context, path string, isDir bool) error {
	err := e.Folder.Remove(ctx, path, isDir)
	if isDir && (err == nil || err == syscall.ENOENT) && e.folders.Remove(path) {
		return nil
	}
	return err
}

// SetAttr changes a file. Folders keep no attributes.
func (e *Engines) SetAttr(ctx context.Context, path string, change vfs.Change) (vfs.Node, error) {
	if e.isKnownDir(path) && change.Size == nil {
		return e.describeDir(path), nil
	}
	return e.Folder.SetAttr(ctx, path, change)
}
