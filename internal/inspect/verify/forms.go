package verify

import (
	"icefs/internal/format/parquet"
	"icefs/internal/table"
	"icefs/metaindex"
	"slices"
)

// forms spares opening each data file a second time to fit its columns to the table's: of the files
// whose footers have one form, the first stands for the rest.
type forms struct {
	// byManifest is set if manifests may differ in the schema or the spec that their files must fit.
	byManifest bool
	seen       map[formIn]bool
	// repeats has the paths of the files for which another stands.
	repeats map[string]bool
}

type formIn struct {
	form     parquet.Form
	manifest string
}

func newForms(t *table.Table) forms {
	hasChanged := len(t.Model().Schemas()) > 1 || len(slices.Collect(t.Model().Specs())) > 1
	return forms{byManifest: hasChanged, seen: map[formIn]bool{}, repeats: map[string]bool{}}
}

func (f *forms) note(v *verdict) {
	if v.form == nil || v.failed || v.Kind != metaindex.Data || !v.File.Needed || !v.File.IsParquet {
		return
	}
	key := formIn{form: *v.form}
	if f.byManifest {
		key.manifest = v.File.Parent
	}
	if f.seen[key] {
		f.repeats[v.Path] = true
	}
	f.seen[key] = true
}
