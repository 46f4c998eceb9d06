package scan

import (
	"context"
	"encoding/base64"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"icefs/internal/format/column"
	"icefs/internal/scan/filter"
	"icefs/internal/table/tablemeta"
)

// This file searches the names of partitions, such as zone=east/day=2026-03-04.
// Folders have them, and so do the summaries of snapshots under write.summary.partition-limit.

// inPartitionPath returns the values that such a name holds of each column.
func (f *finder) inPartitionPath(partition string) func(filter.Leaf) []filter.Stored {
	return func(leaf filter.Leaf) (values []filter.Stored) {
		for part := range strings.SplitSeq(partition, "/") {
			name, text, isPair := strings.Cut(part, "=")
			if !isPair || text == "null" {
				continue
			}
			name = unescaped(name)
			v, err := valueInPath(leaf.Type, unescaped(text))
			if err != nil {
				continue
			}
			if name == f.model.DottedName(leaf.Path) {
				values = append(values, filter.Stored{Value: v})
			}
			for spec := range f.model.Specs() {
				for _, field := range spec.Fields {
					if field.Name == name && keepsValues(field, leaf.Type) {
						values = append(values, asPartition(field, leaf.Type, v))
					}
				}
			}
		}
		return values
	}
}

// unescaped leaves text as it is if its writer did not escape it.
func unescaped(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

func valueInPath(t *column.Type, text string) (column.Value, error) {
	if t.Kind == column.Binary {
		data, err := base64.StdEncoding.DecodeString(text)
		return column.BytesValue(data), err
	}
	return column.ParseValue(t, text, time.UTC)
}

// placesInFolder takes a path that ends in a slash. A folder can outlast its files. Of nested ones, only the first that matches is a hit.
func (f *finder) placesInFolder(folder string) []Hit {
	parent, name := path.Split(strings.TrimSuffix(folder, "/"))
	if !strings.Contains(name, "=") || len(f.filter.InPlace(f.inPartitionPath(parent))) > 0 {
		return nil
	}
	return f.appendPlace(nil, place{FolderHit, folder, nil, f.inPartitionPath(folder)})
}

// searchSummaries gives hits for every metadata file that has a snapshot whose summary matches.
func (f *finder) searchSummaries(ctx context.Context) error {
	matching := map[int64][]Hit{}
	for _, v := range f.versions {
		for _, key := range slices.Sorted(maps.Keys(v.Summary)) {
			if partition, found := strings.CutPrefix(key, "partitions."); found {
				matching[v.ID] = f.appendPlace(matching[v.ID], place{SummaryHit, "", nil, f.inPartitionPath(partition)})
			}
		}
		if len(matching[v.ID]) == 0 {
			delete(matching, v.ID)
		}
	}
	if len(matching) == 0 {
		return nil
	}
	var full error
	add := func(name string, meta *tablemeta.Metadata) (more bool) {
		var hits []Hit
		for _, s := range meta.Snapshots {
			for _, hit := range matching[s.ID] {
				hit.Path, hit.Snapshot = name, new(s.ID)
				hits = append(hits, hit)
			}
		}
		f.places = append(f.places, hits)
		full = f.reader.Memory.Charge(int64(costOf(hits)))
		return full == nil
	}
	add(f.table.Source().Name, f.table.Meta())
	if err := f.table.History().OtherMetadata(ctx, add); err != nil {
		return err
	}
	return full
}
