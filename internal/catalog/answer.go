package catalog

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table/javaform"
	"icefs/internal/table/tablemeta"
)

// An Answer is what a catalog said of a table at one moment.
type Answer struct{ entry entry }

// Location returns that of the metadata file which was current.
func (a Answer) Location() string { return a.entry.location }

// Check compares the metadata file at Location with what
// the catalog said of it. vouched says that the catalog confirms at least
// the file's master key; a catalog that knows only the location confirms nothing.
func (a Answer) Check(stored *tablemeta.Metadata) (vouched bool, mismatch error) {
	return a.entry.check(stored)
}

// PreviousLocation returns the metadata file before the one at Location, if the catalog records it.
func (a Answer) PreviousLocation() string { return a.entry.parameters[previousParameter] }

// CheckPrevious is Check for the file at PreviousLocation, whose hash the catalog no longer has.
func (a Answer) CheckPrevious(stored *tablemeta.Metadata) (vouched bool, mismatch error) {
	parameters := maps.Clone(a.entry.parameters)
	if uuid := parameters["uuid"]; uuid != "" && !strings.EqualFold(uuid, stored.UUID) {
		return false, fmt.Errorf("its table-uuid is %.80q, and the catalog's is %.80q", stored.UUID, uuid)
	}
	delete(parameters, hashParameter)
	return entryOf(parameters).check(stored)
}

// ChecksWhole reports whether Check covers all of the metadata file, and not just its master key.
func (a Answer) ChecksWhole() bool {
	return len(a.entry.metadata) > 0 || a.entry.parameters[hashParameter] != ""
}

// Disowns reports whether the metastore has a metadata_hash that a stored file surely does not have, so that Java cannot load the table from it.
func (a Answer) Disowns(ctx context.Context, s store.Store, name string) bool {
	hash := a.entry.parameters[hashParameter]
	if hash == "" {
		return false
	}
	raw, err := tablemeta.ReadRaw(ctx, s, name)
	if err != nil || hashOf(raw) == hash {
		return false
	}
	stored, err := tablemeta.Parse(raw)
	if err != nil {
		return fault.Of(err) == fault.Corrupt
	}
	form, sure, err := javaform.Of(stored)
	return err == nil && sure && hashOf(form) != hash
}

// HasHashOf reports whether the metastore's metadata_hash is that of a file.
func (a Answer) HasHashOf(stored *tablemeta.Metadata) bool {
	hash := a.entry.parameters[hashParameter]
	return hash != "" && checkHash(stored, hash) == nil
}
