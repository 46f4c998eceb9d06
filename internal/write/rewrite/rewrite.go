// Package rewrite makes the files of a table's copy: those that hold
// locations, lengths or keys get new ones, and keep every other byte.
//
// The same table and Target always give the same bytes.
package rewrite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"icefs/internal/table"
	"icefs/internal/table/envelope"
	"icefs/metaindex"
)

// Stored describes the copy of one file, for its parent's entry.
type Stored struct {
	Size int64
	// KeyMetadata is nil in a plain copy.
	KeyMetadata []byte
	// Moved says that the file's split offsets no longer hold. SplitOffsets then has the new ones, if they are known.
	Moved        bool
	SplitOffsets []int64
	// FirstPath and LastPath bound the data files that a position delete file names.
	FirstPath, LastPath string
}

// Unread describes the plain copy of a file from what its parent records, without reading it.
func Unread(ctx context.Context, t *table.Table, file metaindex.File) (Stored, error) {
	stored := Stored{Size: file.Size, Moved: Changes(file)}
	spec, err := t.Keys().Spec(ctx, file)
	if err == nil && spec.Key != nil {
		_, stored.Size = spec.Infer(0)
	}
	return stored, err
}

// A Target is where a copy's files are.
type Target interface {
	// Location returns where a file's copy is. Only the file's Path, Location, Kind and IsParquet are sure to be set.
	Location(file metaindex.File) string
	// Live describes, by path, the copies of the live files of one manifest or list.
	Live(ctx context.Context, files []metaindex.File) (map[string]Stored, error)
	// Removed describes, by path, the files that DELETED entries name, which may be long gone.
	Removed(ctx context.Context, files []metaindex.File) (map[string]Stored, error)
}

// Changes reports whether a file's plaintext differs in a copy.
func Changes(file metaindex.File) bool {
	switch file.Kind {
	case metaindex.ManifestList, metaindex.Manifest, metaindex.DeletionVector, metaindex.PositionDeletes:
		return true
	}
	return false
}

const (
	externalDir = "external/"
	// Readers tell a manifest's format by its name, and a rewritten one is always Avro.
	avroSuffix = ".avro"
)

// Name returns a file's name in the copy's folder.
func Name(file metaindex.File) string {
	name := file.Path
	if table.IsExternal(name) {
		name = name[strings.Index(name, externalDir):]
	}
	if file.Kind == metaindex.Manifest && file.IsParquet {
		name += avroSuffix
	}
	return name
}

// Paths returns the paths whose Name could be name.
func Paths(name string) []string {
	paths := []string{name}
	if original, found := strings.CutSuffix(name, ".parquet"+avroSuffix); found {
		paths = []string{original + ".parquet", name}
	}
	if !strings.HasPrefix(name, externalDir) {
		return paths
	}
	var external []string
	for _, path := range paths {
		external = append(external, ".icefs/"+path)
	}
	return append(external, paths...)
}

// A fileError names the file that keeps a copy from being made.
type fileError struct {
	path string
	err  error
}

func (e *fileError) Error() string { return fmt.Sprintf("%s: %v", e.path, e.err) }
func (e *fileError) Unwrap() error { return e.err }

// Blame names a file in an error, unless a file beneath it is named already.
func Blame(file metaindex.File, err error) error {
	if _, named := errors.AsType[*fileError](err); err == nil || named {
		return err
	}
	return &fileError{file.Path, err}
}

// File writes the plaintext of the copy of a file for which Changes is true.
// The result lacks the size and key, which depend on how that is stored.
func File(ctx context.Context, dst io.Writer, t *table.Table, file metaindex.File, target Target) (Stored, error) {
	return rewriter{table: t, target: spelled{target, t}}.file(ctx, dst, file)
}

func (r rewriter) file(ctx context.Context, dst io.Writer, file metaindex.File) (stored Stored, err error) {
	switch file.Kind {
	case metaindex.ManifestList, metaindex.Manifest:
		err = r.entries(ctx, dst, file)
	case metaindex.DeletionVector:
		err = r.deletionVectors(ctx, dst, file)
	default:
		stored, err = r.positionDeletes(ctx, dst, file)
	}
	return stored, Blame(file, err)
}

// spelled is a Target whose locations suit a table's format version.
type spelled struct {
	Target
	table *table.Table
}

func (s spelled) Location(file metaindex.File) string { return spell(s.table, s.Target.Location(file)) }

// spell gives a local path a scheme from format version 4 on, where one without is relative.
func spell(t *table.Table, location string) string {
	if t.Meta().FormatVersion >= 4 && strings.HasPrefix(location, "/") {
		return "file://" + location
	}
	return location
}

type rewriter struct {
	table  *table.Table
	target Target
	// upgrade is nil for a plain copy.
	upgrade *Upgrade
	// view is nil unless the copy is one.
	view *viewTarget
}

// openDeletes refuses an unencrypted file that was cut short.
func (r rewriter) openDeletes(ctx context.Context, file metaindex.File) (*envelope.File, error) {
	plain, err := r.table.Files().OpenFile(ctx, file)
	if err != nil {
		return nil, err
	}
	if err := r.table.Files().CheckWhole(ctx, file, plain); err != nil {
		_ = plain.Close()
		return nil, err
	}
	return plain, nil
}
