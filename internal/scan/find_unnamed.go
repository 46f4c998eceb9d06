package scan

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/spell"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

const searchYourself = "search it yourself with `icefs cat`, or remove it"

var (
	errNotText   = fault.New(fault.Unsupported, "no snapshot names it, and it is not UTF-8 text, Parquet or Avro: %s", searchYourself)
	errNoColumns = fault.New(fault.Unsupported, "no snapshot names it, and it lacks the columns that it would take to rule these conditions out: %s", searchYourself)
)

// newPlace returns where a task may leave its hits. Tasks run at once, so each has its own.
func (f *finder) newPlace() int {
	f.places = append(f.places, nil)
	return len(f.places) - 1
}

// searchWritten looks in a file that was written through a mount, which may hold anything.
// Rows with the conditions' columns are searched as rows, by the columns' names.
func (f *finder) searchWritten(file metaindex.File) fileTask {
	place := f.newPlace()
	return func(ctx context.Context) (*fileScan, error) {
		if file.Err != nil {
			return nil, entries.LossOf(file.Path, -1, file.Err)
		}
		opened, err := f.open(ctx, &entries.File{File: file})
		if err == nil {
			opened.foreign, opened.byName, opened.byPosition = true, true, false
			if schema := opened.typeToFind(opened.root, model.RootID, false); f.filter.HasAllColumns(schema) || f.anyColumn && opened.hasOnly(schema) {
				return f.searchRows(opened, RowHit, schema, f.noFates), nil
			}
		} else if !errors.Is(err, errNotRows) && !errors.Is(err, errORC) { // text can begin with "ORC" too
			return nil, entries.LossOf(file.Path, -1, err)
		}
		f.places[place], err = f.searchAsText(ctx, WrittenFileHit, file, opened)
		return nil, entries.LossOf(file.Path, -1, err)
	}
}

// searchOrphan looks in a file that nothing names: one of a commit that failed or has expired, or a stranger.
func (f *finder) searchOrphan(file metaindex.File) fileTask {
	place := f.newPlace()
	return func(ctx context.Context) (*fileScan, error) {
		opened, err := f.open(ctx, &entries.File{File: file})
		switch {
		case errors.Is(err, errNotRows):
			f.places[place], err = f.searchAsText(ctx, StrayFileHit, file, nil)
		case err != nil:
		case opened.hasColumn(func(t *column.Type) bool { return manifest.IsOwnField(t.Name) }):
			isList := opened.hasColumn(func(t *column.Type) bool { return t.Name == "manifest_path" })
			opened.close()
			f.places[place], err = f.searchOrphanMetadata(ctx, file, isList)
		case model.ChildIndex(opened.root, manifest.DeletePosColumn) >= 0:
			return f.searchDeletedRows(opened), nil
		case f.isStranger(opened):
			f.places[place], err = f.searchAsText(ctx, StrayFileHit, file, opened)
		default:
			return f.searchStored(opened, RowHit, f.noFates), nil
		}
		return nil, unlessCleanedUp(entries.LossOf(file.Path, -1, err), false)
	}
}

func (f *openFile) hasColumn(is func(*column.Type) bool) bool {
	return slices.ContainsFunc(f.root.Children, is)
}

// isStranger reports whether a file may have the value in a column that the table does not know.
func (f *finder) isStranger(opened *openFile) bool {
	if opened.hasColumn(func(t *column.Type) bool { return t.ID >= 0 }) {
		return false
	}
	schema := opened.typeToFind(opened.root, model.RootID, false)
	return !f.filter.HasAllColumns(schema) && !opened.hasOnly(schema)
}

// hasOnly reports whether all of a file's columns are in the schema that typeToFind made of them.
func (f *openFile) hasOnly(schema *column.Type) bool { return countTypes(schema) >= countTypes(f.root) }

func countTypes(t *column.Type) int {
	count := 1
	for _, child := range t.Children {
		count += countTypes(child)
	}
	return count
}

// searchOrphanMetadata looks in a list or a manifest. The files that it names are orphans too, or named by another.
func (f *finder) searchOrphanMetadata(ctx context.Context, file metaindex.File, isList bool) (hits []Hit, err error) {
	files := f.table.Files()
	keep := func(more []Hit) error {
		hits = append(hits, more...)
		return f.reader.Memory.Charge(int64(costOf(more)))
	}
	if isList {
		err = entries.EachInList(ctx, files, file, func(m *manifest.File) error {
			return keep(f.placesInSummaries(entries.ManifestOf(files, *m, file.Path)))
		})
		return hits, errors.Unwrap(err)
	}
	summary, err := entries.Summarize(ctx, files, file)
	if err != nil {
		return nil, err
	}
	src, err := files.OpenAvro(ctx, file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = src.Close() }()
	err = manifest.Each(src, bound.MeterOf(ctx), func(e *manifest.Entry) error {
		p, err := f.model.PartitionOf(summary.SpecID, e)
		if err != nil {
			return err
		}
		return keep(f.appendPlacesInEntry(nil, file.Path, e, p))
	})
	return hits, err
}

// searchAsText looks for the sought values in a file's rows, which it closes, or if rows is nil in its bytes.
// It fails unless it has seen all, and either finds a value or can rule them out.
func (f *finder) searchAsText(ctx context.Context, kind HitKind, file metaindex.File, rows *openFile) (hits []Hit, err error) {
	search := f.filter.NewFileSearch()
	if rows != nil {
		err = rows.writeAsText(ctx, search)
		rows.close()
	} else {
		err = f.writeText(ctx, search, file)
	}
	for _, found := range search.Found() {
		hit := Hit{Kind: kind, Path: file.Path, Value: spell.String(nil, []byte(found.Text))}
		if found.Path != nil {
			hit.Column = f.model.DottedName(found.Path)
		}
		hits = append(hits, hit)
	}
	if err == nil && len(hits) == 0 && !search.RulesOut() {
		err = errNoColumns
	}
	return hits, err
}

// writeAsText writes all of a file's rows as JSON.
func (f *openFile) writeAsText(ctx context.Context, dst io.Writer) error {
	appendRow := column.JSON(f.root)
	var line []byte
	for g := range f.groups(ctx) {
		err := g.Read(f.root, func(rows int, root *column.Vector) (err error) {
			for i := 0; i < rows && err == nil; i++ {
				if line, err = appendRow(line[:0], root, i); err == nil {
					_, err = dst.Write(line)
				}
			}
			return errors.Join(err, ctx.Err())
		})
		if err != nil {
			return err
		}
	}
	if hasBinary(f.root) { // which JSON shows in hex
		return errNoColumns
	}
	return nil
}

func hasBinary(t *column.Type) bool {
	return t.Kind == column.Binary || slices.ContainsFunc(t.Children, hasBinary)
}

// writeText writes all of a file's bytes, since a value may show in any, and then fails unless they were text.
func (f *finder) writeText(ctx context.Context, dst io.Writer, file metaindex.File) error {
	plain, err := f.table.Files().OpenFile(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	var check textCheck
	if _, err := io.CopyBuffer(io.MultiWriter(dst, &check), io.NewSectionReader(plain, 0, plain.Size()), make([]byte, PartSize)); err != nil {
		return err
	}
	if check.failed || len(check.rest) > 0 {
		return errNotText
	}
	return nil
}

// A textCheck fails at a zero byte, and at anything but UTF-8.
type textCheck struct {
	failed bool
	// rest is the start of a character that the last write cut off.
	rest []byte
}

func (c *textCheck) Write(data []byte) (int, error) {
	all := append(c.rest, data...)
	end := len(all)
	for i := max(end-utf8.UTFMax+1, 0); i < end; i++ {
		if !utf8.FullRune(all[i:]) {
			end = i
		}
	}
	c.failed = c.failed || !utf8.Valid(all[:end]) || bytes.IndexByte(data, 0) >= 0
	c.rest = append(all[:0], all[end:]...)
	return len(data), nil
}
