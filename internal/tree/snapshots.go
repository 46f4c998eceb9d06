package tree

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"icefs/internal/base/text"
	"icefs/internal/base/vfs"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/metaindex"
)

const (
	listLink = "manifest-list.avro"
	// incompleteFile appears in the folder of a snapshot whose manifests cannot all be read.
	incompleteFile = "INCOMPLETE.txt"
	// incompleteTTL is how long such a folder is kept before its manifests are tried again.
	incompleteTTL = time.Second
)

// snapshotsDir is .icefs/snapshots: for each snapshot, links to the files that it needs.
type snapshotsDir struct {
	*view
	byName map[string]table.Snapshot
	recent *lru.Cache[int64, *snapshotFiles]
}

// snapshotFiles is the content of one snapshot's folder.
type snapshotFiles struct {
	// folders maps a folder, and then a link's name, to a path in the mount.
	folders  map[string]map[string]string
	failures []string
	gathered time.Time
}

func newSnapshotsDir(v *view) snapshotsDir {
	d := snapshotsDir{view: v, byName: map[string]table.Snapshot{}}
	d.recent, _ = lru.New[int64, *snapshotFiles](4) // fails only for a size below 1
	for _, snapshot := range v.table.History().Snapshots() {
		d.byName[fmt.Sprint(snapshot.ID)] = snapshot
	}
	return d
}

// split parses <id>/<folder>/<name>.
func (d snapshotsDir) split(path string) (s table.Snapshot, folder, name string, err error) {
	id, rest, _ := strings.Cut(path, "/")
	folder, name, _ = strings.Cut(rest, "/")
	s, found := d.byName[id]
	if !found {
		err = fs.ErrNotExist
	}
	return s, folder, name, err
}

func snapshotNode(s table.Snapshot, name string, nodeType Type) Node {
	return Node{Name: name, Type: nodeType, ModTime: s.Time()}
}

// linkNode returns a link that lies depth folders beneath the mount's root.
func linkNode(s table.Snapshot, name string, depth int, target string) Node {
	node := snapshotNode(s, name, Link)
	node.Target = strings.Repeat("../", depth) + target
	return node
}

// fixedEntries are those of a snapshot's folder that need no manifest.
func (d snapshotsDir) fixedEntries(s table.Snapshot) []Node {
	nodes := []Node{snapshotNode(s, "data", Dir), snapshotNode(s, "deletes", Dir), snapshotNode(s, "manifests", Dir)}
	if s.ManifestList != "" {
		nodes = append(nodes, linkNode(s, listLink, 3, d.table.Files().Path(s.ManifestList)))
	}
	return nodes
}

func (d snapshotsDir) stat(ctx context.Context, path string) (Node, error) {
	if path == "" {
		return d.made("", Dir), nil
	}
	s, folder, name, err := d.split(path)
	switch {
	case err != nil:
		return Node{}, err
	case folder == "":
		return snapshotNode(s, "", Dir), nil
	case name == "" && folder != incompleteFile:
		return findNode(d.fixedEntries(s), folder)
	}
	files, err := d.files(ctx, s)
	if err != nil {
		return Node{}, err
	}
	if name == "" && len(files.failures) > 0 {
		return snapshotNode(s, "", Stream), nil
	}
	if target, found := files.folders[folder][name]; found {
		return linkNode(s, name, 4, target), nil
	}
	return Node{}, fs.ErrNotExist
}

func (d snapshotsDir) list(ctx context.Context, path string) (nodes []Node, err error) {
	if path == "" {
		for _, name := range slices.Sorted(maps.Keys(d.byName)) {
			nodes = append(nodes, snapshotNode(d.byName[name], name, Dir))
		}
		return nodes, nil
	}
	s, folder, _, err := d.split(path)
	if err != nil {
		return nil, err
	}
	files, err := d.files(ctx, s)
	if err != nil {
		return nil, err
	}
	if folder == "" {
		nodes = d.fixedEntries(s)
		if len(files.failures) > 0 {
			nodes = append(nodes, snapshotNode(s, incompleteFile, Stream))
		}
	}
	links := files.folders[folder]
	for _, name := range slices.Sorted(maps.Keys(links)) {
		nodes = append(nodes, linkNode(s, name, 4, links[name]))
	}
	return nodes, nil
}

func (d snapshotsDir) open(ctx context.Context, path string) (Handle, error) {
	s, folder, _, err := d.split(path)
	if err != nil || folder != incompleteFile {
		return nil, fs.ErrNotExist
	}
	files, err := d.files(ctx, s)
	if err != nil {
		return nil, err
	}
	return vfs.NewStream(snapshotNode(s, "", Stream), func(_ context.Context, dst io.Writer) error {
		_, err := fmt.Fprintf(dst, "This folder lacks the files beneath these, which cannot be read:\n%s\n", strings.Join(files.failures, "\n"))
		return err
	}), nil
}

func (d snapshotsDir) files(ctx context.Context, s table.Snapshot) (*snapshotFiles, error) {
	if files, found := d.recent.Get(s.ID); found && (len(files.failures) == 0 || time.Since(files.gathered) < incompleteTTL) {
		return files, nil
	}
	files, err := d.gather(ctx, s)
	if err == nil && len(files.failures) > 0 {
		err = d.table.Files().Index().Retry(ctx)
		if err == nil {
			files, err = d.gather(ctx, s)
		}
	}
	if err == nil {
		d.recent.Add(s.ID, files)
	}
	return files, err
}

func (d snapshotsDir) gather(ctx context.Context, s table.Snapshot) (*snapshotFiles, error) {
	files := &snapshotFiles{folders: map[string]map[string]string{"manifests": {}, "data": {}, "deletes": {}}}
	defer func() { files.gathered = time.Now() }()
	return files, d.table.Walk(ctx, s, nil, func(l table.Listing) {
		if l.Err != nil {
			record, _ := inventory.Describe(ctx, d.table, l.Path) // its reason has the remedy
			files.failures = append(files.failures, text.Escape(fmt.Sprintf("%s: %v", l.Path, cmp.Or(record.Err(), l.Err))))
		}
		if l.Kind != metaindex.Manifest {
			return
		}
		addLink(files.folders["manifests"], l.Path)
		for _, file := range l.Live {
			if file.Kind == metaindex.Data {
				addLink(files.folders["data"], file.Path)
			} else {
				addLink(files.folders["deletes"], file.Path)
			}
		}
	})
}

// addLink names a link after its file. The folders are flat, so that diff
// names each file that differs and not just its partition; where two
// partitions use one name, the later file gets a prefix.
func addLink(links map[string]string, target string) {
	name := path.Base(target)
	for links[name] != "" && links[name] != target {
		name = fmt.Sprintf("%08x-%s", crc32.ChecksumIEEE([]byte(target)), name)
	}
	links[name] = target
}
