package tree

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"icefs/internal/store"
	"icefs/internal/table/inventory"
	"icefs/internal/table/tablemeta"
	"icefs/internal/tree/plaintable"
	"icefs/internal/write/rewrite"
)

const (
	lakeName = "lake"
	// LakeDir is the engine folder.
	LakeDir = SpecialDir + "/" + lakeName
)

// lake is the engine folder: the table as a rewrite.View, beside the files that engines have written for their next commits.
//
// It follows the table's commits by itself, whenever it is asked for one of the table's files that it does not know. Those
// have reserved names, so no other miss costs that. They are not listed: no walk counts them twice, and no cleaner finds them.
type lake struct {
	tree   *Tree
	folder string
	// metadataFiles has those that were used last, by name.
	metadataFiles *lru.Cache[string, memoryFile]
	// turn is held while versions are opened, and sweeping while files are deleted.
	turn, sweeping *semaphore.Weighted

	mu           sync.Mutex
	latest       *lakeVersion
	beforeExpiry []*lakeVersion
	expiredAt    time.Time
	// sweepTimer is set while a sweep is due.
	sweepTimer *time.Timer
}

func newLake(t *Tree, root string) *lake {
	l := &lake{tree: t, folder: store.Join(root, LakeDir), turn: semaphore.NewWeighted(1), sweeping: semaphore.NewWeighted(1)}
	l.metadataFiles, _ = lru.New[string, memoryFile](keptMetadata) // fails only for a size below 1
	return l
}

// isOurs reports whether a name is one that no engine may write to. Hadoop would check a file of the table against its .crc.
func isOurs(name string) bool {
	dir, base := store.Split(name)
	if checked, isHidden := strings.CutPrefix(base, "."); isHidden {
		name = join(dir, strings.TrimSuffix(checked, ".crc"))
	} else if rewrite.IsFolder(name) {
		return true
	}
	return lakeMetadataName.MatchString(name) || rewrite.IsReserved(name)
}

func (l *lake) folderNode(name string) Node { return l.tree.view.Load().made(name, Dir) }

func (l *lake) stat(ctx context.Context, name string) (Node, error) {
	switch {
	case !isOurs(name):
		return l.tree.written.Engines().Stat(ctx, name)
	case rewrite.IsFolder(name):
		return l.folderNode(""), nil
	case lakeMetadataName.MatchString(name):
		file, err := l.findMetadata(ctx, name)
		return file.node, err
	}
	file, err := l.find(ctx, name)
	if err != nil {
		return Node{}, err
	}
	if rewrite.Changes(file.File) {
		made, err := l.make(ctx, file)
		return madeNode(made), err
	}
	info, err := inventory.Stat(ctx, file.table, file.File)
	if err != nil {
		return Node{}, err
	}
	return file.decryptedNode(ctx, file.File, info)
}

// madeNode has no time, which would change with each commit.
func madeNode(file *plaintable.File) Node {
	if file == nil {
		return Node{}
	}
	return Node{Size: file.Size, Version: file.Digest, Nearby: true}
}

func (l *lake) make(ctx context.Context, file lakeFile) (*plaintable.File, error) {
	if err := file.checkSnapshots(ctx, file.keylessLists()[rewrite.Name(file.File)]...); err != nil {
		return nil, err
	}
	made, err := file.plain.Make(ctx, file.ViewFile)
	if err != nil && file.isGone(ctx) && !l.known().mayNeed(ctx, file.ViewFile) {
		return nil, fs.ErrNotExist
	}
	return made, err
}

func (l *lake) open(ctx context.Context, name string) (Handle, error) {
	switch {
	case !isOurs(name):
		return l.tree.written.Engines().Open(ctx, name)
	case lakeMetadataName.MatchString(name):
		return l.findMetadata(ctx, name)
	}
	file, err := l.find(ctx, name)
	if err != nil {
		return nil, err
	}
	if rewrite.Changes(file.File) {
		made, err := l.make(ctx, file)
		if err != nil {
			return nil, err
		}
		return madeHandle{made.Open(), madeNode(made)}, nil
	}
	plain, err := file.table.Files().OpenFile(ctx, file.File)
	if err != nil {
		return nil, err
	}
	node, err := file.decryptedNode(ctx, file.File, plain.Stored.Info())
	if err != nil {
		_ = plain.Close()
		return nil, err
	}
	return file.handleOf(file.Path, plain, node), nil
}

func (l *lake) list(ctx context.Context, dir string) ([]Node, error) {
	nodes, err := l.tree.written.Engines().List(ctx, dir)
	if err != nil && (!rewrite.IsFolder(dir) || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	switch dir {
	case "":
		nodes = slices.DeleteFunc(nodes, func(node Node) bool { return rewrite.IsFolder(node.Name) })
		return append(nodes, l.folderNode(rewrite.DataDir), l.folderNode(rewrite.MetadataDir)), nil
	case rewrite.MetadataDir:
		return l.withLatestMetadata(ctx, nodes)
	}
	for i, node := range nodes { // one that holds an engine's file is still the view's
		nodes[i].Partial = node.Partial || rewrite.IsFolder(join(dir, node.Name))
	}
	return nodes, nil
}

// withLatestMetadata leaves out the metadata files that ClickHouse writes, one of which it could take for the table's latest.
func (l *lake) withLatestMetadata(ctx context.Context, nodes []Node) ([]Node, error) {
	latest, err := l.follow(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	file, err := l.metadataOf(ctx, latest)
	_, file.node.Name = store.Split(file.path)
	return append(slices.DeleteFunc(nodes, func(node Node) bool { return tablemeta.IsMetadataName(node.Name) }), file.node), err
}
