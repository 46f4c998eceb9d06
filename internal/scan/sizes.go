package scan

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"icefs/internal/base/task"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/spell"
	"icefs/internal/table"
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

	of partition
}

type partitionSizes map[string]*PartitionSize

// add reports whether the partition is new.
func (sizes partitionSizes) add(key string, more PartitionSize) (isNew bool) {
	size := sizes[key]
	if size == nil {
		sizes[key] = &more
		return true
	}
	size.DataFiles, size.DeleteFiles = size.DataFiles+more.DataFiles, size.DeleteFiles+more.DeleteFiles
	size.Records, size.Bytes = size.Records+more.Records, size.Bytes+more.Bytes
	return false
}

// PartitionSizes reads a snapshot's manifests, and returns its partitions in the order of their specs and values.
func PartitionSizes(ctx context.Context, t *table.Table, snapshot table.Snapshot) ([]*PartitionSize, error) {
	s, err := newScanner(ctx, t, snapshot)
	if err != nil {
		return nil, err
	}
	defer s.close()
	manifests, err := s.manifestsOf(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	read := func(m manifestFile) (partitionSizes, error) { return s.sizesIn(ctx, m) }
	all := partitionSizes{}
	err = task.Ordered(slices.Values(manifests), t.Workers(), read, func(_ manifestFile, sizes partitionSizes, err error) error {
		for key, size := range sizes {
			if !all.add(key, *size) {
				s.memory.Release(sizeCost(key))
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
		return a.of.compare(b.of)
	})
	for _, size := range sorted {
		size.Partition = size.of.json()
	}
	return sorted, nil
}

func sizeCost(key string) int64 { return int64(300 + 4*len(key)) }

func (s *scanner) sizesIn(ctx context.Context, m manifestFile) (partitionSizes, error) {
	sizes := partitionSizes{}
	return sizes, s.eachEntry(ctx, m, func(e *manifest.Entry, p partition) error {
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
		if key := p.key(); sizes.add(key, size) {
			return s.memory.Charge(sizeCost(key))
		}
		return nil
	})
}

// compare orders the partitions of one spec, with null first.
func (p partition) compare(other partition) int {
	for i := range min(len(p.values), len(other.values)) {
		t := p.spec.Fields[i].result
		a, b := column.Decode(t, p.values[i]), column.Decode(t, other.values[i])
		order := cmp.Compare(len(p.values[i]), len(other.values[i]))
		if a.Present && b.Present {
			order = column.Compare(t.Kind, a, b)
		}
		if order != 0 {
			return order
		}
	}
	return 0
}

// json spells a year, a month, a day or an hour as the partition's folder does, and all else as rows do.
func (p partition) json() []byte {
	object := []byte("{")
	for i, data := range p.values {
		f := p.spec.Fields[i]
		if f.isVoid() {
			continue
		}
		object = append(object, spell.Key(f.Name)...)
		v := column.Decode(f.result, data)
		if _, isTime := f.transform.(iceberg.TimeTransform); isTime && v.Present {
			object = spell.String(object, []byte(f.transform.ToHumanStrType(iceberg.PrimitiveTypes.Int32, int32(v.Int))))
		} else if data != nil && !v.Present {
			object = spell.Hex(object, data)
		} else {
			object, _ = v.AppendJSON(object, f.result) // only a variant can fail
		}
		object = append(object, ',')
	}
	return spell.End(object, '}')
}
