package table

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"icefs/internal/store"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
)

// A version is a metadata file that has been read and checked, and the folder that it describes. All parts of a Table share one.
type version struct {
	options Options
	meta    *tablemeta.Metadata
	model   func() *model.Model
	// source is the metadata file that was chosen, and found is that before anything was read.
	source, found Source
	// vouched is set if the catalog confirms which master key the metadata file names, and vouchedWhole if it confirms all of it.
	vouched, vouchedWhole bool

	folder       store.Store
	locator      *store.Locator
	metadataDirs map[string]bool
}

func openVersion(ctx context.Context, options Options, source Source) (*version, error) {
	meta, err := source.read(ctx)
	if err != nil {
		return nil, err
	}
	v := &version{options: options, meta: meta, source: source, found: source}
	v.model = sync.OnceValue(func() *model.Model { return model.New(meta) })
	if err := v.checkWithCatalog(); err != nil {
		return nil, err
	}
	if err := v.findNewerTables(ctx); err != nil {
		return nil, err
	}
	if err := v.openFolder(ctx); err != nil {
		return nil, err
	}
	v.metadataDirs = v.findMetadataDirs()
	return v, nil
}

func (v *version) checkWithCatalog() error {
	if v.options.Catalog == nil {
		return nil
	}
	check := v.source.answer.Check
	if v.source.Damaged != "" {
		check = v.source.answer.CheckPrevious
	}
	var difference error
	v.vouched, difference = check(v.meta)
	if difference == nil {
		v.vouchedWhole = v.vouched && v.source.Damaged == "" && v.source.answer.ChecksWhole()
		return nil
	}
	v.source.Mismatch = fmt.Errorf("%s is not what the catalog committed: %w", v.source.URI(), difference)
	if !v.options.OpenMismatched {
		return fmt.Errorf("%w: restore the file; to read it as it is, name it as TABLE and leave out --catalog", v.source.Mismatch)
	}
	v.options.Log.Warn("metadata-mismatch: " + v.source.Mismatch.Error())
	return nil
}

// workers returns how many of the table's files to read at once.
func (v *version) workers() int {
	if v.folder.Capabilities().Slow {
		return max(16, runtime.GOMAXPROCS(0))
	}
	return runtime.GOMAXPROCS(0) + 1
}

// findMetadataDirs adds to the usual folders those where write.metadata.path has put metadata files.
func (v *version) findMetadataDirs() map[string]bool {
	dirs := map[string]bool{"metadata": true, tablemeta.DetachedDir: true}
	for _, location := range append([]string{v.source.URI()}, v.meta.MetadataLog...) {
		if dir, _ := store.Split(v.locator.Path(location)); !IsExternal(dir) {
			dirs[dir] = true
		}
	}
	return dirs
}
