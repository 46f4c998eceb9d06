package rewrite

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"icefs/internal/base/fault"
	"icefs/metaindex"
)

// A delete applies only where its location equals the data file's as text, while
// a Path is one name for all spellings. A copy must not make two spellings one.

// dataLocation relocates the location by which a delete names a data file. One
// that the file's manifest spells otherwise becomes a location of no file.
func (r rewriter) dataLocation(ctx context.Context, location string) (string, error) {
	if r.view != nil {
		return r.view.locate(Original{Location: location}, metaindex.Data), nil
	}
	path := r.table.Files().Path(location)
	relocated := r.target.Location(metaindex.File{Path: path, Kind: metaindex.Data})
	file, found, err := r.table.Files().Index().Lookup(ctx, path)
	if found && !r.sameSpelling(file.Location, location) {
		relocated += fmt.Sprintf(".unmatched-%.8x", sha256.Sum256([]byte(location)))
	}
	return relocated, err
}

func (r rewriter) sameSpelling(a, b string) bool {
	// From version 4 on, readers resolve a relative location before they compare it.
	return a == b || r.table.Meta().FormatVersion >= 4 && isRelative(a) != isRelative(b)
}

func isRelative(location string) bool {
	return !strings.Contains(location, ":/") && !strings.HasPrefix(location, "/")
}

// checkSpelling refuses a data file that manifests spell in two ways, if deletes could tell them apart.
func (s *splicer) checkSpelling(ctx context.Context, file metaindex.File, location string) error {
	if s.view != nil || s.noDeletesNameData || s.sameSpelling(file.Location, location) {
		return nil
	}
	if err := s.table.Files().Index().Wait(ctx); err != nil {
		return err
	}
	for other := range s.table.Files().Index().Files("") {
		if other.Needed && NamesData(other) {
			return fault.New(fault.Corrupt, "it names %s, which another entry spells %s, and a copy cannot keep their deletes apart: "+
				"choose one --snapshot, or have the table's engine rewrite that file", location, file.Location)
		}
	}
	s.noDeletesNameData = true
	return nil
}

// NamesData reports whether a file holds deletes that name their data files.
func NamesData(file metaindex.File) bool {
	return file.Kind == metaindex.DeletionVector || file.Kind == metaindex.PositionDeletes
}
