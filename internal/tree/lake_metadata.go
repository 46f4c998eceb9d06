package tree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/tree/plaintable"
	"icefs/internal/write/adopt"
	"icefs/internal/write/rewrite"
)

// A Load is one version of a table as the catalog gives it to engines.
type Load struct {
	// Table stays usable after later commits. The tree closes it.
	Table *table.Table
	// Metadata must not be changed.
	Metadata         []byte
	MetadataLocation string
}

// Latest moves the engine folder to the table's latest commit, and returns that. The rest of the tree stays as it is.
// The table stays usable after later commits, and the tree closes it.
func (t *Tree) Latest(ctx context.Context) (*table.Table, error) {
	latest, err := t.lake.Load().follow(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	return latest.table, nil
}

// Load is Latest with the table's metadata for engines. It fails if the current snapshot could be forged.
func (t *Tree) Load(ctx context.Context) (Load, error) {
	l := t.lake.Load()
	latest, err := l.follow(ctx, time.Now())
	if err != nil {
		return Load{}, err
	}
	file, err := l.metadataOf(ctx, latest)
	return Load{latest.table, file.data, latest.plain.View().Location() + "/" + file.path}, err
}

// Engine returns what one request to commit needs.
func (t *Tree) Engine() adopt.Engine {
	v := t.lake.Load().known()
	return adopt.Engine{UUID: v.plain.View().UUID(), Location: v.plain.View().Location(), Resolve: v.resolve, Files: t.written.Engines().Begin()}
}

func (v *lakeVersion) resolve(location string) (adopt.Origin, error) {
	name, err := v.plain.View().NameAt(location)
	if err != nil || !isOurs(name) {
		return adopt.Origin{Path: name, IsWritten: true}, err
	}
	original, found := v.plain.View().Original(name)
	if !found {
		return adopt.Origin{}, fmt.Errorf("%.500q is neither a file of the table nor one that an engine can have written", location)
	}
	return adopt.Origin{Path: v.table.Files().Path(original.Location), Offset: original.Vector.Offset}, nil
}

// lakeMetadataName has the real file's version, by which ClickHouse finds the latest, and a digest of the content.
var lakeMetadataName = regexp.MustCompile(`^` + rewrite.MetadataDir + `/\d+-icefs-[0-9a-f]{32}\.metadata\.json$`)

// makeMetadata takes the name of the real metadata file.
func (v *lakeVersion) makeMetadata(ctx context.Context, storedName string) (memoryFile, error) {
	data, err := v.plain.View().Metadata(ctx, v.table)
	node := v.made("", File)
	node.Size, node.Version = int64(len(data)), fmt.Sprintf("%.16x", sha256.Sum256(data))
	return memoryFile{fmt.Sprintf("%s/%05d-icefs-%s.metadata.json", rewrite.MetadataDir, plaintable.VersionOf(storedName), node.Version), node, data}, err
}

// metadataOf returns a version's metadata file, and keeps it for the engines that go back to it after a commit.
func (l *lake) metadataOf(ctx context.Context, v *lakeVersion) (memoryFile, error) {
	if err := (plainDir{v.view}).checkForgery(ctx); err != nil {
		return memoryFile{}, err
	}
	if v.metadata.Load() == nil {
		file, err := v.makeMetadata(ctx, v.table.Source().Name)
		if err != nil {
			return memoryFile{}, err
		}
		v.metadata.Store(&file)
	}
	file := *v.metadata.Load()
	l.metadataFiles.Add(file.path, file)
	return file, nil
}

// findMetadata returns a metadata file that this mount or another has given out, as long as the real one exists.
func (l *lake) findMetadata(ctx context.Context, name string) (memoryFile, error) {
	if file, found := l.metadataFiles.Get(name); found {
		return file, nil
	}
	latest, err := l.follow(ctx, time.Now())
	if err != nil {
		return memoryFile{}, fault.Mark(fault.Unreadable, err)
	}
	if file, err := l.metadataOf(ctx, latest); err != nil || file.path == name {
		return file, err
	}
	others, listErr := latest.table.History().OtherNames(ctx)
	others = slices.DeleteFunc(others, func(other string) bool { return plaintable.VersionOf(other) != plaintable.VersionOf(name) })
	for _, other := range others {
		file, err := l.earlierMetadata(ctx, latest, other)
		if err == nil && file.path == name {
			l.metadataFiles.Add(name, file)
			return file, nil
		}
		if fault.Transient(err) {
			return memoryFile{}, err
		}
	}
	return memoryFile{}, cmp.Or(listErr, fs.ErrNotExist)
}

func (l *lake) earlierMetadata(ctx context.Context, latest *lakeVersion, storedName string) (memoryFile, error) {
	meta, err := tablemeta.Load(ctx, latest.table.Source().Store, storedName)
	if err != nil || !strings.EqualFold(meta.UUID, latest.table.Meta().UUID) {
		return memoryFile{}, err
	}
	t, err := latest.table.WithMetadata(ctx, meta.Raw)
	if err != nil {
		return memoryFile{}, err
	}
	defer t.Close()
	return l.newVersion(t, latest.files).makeMetadata(ctx, storedName)
}
