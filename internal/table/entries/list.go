// Package entries reads what a snapshot is made of: its manifests, their files with all that those
// inherit, and the deletes that apply to each data file. Whatever it cannot read is a Loss.
//
// It does not go through the index, which keeps no statistics and cannot skip a manifest.
// iceberg-go's manifest reader takes 12 times as long as ours.
package entries

import (
	"context"
	"io"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/format/manifest"
	"icefs/metaindex"
)

// Files is the part of a table that opens its files.
type Files interface {
	Path(location string) string
	OpenAvro(context.Context, metaindex.File) (io.ReadCloser, error)
	Lookup(ctx context.Context, path string) (metaindex.File, error)
}

// A Manifest is a manifest as a list names it.
type Manifest struct {
	manifest.File
	Stored metaindex.File
}

// A ManifestID is equal for two lists' entries that give the same files.
type ManifestID struct {
	path     string
	sequence int64
}

// ID tells the manifest from others.
func (m Manifest) ID() ManifestID { return ManifestID{m.Stored.Path, m.SequenceNumber} }

// LiveRows returns how many rows the list counts in the manifest's live data files, before deletes, or -1.
func (m Manifest) LiveRows() int64 {
	added, existing := m.Rows[manifest.Added], m.Rows[manifest.Existing]
	if added < 0 || existing < 0 || m.Deletes {
		return -1
	}
	return added + existing
}

// ManifestOf takes what the list at a path says of a manifest.
func ManifestOf(files Files, m manifest.File, listPath string) Manifest {
	stored := metaindex.FileOfManifest(&m)
	stored.Path = files.Path(stored.Location)
	stored.Parent = listPath
	return Manifest{m, stored}
}

// A List is a manifest list.
type List struct {
	Header    []avrofile.Property
	Manifests []Manifest
}

// ReadList reads a list with the key that it is given. With a Loss, it returns the manifests before the damage.
// It cannot tell that a plain list was cut between two blocks: Table.Listed can.
func ReadList(ctx context.Context, files Files, file metaindex.File) (List, error) {
	src, err := files.OpenAvro(ctx, file)
	if err != nil {
		return List{}, LossOf(file.Path, -1, err)
	}
	defer func() { _ = src.Close() }()
	header, listed, err := manifest.ReadList(src)
	list := List{Header: header}
	for _, m := range listed {
		list.Manifests = append(list.Manifests, ManifestOf(files, m, file.Path))
	}
	return list, LossOf(file.Path, -1, ParseError(file, err))
}

// EachInList is ReadList for a caller that keeps little of each list. A File is valid until visit returns.
func EachInList(ctx context.Context, files Files, file metaindex.File, visit func(*manifest.File) error) error {
	src, err := files.OpenAvro(ctx, file)
	if err != nil {
		return LossOf(file.Path, -1, err)
	}
	defer func() { _ = src.Close() }()
	return LossOf(file.Path, -1, ParseError(file, manifest.EachInList(src, bound.MeterOf(ctx), visit)))
}

// Unlisted returns the manifests that a snapshot of format version 1 names itself.
// One that cannot be read has no counts. Reading its entries will fail too, and be the loss.
func Unlisted(ctx context.Context, files Files, locations []string) (manifests []Manifest) {
	for _, location := range locations {
		named := ManifestOf(files, manifest.File{Location: []byte(location)}, "")
		m, err := Summarize(ctx, files, named.Stored)
		if err != nil {
			m.Files, m.Rows = [3]int64{-1, -1, -1}, [3]int64{-1, -1, -1}
		}
		m.Location = named.Location
		manifests = append(manifests, ManifestOf(files, m, ""))
	}
	return manifests
}

// Summarize counts a manifest's entries, as a list would.
func Summarize(ctx context.Context, files Files, file metaindex.File) (manifest.File, error) {
	src, err := files.OpenAvro(ctx, file)
	if err != nil {
		return manifest.File{}, err
	}
	defer func() { _ = src.Close() }()
	return manifest.Summarize(src)
}

// AnyKey returns Files whose OpenAvro works as OpenWithAnyKey does.
func AnyKey(files Files) Files { return anyKey{files} }

type anyKey struct{ Files }

func (a anyKey) OpenAvro(ctx context.Context, file metaindex.File) (io.ReadCloser, error) {
	return OpenWithAnyKey(ctx, a.Files, file, a.Files.OpenAvro)
}

// OpenWithAnyKey opens a file with the key that its parent records, or else with one that another entry has.
func OpenWithAnyKey[T any](ctx context.Context, files Files, file metaindex.File, open func(context.Context, metaindex.File) (T, error)) (T, error) {
	opened, err := open(ctx, file)
	if fault.Of(err) != fault.NoKey || file.HasKey() {
		return opened, err
	}
	known, lookupErr := files.Lookup(ctx, file.Path)
	if lookupErr != nil || !known.HasKey() {
		return opened, err
	}
	return open(ctx, known)
}
