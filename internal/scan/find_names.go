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
	"icefs/internal/format/puffin"
	"icefs/internal/scan/filter"
	"icefs/internal/table/entries"
	"icefs/internal/table/envelope"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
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

// searchVectorNames looks at the data files that a Puffin file's footer names. It may outlast their entries, for the sake of other vectors.
func (f *finder) searchVectorNames(file metaindex.File) []fileTask {
	if !f.seeksPartitions() {
		return nil
	}
	at := f.newPlace()
	return []fileTask{func(ctx context.Context) (*fileScan, error) {
		err := f.table.Files().Read(ctx, file, func(plain *envelope.File) error {
			blobs, err := f.table.Files().Blobs(ctx, file, plain)
			for _, blob := range blobs {
				location := blob.Properties[puffin.ReferencedDataFile]
				f.places[at] = f.appendPlace(f.places[at], place{PartitionHit, file.Path, []byte(location), f.inPartitionPath(path.Dir(location))})
			}
			return err
		})
		return nil, unlessCleanedUp(entries.LossOf(file.Path, -1, err), file.Needed)
	}}
}

// seeksPartitions reports whether a partition's name can hold a sought value.
func (f *finder) seeksPartitions() bool {
	for spec := range f.model.Specs() {
		for _, field := range spec.Fields {
			if slices.ContainsFunc(f.filter.Leaves(), func(leaf filter.Leaf) bool { return keepsValues(field, leaf.Type) }) {
				return true
			}
		}
	}
	return false
}

// searchMetadata gives hits for every metadata file that has a matching setting, or a snapshot whose summary matches.
func (f *finder) searchMetadata(ctx context.Context) error {
	matching := map[int64][]Hit{}
	for _, v := range f.versions {
		matching[v.ID] = append(matching[v.ID], f.inNotes(SummaryHit, notesAmong(v.Summary))...)
		for _, key := range slices.Sorted(maps.Keys(v.Summary)) {
			if partition, found := strings.CutPrefix(key, "partitions."); found {
				matching[v.ID] = f.appendPlace(matching[v.ID], place{SummaryHit, "", nil, f.inPartitionPath(partition)})
			}
		}
	}
	var full error
	add := func(name string, meta *tablemeta.Metadata) (more bool) {
		hits := f.inNotes(SettingHit, settingsOf(meta))
		for _, s := range meta.Snapshots {
			for _, hit := range matching[s.ID] {
				hit.Snapshot = new(s.ID)
				hits = append(hits, hit)
			}
		}
		for i := range hits {
			hits[i].Path = name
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
