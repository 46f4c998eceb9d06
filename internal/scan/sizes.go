package scan

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/format/spell"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
)

// A PartitionSize adds up the live files of one partition.
type PartitionSize struct {
	SpecID int `json:"spec_id"`
	// Partition is an object with a member for each of the spec's fields.
	Partition   json.RawMessage `json:"partition"`
	DataFiles   int64           `json:"data_files"`
	DeleteFiles int64           `json:"delete_files"`
	// Records counts the rows in the data files, before any deletes.
	Records int64 `json:"records"`
	// Bytes adds up data and delete files.
	Bytes int64 `json:"bytes"`
	// Cells are the members of Partition.
	Cells []Cell `json:"-"`

	of model.Partition
}

type partitionSizes map[string]*PartitionSize

// add reports whether the partition is new.
func (sizes partitionSizes) add(key string, more PartitionSize) (isNew bool) {
	size := sizes[key]
	if size == nil {
		sizes[key] = &more
		return true
	}
	size.DataFiles += more.DataFiles
	size.DeleteFiles += more.DeleteFiles
	size.Records += more.Records
	size.Bytes += more.Bytes
	return false
}

// PartitionSizes reads a snapshot's manifests, and returns its partitions in the order of their specs and values.
func PartitionSizes(ctx context.Context, t *table.Table, snapshot table.Snapshot) ([]*PartitionSize, error) {
	s, err := newScanner(ctx, t, snapshot)
	if err != nil {
		return nil, err
	}
	defer s.close()
	manifests, err := s.table.Listed(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	read := func(m entries.Manifest) (partitionSizes, error) { return s.sizesIn(ctx, m) }
	all := partitionSizes{}
	err = task.Ordered(slices.Values(manifests), t.Workers(), read, func(_ entries.Manifest, sizes partitionSizes, err error) error {
		for key, size := range sizes {
			if !all.add(key, *size) {
				s.reader.Memory.Release(sizeCost(key))
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	sorted := slices.AppendSeq([]*PartitionSize{}, maps.Values(all))
	slices.SortFunc(sorted, func(a, b *PartitionSize) int {
		if a.SpecID != b.SpecID {
			return cmp.Compare(a.SpecID, b.SpecID)
		}
		return a.of.Compare(b.of)
	})
	for _, size := range sorted {
		size.describe()
	}
	return sorted, nil
}

func sizeCost(key string) int64 { return int64(300 + 4*len(key)) }

func (s *scanner) sizesIn(ctx context.Context, m entries.Manifest) (partitionSizes, error) {
	sizes := partitionSizes{}
	return sizes, s.reader.Each(ctx, m, func(e *manifest.Entry, p model.Partition) error {
		size := PartitionSize{SpecID: m.SpecID, Bytes: max(e.Size, 0), of: p}
		switch {
		case e.Status == manifest.Deleted:
			return nil
		case e.Content == manifest.Data:
			size.DataFiles, size.Records = 1, max(e.Records, 0)
		case e.ContentSize != manifest.Absent: // a deletion vector counts only its own part of a file
			size.DeleteFiles, size.Bytes = 1, e.ContentSize
		default:
			size.DeleteFiles = 1
		}
		if key := p.Key(); sizes.add(key, size) {
			return s.reader.Memory.Charge(sizeCost(key))
		}
		return nil
	})
}

func (size *PartitionSize) describe() {
	object := []byte("{")
	for i := range size.of.Values {
		if f := size.of.Spec.Fields[i]; !f.IsVoid() {
			value := size.of.ValueJSON(i)
			size.Cells = append(size.Cells, Cell{f.Name, value})
			object = append(object, spell.Key(f.Name)...)
			object = append(append(object, value...), ',')
		}
	}
	size.Partition = spell.End(object, '}')
}
