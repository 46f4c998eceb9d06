package scan

import (
	"context"
	"iter"
	"slices"
	"sync"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrorows"
	"icefs/internal/format/column"
	"icefs/internal/format/parquetrows"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/envelope"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// An openFile is a file whose rows can be read as any of the table's types.
type openFile struct {
	*entries.File
	model  *model.Model
	plain  *envelope.File
	stored column.File
	root   *column.Type
	// childrenByID has a map for each of its structs that storedChild was asked about.
	childrenByID *sync.Map
	// These say how fields without ids get them.
	byName, byPosition bool
	// foreign is set if its ids are not the table's.
	foreign bool
	// asStored makes its own values outrank those of its partition.
	asStored bool
}

func (s *scanner) open(ctx context.Context, file *entries.File) (*openFile, error) {
	if file.Format == metaindex.ORC {
		return nil, errORC
	}
	plain, err := entries.OpenWithAnyKey(ctx, s.table.Files(), file.File, s.table.Files().OpenToScan)
	if err != nil {
		return nil, err
	}
	f := &openFile{File: file, childrenByID: new(sync.Map), model: s.model, plain: plain}
	f.stored, err = s.openRows(ctx, f)
	if err != nil {
		f.close()
		return nil, entries.ParseError(file.File, err)
	}
	f.root = f.stored.Type()
	hasIDs := slices.ContainsFunc(f.root.Children, func(t *column.Type) bool { return t.ID >= 0 })
	hasStranger := slices.ContainsFunc(f.root.Children, func(t *column.Type) bool {
		_, known := s.model.IDOf(model.RootID, t.Name, file.SnapshotID)
		return !known
	})
	f.byName = s.model.HasMapping() || !hasIDs
	f.byPosition = !s.model.HasMapping() && !hasIDs && hasStranger && file.Kind == metaindex.Data && file.IsParquet // as in Java
	return f, nil
}

var (
	errORC     = fault.New(fault.Unsupported, "icefs does not read rows from ORC files: mount the table, and point an engine at .icefs/table")
	errNotRows = fault.New(fault.Corrupt, "it is neither Parquet nor Avro")
)

func (s *scanner) openRows(ctx context.Context, f *openFile) (column.File, error) {
	format, err := table.ReadFormat(f.File.File, f.plain)
	switch {
	case err != nil:
		return nil, err
	case format == metaindex.Avro: // groups checks that it is whole, and keeps the rows before a cut
		return avrorows.Open(f.plain, f.plain.Size(), avrorows.Options{IsVariant: s.model.IsVariant, Rows: f.Rows()})
	case format == metaindex.ORC:
		return nil, errORC
	case format != metaindex.Parquet:
		return nil, errNotRows
	}
	if err := s.table.Files().CheckWhole(ctx, f.File.File, f.plain); err != nil {
		return nil, err
	}
	return parquetrows.Open(f.plain, f.plain.Size(), parquetrows.Options{IsVariant: s.model.IsVariant, Authentic: isAuthentic(f.plain)})
}

func isAuthentic(plain *envelope.File) bool {
	view := plain.ParquetView()
	return plain.Kind == envelope.AGS1 || view != nil && view.Authenticated() && view.AllEncrypted()
}

func (f *openFile) close() { _ = f.plain.Close() }

// groups ends with a damaged one if the file was cut between two Avro blocks.
func (f *openFile) groups(ctx context.Context) iter.Seq[group] {
	return func(yield func(group) bool) {
		rows, damaged := int64(0), false
		for stored := range f.stored.Groups() {
			read := stored.Read
			stored.Read = func(want *column.Type, visit func(int, *column.Vector) error) error {
				return entries.ParseError(f.File.File, read(want, visit))
			}
			if !yield(group{Group: stored, file: f, ctx: ctx}) {
				return
			}
			rows += stored.Rows
			damaged = damaged || stored.Rows < 0
		}
		if f.plain.Kind == envelope.None && f.plain.Size() < f.Size && rows != f.Rows() && !damaged {
			cut := func(*column.Type, func(int, *column.Vector) error) error {
				return envelope.Truncation(f.plain.Size(), f.Size)
			}
			yield(group{Group: column.Group{First: rows, Rows: -1, Read: cut}, file: f, ctx: ctx})
		}
	}
}

// eachBatch reads a whole file of deletes.
func (s *scanner) eachBatch(ctx context.Context, file *entries.File, want *column.Type, visit func(*column.Vector, batch) error) error {
	f, err := s.open(ctx, file)
	if err != nil {
		return err
	}
	defer f.close()
	for g := range f.groups(ctx) {
		if err := g.read(want, visit); err != nil {
			return err
		}
	}
	return nil
}
