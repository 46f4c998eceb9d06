package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table/discover"
	"icefs/internal/table/tablemeta"
)

// Source says which metadata file a table was read from.
type Source struct {
	Store store.Store
	Name  string
	// How says why it was chosen.
	How string
	// Discovered is set if icefs chose it, not the user or a catalog.
	Discovered bool
	// PassedOver names the metadata files beside it that are, or may be, newer.
	PassedOver []string
	// InCatalog is the location that the catalog gave, as it spells it.
	InCatalog string
	// Damaged names the newest metadata file, if Options.AllowDamage has passed over it.
	Damaged string

	// Mismatch says how the file differs from what the catalog committed, or is nil.
	Mismatch error

	// answer is the catalog's, if that chose the file.
	answer catalog.Answer
	// beside names the metadata files that discovery saw with a lower version.
	beside []string
	// edited, if set, stands for the file's content.
	edited *tablemeta.Metadata
}

// URI returns where the metadata file is.
func (s Source) URI() string { return s.Store.URI(s.Name) }

// IsDraft reports whether the metadata is not stored.
func (s Source) IsDraft() bool { return s.edited != nil }

// IsInFolder reports whether a location is inside a table's folder, or the one in which its metadata was discovered.
func IsInFolder(t *Table, location string) bool {
	_, withFiles := store.Within(t.files.Folder().URI(""), location)
	_, withMetadata := store.Within(t.source.Store.URI(""), location)
	return withFiles || withMetadata && t.source.Discovered
}

// read loads the metadata file. If that is damaged, the error names one that is not.
func (s Source) read(ctx context.Context) (*tablemeta.Metadata, error) {
	if s.edited != nil {
		return s.edited, nil
	}
	meta, err := tablemeta.Load(ctx, s.Store, s.Name)
	if fault.Of(err) == fault.Corrupt {
		if sound := discover.SoundBefore(ctx, s.Store, s.Name); sound != "" {
			err = fmt.Errorf("%w; the metadata file before it is sound, but lacks its commit: name %s as the table, or run `icefs repair`", err, text.Shell(s.Store.URI(sound)))
		}
	}
	return meta, err
}

func (o Options) findFirst(ctx context.Context) (source Source, err error) {
	if o.Pinned == nil {
		return o.find(ctx)
	}
	source = *o.Pinned
	source.Store, err = o.Dialer.Open(ctx, source.Store.URI(""))
	return source, err
}

// find chooses the metadata file. Its store is the folder above the file's own.
func (o Options) find(ctx context.Context) (Source, error) {
	source, err := o.findNewest(ctx)
	if err != nil || !o.AllowDamage {
		return source, err
	}
	return o.lastSound(ctx, source)
}

func (o Options) findNewest(ctx context.Context) (source Source, err error) {
	location := o.Name
	source.How = "named on the command line"
	if o.Catalog != nil {
		source.answer, err = o.Catalog.Locate(ctx)
		if err != nil {
			return source, err
		}
		location = source.answer.Location()
		source.InCatalog, source.How, location = location, "named by the catalog", store.Recorded(location)
		if root, name, mapped := store.Apply(o.Mappings, location); mapped {
			location = store.Join(root, name)
		}
	} else if isFile, err := namesFile(location); err != nil {
		return source, err
	} else if !isFile {
		return o.discover(ctx, location)
	}
	dir, file := store.Split(location)
	folder, dirName := store.Split(dir)
	if strings.HasSuffix(folder, ":/") { // the file lies at the top of a bucket
		folder, dirName = dir, ""
	}
	source.Name = strings.TrimPrefix(dirName+"/"+file, "/")
	source.Store, err = o.Dialer.Open(ctx, cmp.Or(folder, "/"))
	return source, err
}

func namesFile(location string) (bool, error) {
	if store.Scheme(location) != "file" {
		return strings.HasSuffix(location, ".json") || strings.HasSuffix(location, ".json.gz") || tablemeta.IsMetadataName(location), nil
	}
	info, err := os.Stat(location)
	if errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("%s does not exist: name a table's folder or metadata file, or add --catalog for a table in a catalog", location)
	}
	return err == nil && !info.IsDir(), err
}

func (o Options) discover(ctx context.Context, location string) (Source, error) {
	folder, err := o.Dialer.Open(ctx, location)
	if err != nil {
		return Source{}, err
	}
	choice, err := discover.Current(ctx, folder)
	if fault.Of(err) == fault.Missing && folder.Capabilities().Flat && !strings.HasSuffix(location, "/") {
		// Some writers add "/metadata" to a location that ends in a slash.
		if source, err := o.discover(ctx, location+"/"); fault.Of(err) != fault.Missing {
			return source, err
		}
	}
	if above, name := store.Split(location); err != nil && name == "metadata" {
		err = fmt.Errorf("%w; if this is the table's metadata folder, name %s", err, above)
	}
	return Source{Store: folder, Name: choice.Name, How: choice.How, Discovered: true, PassedOver: choice.PassedOver, beside: choice.Below}, err
}
