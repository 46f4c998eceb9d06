package icefs

import (
	"io/fs"
	"strings"

	iceio "github.com/apache/iceberg-go/io"

	"icefs/internal/store"
)

// IO lets iceberg-go read the table as a plain one, without FUSE. Load it from MetadataLocation.
func (t *Table) IO() iceio.IO { return plainIO{t} }

// MetadataLocation returns the location of the plain table's metadata file. It
// changes when the table is mounted or refreshed.
func (t *Table) MetadataLocation() string {
	_, metadata := t.tree.PlainLocations()
	return metadata
}

type plainIO struct{ *Table }

func (p plainIO) Open(location string) (iceio.File, error) {
	root, _ := p.tree.PlainLocations()
	name, inside := store.Within(store.Canonical(root), store.Canonical(location))
	if !inside { // before the table was mounted, its locations began at "/"
		name = strings.TrimPrefix(store.Canonical(location), "/")
	}
	opened, err := p.FS().Open(name)
	if err != nil {
		return nil, err
	}
	if file, isFile := opened.(iceio.File); isFile {
		return file, nil
	}
	return nil, &fs.PathError{Op: "open", Path: location, Err: fs.ErrInvalid}
}

func (plainIO) Remove(location string) error {
	return &fs.PathError{Op: "remove", Path: location, Err: fs.ErrPermission}
}
