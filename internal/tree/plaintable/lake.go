package plaintable

import (
	"context"
	"io"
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

// At returns the view of one version of the table. Its files come from InLake.
func (l *Lake) At(source *table.Table) *Table {
	return &Table{source: source, memory: l.memory, lake: l, view: rewrite.NewView(l.folder, source.Meta())}
}

// Forget drops what has been made, so that it is gone if its source has been deleted.
func (l *Lake) Forget() {
	l.memory.made.Purge()
	l.dataFiles.Purge()
}

// View returns the names of the files in a Lake.
func (t *Table) View() rewrite.View { return t.view }

// Known is all that it takes to serve a file of the table, or one deletion vector in it.
type Known struct {
	metaindex.File
	Vector   rewrite.Vector
	DataFile string
}

func (k Known) original() rewrite.Original {
	return rewrite.Original{Location: k.Location, Vector: k.Vector}
}

// Remembered finds a file that a list or manifest of the Lake has named.
func (t *Table) Remembered(original rewrite.Original) (known Known, found bool) {
	known.File, found = t.lake.files.Get(t.source.Files().Path(original.Location))
	known.Location, known.Vector = original.Location, original.Vector
	if found && known.Vector != (rewrite.Vector{}) {
		known.DataFile, found = t.lake.dataFiles.Get(original)
	}
	return known, found
}

// Indexed finds a file in this version of the table. With a context that has ended, it reads nothing.
func (t *Table) Indexed(ctx context.Context, original rewrite.Original) (known Known, found bool, err error) {
	index := t.source.Files().Index()
	known.File, found, err = index.Lookup(ctx, t.source.Files().Path(original.Location))
	known.Location, known.Vector = original.Location, original.Vector
	if err != nil || !found || known.Vector == (rewrite.Vector{}) {
		return known, found && err == nil, err
	}
	vector, found, err := index.LiveVector(ctx, known.Path, known.Vector.Offset)
	known.DataFile = vector.DataFile
	return known, found && vector.Length == known.Vector.Length, err
}

// NameInLake returns the one name under which a file is served, or "".
func (t *Table) NameInLake(known Known) string {
	switch isVector := known.Vector != (rewrite.Vector{}); {
	case isVector != (known.Kind == metaindex.DeletionVector), known.Kind == metaindex.Statistics:
		return ""
	case isVector:
		return t.view.VectorName(known.original())
	}
	return t.view.Name(known.File)
}

// InLake makes a file for which rewrite.Changes is true, unless that has been done for any version.
func (t *Table) InLake(ctx context.Context, known Known) (*File, error) {
	return t.once(ctx, t.NameInLake(known), func(ctx context.Context, dst io.Writer) (rewrite.Stored, error) {
		if known.Kind == metaindex.DeletionVector {
			return rewrite.Stored{}, t.view.WriteVector(ctx, dst, t.source, known.File, known.Vector, known.DataFile)
		}
		return t.view.File(ctx, dst, t.source, known.File, describer{t})
	})
}

// describer remembers the files that it describes, since an engine is about to ask for them.
type describer struct{ *Table }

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
