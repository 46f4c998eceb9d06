package rewrite

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/uuid"

	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// A Copy says what a copy's metadata.json records.
type Copy struct {
	// Location is the copy's own.
	Location string
	Target   Target
	// Statistics has, by path, the statistics files that the copy has. Others are left out.
	Statistics map[string]Stored
}

// pathProperty matches the properties that would send a writer to the original's folders.
var pathProperty = regexp.MustCompile(`^write\..*\.path$`)

// Metadata returns the metadata.json of a plain copy. If the table was opened
// at one snapshot, the copy has only that, as its current one.
func Metadata(ctx context.Context, t *table.Table, c Copy) ([]byte, error) {
	d, err := plainDocument(ctx, t, spell(t, c.Location))
	if err != nil {
		return nil, err
	}
	relocateRoots(d, t, c.Target.Location, c.Statistics)
	return marshal(d, t)
}

// relocateRoots completes a plain document, and gives it the copy's lists and statistics files.
func relocateRoots(d document, t *table.Table, locate func(metaindex.File) string, copied map[string]Stored) {
	complete(d)
	if t.Options().Snapshot != "" {
		keepOnly(d, t)
	}
	relocate := func(location string, kind metaindex.Kind) string {
		return spell(t, locate(metaindex.File{Path: t.Files().Path(location), Location: location, Kind: kind}))
	}
	d.Filter("snapshots", func(snapshot document) bool {
		snapshot.Delete(keyFields...)
		var manifests []string
		if list := snapshot.Text("manifest-list"); list != "" {
			snapshot.Set("manifest-list", relocate(list, metaindex.ManifestList))
			snapshot.Delete("manifests")
		} else if snapshot.Get("manifests", &manifests) {
			for i, manifest := range manifests {
				manifests[i] = relocate(manifest, metaindex.Manifest)
			}
			snapshot.Set("manifests", manifests)
		}
		return true
	})
	for _, key := range []string{"statistics", "partition-statistics"} {
		d.Filter(key, func(statistics document) bool {
			location := statistics.Text("statistics-path")
			stored, kept := copied[t.Files().Path(location)]
			statistics.Delete(keyFields...)
			statistics.Set("statistics-path", relocate(location, metaindex.Statistics))
			statistics.Set("file-size-in-bytes", stored.Size)
			return kept
		})
	}
}

// plainDocument returns the metadata that a copy starts from, with nothing that leads to the original or its keys, but for its snapshots.
func plainDocument(ctx context.Context, t *table.Table, location string) (d document, err error) {
	meta := t.Meta()
	if t.Options().Snapshot != "" && t.History().Snapshots()[0].Expired {
		meta, err = tablemeta.Load(ctx, t.Source().Store, t.History().Snapshots()[0].MetadataName)
		if err != nil {
			return nil, err
		}
	}
	d, err = tablemeta.ParseObject(meta.Raw)
	if err != nil {
		return nil, err
	}
	// With the original's UUID or log, purging the copy or writing to it could reach the original.
	d.Set("table-uuid", copyUUID(meta, location))
	d.Set("location", location)
	d.Delete("encryption-keys", "metadata-log")
	d.Edit("properties", func(properties document) {
		// A copy's metadata file is plain. Engines that go by version-hint.text would not find a later one named .gz.
		properties.Delete("write.metadata.compression-codec")
		for _, name := range properties.Keys() {
			if strings.HasPrefix(name, "encryption.") || pathProperty.MatchString(name) {
				properties.Delete(name)
			}
		}
	})
	return d, nil
}

func copyUUID(meta *tablemeta.Metadata, location string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(meta.UUID+" "+location)).String()
}

func marshal(d document, t *table.Table) ([]byte, error) {
	data, err := d.MarshalJSON()
	if err != nil {
		return nil, fmt.Errorf("%s is malformed: %w", t.Source().URI(), err)
	}
	return data, nil
}

var keyFields = []string{"key-id", "key-metadata", "encryption-key"}
