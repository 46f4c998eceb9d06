package tree

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree/written"
	"icefs/metaindex"
)

// indexWait is how long a listing waits for the index: about what it would cost
// the kernel to ask for each file's attributes instead.
func indexWait(files int, slow bool) time.Duration {
	if slow {
		return min(time.Duration(files)*100*time.Millisecond, 2*time.Second)
	}
	return min(time.Duration(files)*100*time.Microsecond, time.Second)
}

// folder is the table's own folder, with every file decrypted.
type folder struct{ *view }

func (f folder) stat(ctx context.Context, path string) (Node, error) {
	if node, open, err := f.written.Stat(ctx, path); open || err != nil {
		return node, err
	}
	if f.hides(ctx, path) {
		return Node{}, fs.ErrNotExist
	}
	info, err := f.storeOf(path).Stat(ctx, path)
	if f.cannotList(err) {
		return f.statIndexed(ctx, path)
	}
	if err != nil {
		return Node{}, err
	}
	node, err := f.storedNode(ctx, path, info)
	if f.table.Files().IsUncommitted(ctx, path) {
		return Node{}, fs.ErrNotExist
	}
	if err == nil && f.mayBeWritten(path, node) { // by another mount, a moment ago
		record, recordErr := f.table.Keys().Records().Of(ctx, path, info)
		if record != nil {
			return f.written.Describe(record), nil
		}
		if errors.Is(recordErr, fs.ErrNotExist) { // it has just been renamed, and its stored size is not its size
			return Node{}, recordErr
		}
		err = ctx.Err()
	}
	return node, err
}

// isTables reports whether a path is known to be the table's own, and so cannot be a mount's.
func (f folder) isTables(path string) bool {
	return f.table.Files().IsMetadata(path) || strings.HasPrefix(path, "metadata/") || f.isNamed(path)
}

// storeOf saves looking for a written file where the table has its own.
func (f folder) storeOf(path string) store.Store {
	if f.isTables(path) {
		return f.table.Files().Folder()
	}
	return f.table.Files().Shown()
}

// hides reports whether a stored name is left out of the mount.
func (f folder) hides(ctx context.Context, path string) bool {
	return table.IsHidden(path) || f.isStaleChecksum(ctx, path)
}

// cannotList recognises a bucket that refuses to list. The index then stands in for its folders.
func (f folder) cannotList(err error) bool {
	return f.table.Files().Folder().Capabilities().Flat && errors.Is(err, fs.ErrPermission)
}

func (f folder) list(ctx context.Context, path string) ([]Node, error) {
	infos, err := f.table.Files().Shown().List(ctx, path)
	if f.cannotList(err) {
		return f.listIndexed(ctx, path)
	}
	if err != nil {
		return nil, err
	}
	_, _ = f.table.Keys().Records().Find(ctx, path) // renews the listing of records, for which the entries will not wait
	f.table.Keys().Records().Prefetch(ctx, path, infos, f.table.Workers())
	// A listing waits briefly for the index, and never for the KMS.
	brief, cancel := context.WithTimeout(ctx, indexWait(len(infos), f.table.Files().Folder().Capabilities().Slow))
	defer cancel()
	nodes := make([]Node, 0, len(infos))
	for _, info := range infos {
		if f.hides(ctx, join(path, info.Name)) {
			continue
		}
		if !info.IsDir && !f.table.Files().IsMetadata(join(path, info.Name)) {
			_, _, _ = f.table.Files().Index().Lookup(brief, join(path, info.Name))
		}
		if f.table.Files().IsUncommitted(ctx, join(path, info.Name)) {
			continue
		}
		node, err := f.storedNode(task.NoWait, join(path, info.Name), info)
		if err == nil && f.mayBeWritten(join(path, info.Name), node) {
			_ = f.table.Keys().Records().Refresh(ctx) // a failure is left for stat to meet
			node, err = f.storedNode(task.NoWait, join(path, info.Name), info)
		}
		// What a mount made can change before the listing is read, so the kernel must ask.
		node.Partial = err != nil || node.ID != ""
		nodes = append(nodes, node)
	}
	return f.withDrafts(path, nodes), nil
}

// open asks for a mount's file only once the index has said that the path is not the table's.
func (f folder) open(ctx context.Context, path string) (Handle, error) {
	if f.isTables(path) {
		return f.openStored(ctx, path)
	}
	_, named, err := f.table.Files().Index().Lookup(ctx, path)
	if err != nil {
		return nil, err
	}
	if named {
		return f.openStored(ctx, path)
	}
	handle, err := f.written.OpenToRead(ctx, path)
	if err == written.ErrNotWritten || f.cannotList(err) {
		return f.openStored(ctx, path)
	}
	return handle, err
}

// storedNode describes a stored file by its plaintext.
func (v *view) storedNode(ctx context.Context, path string, info store.Info) (Node, error) {
	node := Node{Name: info.Name, ModTime: info.ModTime, Size: info.Size, Version: info.Version}
	if info.IsDir {
		node.Type = Dir
	}
	// A record that cannot be read leaves the stored attributes, and open says what is wrong.
	if record, err := v.table.Keys().Records().Find(ctx, path); err != nil && ctx.Err() != nil {
		return node, ctx.Err()
	} else if record != nil && record.IsDir() == info.IsDir && !v.isNamed(path) {
		return v.written.Describe(record), nil
	}
	if info.IsDir {
		return node, nil
	}
	if size, found := v.opened.correctedSize(path, info.Version); found {
		node.Size = size
		return node, nil
	}
	file, err := v.table.Files().Lookup(ctx, path)
	if err != nil {
		return node, err
	}
	return v.decryptedNode(ctx, file, info)
}

// decryptedNode is storedNode for a file whose key is at hand.
func (v *view) decryptedNode(ctx context.Context, file metaindex.File, info store.Info) (Node, error) {
	node := Node{Name: info.Name, ModTime: info.ModTime, Size: info.Size, Version: info.Version}
	// A file whose key is lost keeps its stored size, and open says what is wrong.
	spec, err := v.table.Keys().Spec(ctx, file)
	if err != nil {
		return node, ctx.Err()
	}
	if spec.Key != nil {
		_, node.Size = spec.Infer(info.Size)
	}
	if size, found := v.opened.correctedSize(file.Path, info.Version); found {
		node.Size = size
	}
	node.Volatile = file.Location == "" // a commit may bring its key
	return node, nil
}

// statIndexed finds a path in the index, where no listing can.
func (v *view) statIndexed(ctx context.Context, path string) (Node, error) {
	if path == "" {
		return v.made("", Dir), nil
	}
	file, err := v.table.Files().Lookup(ctx, path) // for a folder, this waits for the whole index
	if err != nil {
		return Node{}, err
	}
	if file.Location != "" {
		return v.statFile(ctx, file)
	}
	for range v.table.Files().Index().Files(path + "/") {
		return v.made("", Dir), nil
	}
	return Node{}, fs.ErrNotExist
}

func (v *view) statFile(ctx context.Context, file metaindex.File) (Node, error) {
	s, name, err := v.table.Files().Locate(ctx, file)
	if fault.Of(err) == fault.Unmapped { // shown, so that its attributes can say which --map it needs
		node := v.made("", File)
		node.Size = file.Size
		return node, nil
	}
	if err != nil {
		return Node{}, err
	}
	info, err := s.Stat(ctx, name)
	if err != nil {
		return Node{}, err
	}
	info.IsDir = false // a location that names a folder must not expose what is in it
	return v.storedNode(ctx, file.Path, info)
}

func (v *view) listIndexed(ctx context.Context, path string) (nodes []Node, err error) {
	if err := v.table.Files().Index().Wait(ctx); err != nil {
		return nil, err
	}
	prefix := join(path, "")
	seen := map[string]bool{SpecialDir: path == ""}
	for file := range v.table.Files().Index().Files(prefix) {
		name, _, isDir := strings.Cut(file.Path[len(prefix):], "/")
		switch {
		case seen[name]:
		case isDir:
			seen[name] = true
			nodes = append(nodes, v.made(name, Dir))
		case file.Needed || v.exists(ctx, file):
			nodes = append(nodes, Node{Name: name, Partial: true})
		}
	}
	return nodes, ctx.Err()
}

func (v *view) exists(ctx context.Context, file metaindex.File) bool {
	_, err := v.statFile(ctx, file)
	return err == nil
}

// external is .icefs/external: the table's files that lie outside its folder.
type external struct{ *view }

func externalPath(path string) string { return store.Join(store.ExternalDir, path) }

func (e external) stat(ctx context.Context, path string) (Node, error) {
	if path == "" {
		return e.made("", Dir), nil
	}
	return e.statIndexed(ctx, externalPath(path))
}

func (e external) list(ctx context.Context, path string) ([]Node, error) {
	return e.listIndexed(ctx, externalPath(path))
}

func (e external) open(ctx context.Context, path string) (Handle, error) {
	return e.openStored(ctx, externalPath(path))
}

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}
