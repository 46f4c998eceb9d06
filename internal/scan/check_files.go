package scan

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/parquet"
	"icefs/internal/format/parquetrows"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// A checkJob is a live file to open, or without one only flaws to report in their turn.
type checkJob struct {
	file    *entries.File
	schema  *column.Type
	deletes *entries.Delete
	// entry is kept if the rows are to be compared with it.
	entry *manifest.Entry
	cost  int64
	flaws []Flaw
}

// fileChecks knows what need not be checked again.
type fileChecks struct {
	seen map[fileCheck]bool
	// decodable holds each parquet.Form whose first rows could be decoded.
	decodable sync.Map
}

type fileCheck struct {
	path       string
	offset     int64
	statistics uint64
}

var statisticsSeed = maphash.MakeSeed()

// isNew tells a file from one that an earlier manifest has described alike.
func (c *fileChecks) isNew(job *checkJob) bool {
	check := fileCheck{path: job.file.Path}
	if job.deletes != nil {
		check.offset = job.deletes.Offset
	}
	if job.entry != nil {
		check.statistics = job.entry.HashStatistics(statisticsSeed)
	}
	if c.seen == nil {
		c.seen = map[fileCheck]bool{}
	}
	isNew := !c.seen[check]
	c.seen[check] = true
	return isNew
}

func (c *checker) checkFile(ctx context.Context, job *checkJob) error {
	want := job.schema
	switch job.file.Kind {
	case metaindex.DeletionVector:
		return c.checkVector(ctx, job)
	case metaindex.EqualityDeletes:
		keys, err := c.keyTableFor(job.deletes.EqualityIDs)
		if err != nil {
			return err
		}
		want = keys.row
	case metaindex.PositionDeletes:
		if _, err := c.readPositions(ctx, job.deletes); err != nil || c.Depth < OfRows {
			return c.unlessORC(err)
		}
		want = positionDeleteType
	}
	f, err := c.open(ctx, job.file)
	if err != nil {
		return c.unlessORC(err)
	}
	defer f.close()
	if c.Depth < OfRows {
		want = withoutNewTypes(c.model, want)
	}
	if _, err := f.project(f.root, want); err != nil {
		job.flaws = append(job.flaws, refusal(f.File.File, err))
		return nil
	}
	if c.Depth < OfRows {
		return c.tryFirstRows(ctx, f, want)
	}
	defer c.Advance(f.Size)
	wrong, err := compareRows(ctx, f, want, job.entry)
	if err != nil { // without a key or a checksum, only decoding shows some damage
		job.flaws = append(job.flaws, Flaw{Unread, f.File.File, err})
	} else if len(wrong) > 0 {
		job.flaws = append(job.flaws, misstatement(f.File.File, wrong))
	}
	return nil
}

// unlessORC passes over a format that engines read, if its rows were not asked for.
func (c *checker) unlessORC(err error) error {
	if errors.Is(err, errORC) && c.Depth < OfRows {
		return nil
	}
	return err
}

func (c *checker) checkVector(ctx context.Context, job *checkJob) error {
	positions, err := c.readVector(ctx, job.deletes)
	if err != nil || job.entry == nil {
		return err
	}
	if count := positions.GetCardinality(); count != uint64(job.entry.Records) {
		job.flaws = append(job.flaws, misstatement(job.file.File, []string{
			fmt.Sprintf("record_count is %d, but the vector at byte %d has %d positions", job.entry.Records, job.deletes.Offset, count),
		}))
	}
	return nil
}

// withoutNewTypes leaves out the columns that need a newer icefs, which is no fault of any file.
func withoutNewTypes(m *model.Model, row *column.Type) *column.Type {
	var isTooNew func(*column.Type) bool
	isTooNew = func(t *column.Type) bool {
		known := m.Field(t.ID)
		return known != nil && known.UnknownType != "" || slices.ContainsFunc(t.Children, isTooNew)
	}
	return model.RowOf(slices.DeleteFunc(slices.Clone(row.Children), isTooNew)...)
}

// tryFirstRows finds a codec or an encoding that icefs lacks. It decodes a few rows, unless it has for a file of the same form.
func (c *checker) tryFirstRows(ctx context.Context, f *openFile, want *column.Type) error {
	var form parquet.Form
	rows, isParquet := f.stored.(*parquetrows.File)
	if isParquet {
		form = rows.Footer.Form()
	}
	if _, known := c.files.decodable.Load(form); known && isParquet {
		return nil
	}
	for g := range f.groups(ctx) {
		err := g.read(want, func(*column.Vector, batch) error { return errEnough })
		if errors.Is(err, errEnough) {
			c.files.decodable.Store(form, true)
		} else if fault.Of(err) != fault.Corrupt { // whether that is found must not depend on which file came first
			return err
		}
		break
	}
	return nil
}
