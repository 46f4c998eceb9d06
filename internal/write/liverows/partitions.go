package liverows

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"icefs/internal/format/column"
	"icefs/internal/scan"
	"icefs/internal/table"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/datafile"
)

// A Partition is some files whose rows are written together.
type Partition struct {
	// Files are in the order of their commits, so that rows which came together stay together.
	Files []scan.DataFile
	// Layout has their spec, and Values their partition in its types. Rows stay in the partition that their writer
	// recorded, so an equality delete that another writer commits applies to the new files as it would have to the old.
	Layout *datafile.Layout
	Values [][]byte
	// Moves is set if that is not possible, as when the spec's column was dropped. Then the rows are partitioned anew.
	Moves bool
}

// Size returns the stored size of its files.
func (p *Partition) Size() (size int64) {
	for _, file := range p.Files {
		size += file.Size
	}
	return size
}

// layouts has a Rewriter's layout for each spec that it was asked about.
type layouts struct {
	mu     sync.Mutex
	bySpec map[*model.Spec]*datafile.Layout
}

// layout returns nil for a spec that the schema does not suit.
func (r *Rewriter) layout(spec *model.Spec) *datafile.Layout {
	r.layouts.mu.Lock()
	defer r.layouts.mu.Unlock()
	layout, isKnown := r.layouts.bySpec[spec]
	if isKnown || spec == nil {
		return layout
	}
	if r.Fresh == nil || !slices.ContainsFunc(spec.Fields, func(f *model.PartitionField) bool { return r.Schema.Type(f.SourceID) == nil }) {
		layout, _ = r.newLayout(spec)
	}
	r.layouts.bySpec[spec] = layout
	return layout
}

func (r *Rewriter) newLayout(spec *model.Spec) (*datafile.Layout, error) {
	var lineage []*column.Type
	for _, t := range datafile.LineageColumns {
		added := *t // readers go by its id, but Parquet needs its name to be unique
		for slices.ContainsFunc(r.Schema.Row.Children, func(own *column.Type) bool { return own.Name == added.Name }) {
			added.Name += "_"
		}
		if r.hasRowIDs() {
			lineage = append(lineage, &added)
		}
	}
	return datafile.NewLayout(r.Schema, spec, r.Model.SortOrder(), r.table.Meta().Properties, lineage...)
}

// CheckSchema returns why no file can be written with the schema.
func (r *Rewriter) CheckSchema() error {
	_, err := r.newLayout(noFields)
	return err
}

// NewLayout returns that of rows which must be partitioned anew. It has the default spec or, if the schema does not suit that, the newest that it does.
func (r *Rewriter) NewLayout() (*datafile.Layout, error) {
	specs := slices.SortedFunc(r.Model.Specs(), func(a, b *model.Spec) int { return cmp.Compare(b.ID, a.ID) })
	for _, spec := range slices.Concat([]*model.Spec{r.Model.DefaultSpec()}, specs, []*model.Spec{r.Fresh}) {
		if layout := r.layout(spec); layout != nil {
			return layout, nil
		}
	}
	return nil, cmp.Or(r.CheckSchema(), errors.New("icefs can compute none of the table's partition specs: rewrite the table with an engine"))
}

// Place returns the layout of a file's spec and its partition in that, or nil if its rows would have to move.
func (r *Rewriter) Place(p model.Partition) (layout *datafile.Layout, values [][]byte) {
	layout = r.layout(p.Spec)
	if layout == nil || len(p.Unknown) > 0 {
		return nil, nil
	}
	for i, field := range layout.Partition {
		v := column.Decode(field.Type, p.Values[i])
		if !v.Present && p.Values[i] != nil {
			return nil, nil
		}
		values = append(values, column.Encode(field.Type, v))
	}
	return layout, values
}

// Partitions groups some of Files, in an order that does not depend on timing.
func (r *Rewriter) Partitions(files []scan.DataFile) ([]*Partition, error) {
	const moving = "moving" // no key of a partition is text
	byKey := map[string]*Partition{}
	for _, file := range slices.SortedStableFunc(slices.Values(files), func(a, b scan.DataFile) int { return cmp.Compare(a.Sequence, b.Sequence) }) {
		key := file.Partition.Key()
		layout, values := r.Place(file.Partition)
		if layout == nil {
			key = moving
		}
		if byKey[key] == nil {
			byKey[key] = &Partition{Layout: layout, Values: values, Moves: layout == nil}
		}
		byKey[key].Files = append(byKey[key].Files, file)
	}
	if p := byKey[moving]; p != nil {
		var err error
		p.Layout, err = r.NewLayout()
		if err != nil {
			return nil, err
		}
	}
	var partitions []*Partition
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		partitions = append(partitions, byKey[key])
	}
	return partitions, nil
}

// joinMoving has the rows that are already in the spec which others move to written with those, so that they share files.
func joinMoving(partitions []*Partition) []*Partition {
	at := slices.IndexFunc(partitions, func(p *Partition) bool { return p.Moves })
	if at < 0 {
		return partitions
	}
	moving := partitions[at]
	return slices.DeleteFunc(partitions, func(p *Partition) bool {
		joins := p != moving && p.Layout == moving.Layout
		if joins {
			moving.Files = append(moving.Files, p.Files...)
		}
		return joins
	})
}

func lastColumnID(t *table.Table) int64 {
	document, err := tablemeta.ParseObject(t.Meta().Raw)
	if err != nil {
		return 0 // the table has opened, so it parses
	}
	return document.Long("last-column-id")
}
