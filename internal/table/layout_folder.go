package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"icefs/internal/base/text"
	"icefs/internal/store"
)

// openFolder finds the folder that stands for the table's recorded location. A --map decides first. A catalog's
// table is where it is recorded, as for engines. Any other may be a copy, and is the folder above its metadata.
func (t *Table) openFolder(ctx context.Context) (err error) {
	t.Folder = t.Source.Store
	recorded, mappings, apart := store.Recorded(t.Meta.Location), t.Mappings, false
	switch root, name, mapped := store.Apply(t.Mappings, recorded); {
	case recorded == "":
	case mapped:
		err = t.openMapped(ctx, root, name)
	case t.Source.InCatalog != "" && !store.IsRelative(recorded):
		apart, err = t.openRecorded(ctx, recorded)
		mappings = t.withWritePaths()
	default:
		mappings, apart = t.withMetadataApart(ctx, recorded)
	}
	if err != nil {
		return err
	}
	layout := t.layout(ctx)
	layout.Apart = apart
	if t.locator, err = store.NewLocator(ctx, t.Dialer, layout, t.Folder.URI(""), mappings); err == nil && apart {
		t.Log.Warn(t.CheckFolder().Error())
	}
	return err
}

// CheckFolder returns an error if Folder only holds the table's metadata. Files with keys are then read where
// they are recorded, but Folder is no place to write to, and its other files are not the table's orphans.
func (t *Table) CheckFolder() error {
	if !t.locator.Apart {
		return nil
	}
	return fmt.Errorf("the table keeps its metadata apart, so %s is not its folder: add --map %s, naming where that is now, even if it has not moved",
		t.Folder.URI(""), text.Shell(t.locator.Location+"=FOLDER"))
}

func (t *Table) openMapped(ctx context.Context, root, name string) (err error) {
	if store.Climbs(name) {
		return fmt.Errorf(`%s: its location %s climbs out of the --map with "..": map the whole location`, t.Source.URI(), store.Recorded(t.Meta.Location))
	}
	if t.Folder, err = t.Dialer.OpenBeneath(ctx, root, strings.TrimRight(name, "/")); err != nil {
		return fmt.Errorf("--map puts the table's folder at %s: %w", store.Join(root, name), err)
	}
	return nil
}

// openRecorded opens the folder of a catalog's table. If it cannot, a table whose metadata lies apart still opens.
func (t *Table) openRecorded(ctx context.Context, recorded string) (apart bool, _ error) {
	if store.SamePlace(recorded, t.Folder.URI("")) {
		return false, nil
	}
	problem := "lies in another kind of store"
	if t.isInMetadataStore(recorded) {
		folder, err := t.Dialer.Open(ctx, store.Absolute(recorded))
		if err == nil {
			t.Folder = folder
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
		problem = "does not exist"
	}
	if store.SamePlace(t.metadataPath(), t.metadataFolder()) {
		return true, nil
	}
	return false, fmt.Errorf("the catalog names %s, but engines look for that table's files in %s, which %s: if you have a copy of them, add --map %s",
		t.Source.URI(), recorded, problem, text.Shell(recorded+"=FOLDER"))
}

// isInMetadataStore keeps a metadata file in a bucket from leading to the user's disk, or to a server of another kind.
func (t *Table) isInMetadataStore(location string) bool {
	return location != "" && !store.IsRelative(location) && store.Scheme(location) == store.Scheme(t.Source.URI())
}

// withWritePaths adds to the user's mappings the other folders of a catalog's table, which deserve the trust that its location has.
func (t *Table) withWritePaths() []store.Mapping {
	mappings := slices.Clip(t.Mappings)
	for _, folder := range []string{t.metadataPath(), store.Recorded(t.DataPath())} {
		_, _, mapped := store.Apply(t.Mappings, folder)
		if _, inside := store.Within(store.Recorded(t.Meta.Location), folder); !mapped && !inside && t.isInMetadataStore(folder) {
			mappings = append(mappings, store.NewMapping(folder, folder))
		}
	}
	return mappings
}

// withMetadataApart adds a mapping if the metadata file's own folder is the table's write.metadata.path, or a copy of
// it. apart says that the folder above is not the table's. That one is not opened, since metadata.json is not authenticated.
func (t *Table) withMetadataApart(ctx context.Context, recorded string) (_ []store.Mapping, apart bool) {
	elsewhere := t.metadataPath()
	dir, _ := store.Split(t.Source.Name)
	if elsewhere == "" || elsewhere == store.Join(recorded, dir) || store.SamePlace(recorded, t.Folder.URI("")) {
		return t.Mappings, false
	}
	exists := func(name string) bool {
		_, err := t.Folder.Stat(ctx, name)
		return err == nil
	}
	inPlace := store.SamePlace(elsewhere, t.metadataFolder())
	isCopy := dir != "metadata" && dir == path.Base(elsewhere)
	for _, snapshot := range slices.Backward(t.Meta.Snapshots) {
		if list, inside := store.Within(elsewhere, store.Recorded(snapshot.ManifestList)); inside && !store.Climbs(list) {
			isCopy = isCopy || !inPlace && exists(path.Join(dir, list))
			break
		}
	}
	if !inPlace && !isCopy {
		return t.Mappings, false
	}
	mappings := t.Mappings
	if _, _, mapped := store.Apply(mappings, elsewhere); !mapped {
		mappings = append(slices.Clip(mappings), store.Mapping{Recorded: elsewhere, Actual: t.metadataFolder()})
	}
	gathered := !inPlace && dir == "metadata" && exists("data") // into one folder, as a table usually is
	return mappings, !gathered
}

// metadataFolder returns where the metadata file is.
func (t *Table) metadataFolder() string {
	folder, _ := store.Split(t.Source.URI())
	return folder
}

func (t *Table) metadataPath() string {
	return strings.TrimRight(store.Recorded(t.Meta.Properties["write.metadata.path"]), "/")
}

// DataPath returns where the table's properties put new data files, or "". Java's LocationProviders have had three names for it.
func (t *Table) DataPath() string {
	properties, forObjects := t.Meta.Properties, ""
	if strings.EqualFold(properties["write.object-storage.enabled"], "true") {
		forObjects = properties["write.object-storage.path"]
	}
	return cmp.Or(properties["write.data.path"], forObjects, properties["write.folder-storage.path"])
}
