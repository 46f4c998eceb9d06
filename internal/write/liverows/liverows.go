// Package liverows writes the live rows of a snapshot's data files into new ones, for compact, erase and export.
//
// The new files have the columns that the snapshot is shown with, and no row that a delete of any kind removes.
// Each row keeps its row id, its last-updated sequence number and, where the schema allows, its partition.
package liverows

import (
	"context"
	"fmt"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/scan"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/envelope"
	"icefs/internal/table/model"
	"icefs/internal/write/datafile"
)

// Contents are the live entries of a snapshot.
type Contents struct {
	Manifests []entries.Manifest
	// Files have the deletes that apply to them. Deletes also has those that apply to nothing.
	Files   []scan.DataFile
	Deletes []*entries.Delete

	reader *entries.Reader
}

// A Rewriter works on one snapshot. Its methods may be called concurrently.
type Rewriter struct {
	*Contents
	// Schema is that of the new files.
	Schema *model.Schema
	// Model has every schema and spec that the snapshot needs.
	Model *model.Model
	// Fresh is set at once by a caller that writes a table without older schemas. It is that table's spec without fields, for
	// rows that suit no other. Even a void field whose column was dropped then makes a spec unsuitable.
	Fresh *model.Spec

	layouts layouts
	table   *table.Table
	chosen  table.Selection
	scan    *scan.Scan
}

// Open reads all of a snapshot's manifests, and fails unless each is whole. The Rewriter must be closed.
// History.Resolve gives the selection for a ref: a tag keeps its own columns, and a branch has the current ones.
func Open(ctx context.Context, t *table.Table, chosen table.Selection) (_ *Rewriter, err error) {
	r := &Rewriter{table: t, chosen: chosen}
	r.layouts.bySpec = map[*model.Spec]*datafile.Layout{}
	r.Model, err = t.ModelOf(ctx, chosen.Snapshot)
	if err != nil {
		return nil, err
	}
	r.scan, err = scan.Open(ctx, t, &chosen, scan.Query{RowIDs: r.hasRowIDs()})
	if err != nil {
		return nil, err
	}
	r.Schema, _ = r.Model.Current() // the scan has checked both schemas
	if chosen.OwnSchema && chosen.SchemaID != nil {
		r.Schema = r.Model.Schema(*chosen.SchemaID)
	}
	r.Contents, err = readContents(ctx, t, r.Model, chosen.Snapshot)
	if err != nil {
		r.scan.Close()
		return nil, err
	}
	return r, nil
}

// Close lets go of the entries and deletes that were read.
func (r *Rewriter) Close() {
	r.scan.Close()
	r.reader.Close()
}

func (r *Rewriter) hasRowIDs() bool { return r.table.Meta().FormatVersion >= 3 }

// Hidden finds out whether a file holds anything that a rewrite would leave out.
func (r *Rewriter) Hidden(ctx context.Context, file scan.DataFile) (scan.Hidden, error) {
	return r.scan.Hidden(ctx, file)
}

// IfWhole is Hidden, and lends the open file to use if it hides nothing.
func (r *Rewriter) IfWhole(ctx context.Context, file scan.DataFile, use func(*envelope.File)) (scan.Hidden, error) {
	return r.scan.IfWhole(ctx, file, use)
}

// MayHaveOtherColumns reports whether the table has ever had a column that the schema lacks, even in a schema that has expired.
func (r *Rewriter) MayHaveOtherColumns() bool {
	columns, err := r.Schema.Columns()
	return err != nil || int64(len(columns)) < lastColumnID(r.table) || slices.ContainsFunc(r.Model.Schemas(), func(other *model.Schema) bool {
		others, _ := other.Columns()
		return slices.ContainsFunc(others, func(c model.Column) bool { return r.Schema.Type(c.Type.ID) == nil })
	})
}

// Each visits the entries of one of Manifests again, as entries.Reader does.
func (c *Contents) Each(ctx context.Context, m entries.Manifest, visit func(*manifest.Entry, *entries.File) error) error {
	return c.reader.Each(ctx, m, func(e *manifest.Entry, p model.Partition) error {
		if e.Status == manifest.Deleted {
			return nil
		}
		return visit(e, c.reader.FileOf(e, p, m))
	})
}

func readContents(ctx context.Context, t *table.Table, m *model.Model, snapshot table.Snapshot) (*Contents, error) {
	manifests, err := t.Listed(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	c := &Contents{Manifests: manifests, reader: entries.NewReader(t, t.Files(), m)}
	if err := c.read(ctx, t.Workers()); err != nil {
		c.reader.Close()
		return nil, err
	}
	return c, nil
}

func (c *Contents) read(ctx context.Context, workers int) error {
	err := task.Ordered(slices.Values(c.Manifests), workers, func(m entries.Manifest) (part Contents, err error) {
		err = c.Each(ctx, m, func(e *manifest.Entry, file *entries.File) error {
			if !m.Deletes {
				part.Files = append(part.Files, scan.DataFile{File: file})
				return c.reader.Memory.Charge(file.Cost())
			}
			d, err := c.reader.DeleteOf(e, file)
			part.Deletes = append(part.Deletes, d)
			return err
		})
		return part, err
	}, func(_ entries.Manifest, part Contents, err error) error {
		c.Files = append(c.Files, part.Files...)
		c.Deletes = append(c.Deletes, part.Deletes...)
		return err
	})
	if err != nil {
		return err
	}
	index := entries.NewDeleteIndex(c.Deletes)
	for i, file := range c.Files {
		c.Files[i].Deletes, err = c.reader.DeletesOf(file.File, index)
		if err == nil {
			err = c.reader.Memory.Charge(8 * int64(len(c.Files[i].Deletes)))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file.Path, err)
		}
	}
	return nil
}
