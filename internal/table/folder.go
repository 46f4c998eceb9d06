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
func (v *version) openFolder(ctx context.Context) (err error) {
	v.folder = v.source.Store
	recorded, mappings, apart := store.Recorded(v.meta.Location), v.options.Mappings, false
	switch root, name, mapped := store.Apply(v.options.Mappings, recorded); {
	case recorded == "":
	case mapped:
		err = v.openMapped(ctx, root, name)
	case v.source.InCatalog != "" && !store.IsRelative(recorded):
		apart, err = v.openRecorded(ctx, recorded)
		mappings = v.withWritePaths()
	default:
		mappings, apart = v.withMetadataApart(ctx, recorded)
	}
	if err != nil {
		return err
	}
	layout := v.layout(ctx)
	layout.Apart = apart
	v.locator, err = store.NewLocator(ctx, v.options.Dialer, layout, v.folder.URI(""), mappings)
	if err == nil && apart && !v.options.ToWrite {
		v.options.Log.Warn(v.checkFolder().Error())
	}
	return err
}

// CheckFolder returns an error if Folder only holds the table's metadata. Files with keys are then read where
// they are recorded, but Folder is no place to write to, and its other files are not the table's orphans.
func (f *Files) CheckFolder() error { return f.checkFolder() }

func (v *version) checkFolder() error {
	if !v.locator.Apart {
		return nil
	}
	return fmt.Errorf("the table keeps its metadata apart, so %s is not its folder: add --map %s, naming where that is now, even if it has not moved",
		v.folder.URI(""), text.Shell(v.locator.Location+"=FOLDER"))
}

func (v *version) openMapped(ctx context.Context, root, name string) (err error) {
	if store.Climbs(name) {
		return fmt.Errorf(`%s: its location %s climbs out of the --map with "..": map the whole location`, v.source.URI(), store.Recorded(v.meta.Location))
	}
	v.folder, err = v.options.Dialer.OpenBeneath(ctx, root, strings.TrimRight(name, "/"))
	if err != nil {
		return fmt.Errorf("--map puts the table's folder at %s: %w", store.Join(root, name), err)
	}
	return nil
}

// openRecorded opens the folder of a catalog's table. If it cannot, a table whose metadata lies apart still opens.
func (v *version) openRecorded(ctx context.Context, recorded string) (apart bool, _ error) {
	if store.SamePlace(recorded, v.folder.URI("")) {
		return false, nil
	}
	problem := "lies in another kind of store"
	if v.isInMetadataStore(recorded) {
		folder, err := v.options.Dialer.Open(ctx, store.Absolute(recorded))
		if err == nil {
			v.folder = folder
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
		problem = "does not exist"
	}
	if store.SamePlace(v.metadataPath(), v.metadataFolder()) {
		return true, nil
	}
	return false, fmt.Errorf("the catalog names %s, but engines look for that table's files in %s, which %s: if you have a copy of them, add --map %s",
		v.source.URI(), recorded, problem, text.Shell(recorded+"=FOLDER"))
}

// isInMetadataStore keeps a metadata file in a bucket from leading to the user's disk, or to a server of another kind.
func (v *version) isInMetadataStore(location string) bool {
	return location != "" && !store.IsRelative(location) && store.Scheme(location) == store.Scheme(v.source.URI())
}

// withWritePaths adds to the user's mappings the other folders of a catalog's table, which deserve the trust that its location has.
func (v *version) withWritePaths() []store.Mapping {
	mappings := slices.Clip(v.options.Mappings)
	for _, folder := range []string{v.metadataPath(), store.Recorded(v.dataPath())} {
		_, _, mapped := store.Apply(v.options.Mappings, folder)
		if _, inside := store.Within(store.Recorded(v.meta.Location), folder); !mapped && !inside && v.isInMetadataStore(folder) {
			mappings = append(mappings, store.NewMapping(folder, folder))
		}
	}
	return mappings
}

// withMetadataApart adds a mapping if the metadata file's own folder is the table's write.metadata.path, or a copy of
// it. apart says that the folder above is not the table's. That one is not opened, since metadata.json is not authenticated.
func (v *version) withMetadataApart(ctx context.Context, recorded string) (_ []store.Mapping, apart bool) {
	elsewhere := v.metadataPath()
	dir, _ := store.Split(v.source.Name)
	if elsewhere == "" || elsewhere == store.Join(recorded, dir) || store.SamePlace(recorded, v.folder.URI("")) {
		return v.options.Mappings, false
	}
	exists := func(name string) bool {
		_, err := v.folder.Stat(ctx, name)
		return err == nil
	}
	inPlace := store.SamePlace(elsewhere, v.metadataFolder())
	isCopy := dir != "metadata" && dir == path.Base(elsewhere)
	for _, snapshot := range slices.Backward(v.meta.Snapshots) {
		if list, inside := store.Within(elsewhere, store.Recorded(snapshot.ManifestList)); inside && !store.Climbs(list) {
			isCopy = isCopy || !inPlace && exists(path.Join(dir, list))
			break
		}
	}
	if !inPlace && !isCopy {
		return v.options.Mappings, false
	}
	mappings := v.options.Mappings
	if _, _, mapped := store.Apply(mappings, elsewhere); !mapped {
		mappings = append(slices.Clip(mappings), store.Mapping{Recorded: elsewhere, Actual: v.metadataFolder()})
	}
	gathered := !inPlace && dir == "metadata" && exists("data") // into one folder, as a table usually is
	return mappings, !gathered
}

// metadataFolder returns where the metadata file is.
func (v *version) metadataFolder() string {
	folder, _ := store.Split(v.source.URI())
	return folder
}

func (v *version) metadataPath() string {
	return strings.TrimRight(store.Recorded(v.meta.Properties["write.metadata.path"]), "/")
}

// DataPath returns where the table's properties put new data files, or "". Java's LocationProviders have had three names for it.
func (f *Files) DataPath() string { return f.dataPath() }

func (v *version) dataPath() string {
	properties, forObjects := v.meta.Properties, ""
	if strings.EqualFold(properties["write.object-storage.enabled"], "true") {
		forObjects = properties["write.object-storage.path"]
	}
	return cmp.Or(properties["write.data.path"], forObjects, properties["write.folder-storage.path"])
}
