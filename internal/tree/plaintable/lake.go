package plaintable

import (
	"context"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"icefs/cache"
	"icefs/internal/table"
	"icefs/internal/write/rewrite"
	"icefs/metaindex"
)

// maxRemembered bounds each of a Lake's memories. What has left one is found in the index, or made again.
const maxRemembered = 1 << 15

// A Lake makes the files of a rewrite.View. None of them changes with a commit, so all versions of a table share one Lake.
type Lake struct {
	folder string
	memory *memory
	// files has, by path, what the lists and manifests that were made say of their live files.
	files *lru.Cache[string, metaindex.File]
	// dataFiles has the data file of each of their deletion vectors.
	dataFiles *lru.Cache[rewrite.Original, string]
}

// NewLake returns the Lake of a view's folder.
func NewLake(folder string, blocks *cache.Cache) *Lake {
	l := &Lake{folder: folder, memory: newMemory(blocks, 2*maxRemembered)}
	l.files, _ = lru.New[string, metaindex.File](maxRemembered) // fails only for a size below 1
	l.dataFiles, _ = lru.New[rewrite.Original, string](maxRemembered)
	return l
}

// At returns the view of one version of the table. Its files come from Make.
func (l *Lake) At(source *table.Table) *Table {
	return &Table{source: source, mountpoint: l.folder, memory: l.memory, lake: l, view: rewrite.NewView(l.folder, source.Meta())}
}

// Forget drops what has been made, so that it is gone if its source has been deleted.
func (l *Lake) Forget() {
	l.memory.made.Purge()
	l.dataFiles.Purge()
}

// ForgetOne is Forget for one name.
func (l *Lake) ForgetOne(name string) { l.memory.made.Remove(name) }

// View returns the names of the files in a Lake.
func (t *Table) View() rewrite.View { return t.view }

// Remembered finds a file that a list or manifest of the Lake has named.
func (t *Table) Remembered(original rewrite.Original) (rewrite.ViewFile, bool) {
	named, found := t.lake.files.Get(t.source.Files().Path(original.Location))
	file := viewFile(named, original)
	if found && file.Vector != (rewrite.Vector{}) {
		file.DataFile, found = t.lake.dataFiles.Get(original)
	}
	return file, found
}

// Indexed finds a file in this version of the table. With a context that has ended, it reads nothing.
func (t *Table) Indexed(ctx context.Context, original rewrite.Original) (rewrite.ViewFile, bool, error) {
	index := t.source.Files().Index()
	named, found, err := index.Lookup(ctx, t.source.Files().Path(original.Location))
	file := viewFile(named, original)
	if err != nil || !found || file.Vector == (rewrite.Vector{}) {
		return file, found && err == nil, err
	}
	vector, found, err := index.LiveVector(ctx, file.Path, file.Vector.Offset)
	file.DataFile = vector.DataFile
	return file, found && vector.Length == file.Vector.Length, err
}

func viewFile(file metaindex.File, original rewrite.Original) rewrite.ViewFile {
	file.Location = original.Location
	return rewrite.ViewFile{File: file, RowIDs: original.RowIDs, Vector: original.Vector}
}

// describer remembers the files that it describes, since an engine is about to ask for them.
type describer struct{ *Table }

func (d describer) Sizes(ctx context.Context, manifests []rewrite.ViewFile) ([]int64, error) {
	for _, manifest := range manifests {
		d.lake.files.Add(manifest.Path, manifest.File)
	}
	return d.lengths(ctx, manifests)
}

func (d describer) Live(ctx context.Context, files []metaindex.File) (map[string]rewrite.Stored, error) {
	isPuffin := func(file metaindex.File) bool { return file.Kind == metaindex.DeletionVector }
	described, err := target(d).Live(ctx, slices.DeleteFunc(slices.Clone(files), isPuffin))
	for _, file := range files {
		d.lake.files.Add(file.Path, file)
		if isPuffin(file) {
			described[file.Path] = rewrite.Stored{}
		}
	}
	return described, err
}

func (d describer) NoteVector(vector rewrite.Original, dataFile string) {
	d.lake.dataFiles.Add(vector, dataFile)
}
