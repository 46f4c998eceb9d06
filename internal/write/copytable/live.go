package copytable

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/google/uuid"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/inspect/survey"
	"icefs/internal/scan"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/envelope"
	"icefs/internal/table/model"
	"icefs/internal/write/liverows"
	"icefs/internal/write/rewrite"
	"icefs/keymeta"
	"icefs/metaindex"
)

const orAllSnapshots = "No table was written: --all-snapshots copies files as they are, with any deleted rows and dropped columns"

// A liveCopier copies the data files that hold only live rows and current columns, and writes the live rows of the others anew.
type liveCopier struct {
	*copier
	rows *liverows.Rewriter
	// id is in the name of each new file.
	id string
}

// copyLive returns the copy's metadata.json.
func (c *copier) copyLive(ctx context.Context) ([]byte, error) {
	chosen, err := c.source.History().Selected()
	if errors.Is(err, table.ErrEmpty) {
		return c.emptyMetadata(ctx)
	}
	if err != nil {
		return nil, err
	}
	metadata, err := c.copyRowsOf(ctx, chosen)
	if _, isLoss := errors.AsType[*scan.Loss](err); isLoss && ctx.Err() == nil {
		return nil, c.explainLoss(ctx, chosen.Snapshot, err)
	}
	return metadata, err
}

func (c *copier) emptyMetadata(ctx context.Context) ([]byte, error) {
	m := c.source.Model()
	schema, err := m.Current()
	if err != nil {
		return nil, err
	}
	spec := m.DefaultSpec()
	if spec == nil || slices.ContainsFunc(spec.Fields, func(f *model.PartitionField) bool { return schema.Type(f.SourceID) == nil }) {
		spec = specWithoutFields(m)
	}
	return rewrite.LiveMetadata(ctx, c.source, rewrite.Live{Location: c.Location, Schema: schema, Specs: []*model.Spec{spec}})
}

func specWithoutFields(m *model.Model) *model.Spec {
	spec := &model.Spec{JSON: json.RawMessage("[]")}
	for other := range m.Specs() {
		spec.ID = max(spec.ID, other.ID+1)
	}
	return spec
}

// explainLoss finds the file that is to blame, so that a complete snapshot can be named.
func (c *copier) explainLoss(ctx context.Context, snapshot table.Snapshot, loss error) (err error) {
	if fault.Of(loss) == fault.Unsupported {
		return fmt.Errorf("%w. %s", loss, orAllSnapshots)
	}
	c.damaged, err = survey.Problems(ctx, c.source)
	if err == nil && errors.Is(c.readSnapshot(ctx, snapshot), errDamaged) {
		return errDamaged
	}
	return fmt.Errorf("%w. No table was written", loss)
}

func (c *copier) copyRowsOf(ctx context.Context, chosen table.Selection) ([]byte, error) {
	rows, err := liverows.Open(ctx, c.source, chosen)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	rows.Fresh = specWithoutFields(rows.Model)
	usual, err := rows.NewLayout()
	if err != nil {
		return nil, fmt.Errorf("%s: %w. %s", c.source.Source().URI(), err, orAllSnapshots)
	}
	l := &liveCopier{copier: c, rows: rows, id: uuid.NewString()}
	others, err := l.copyWholeFiles(ctx)
	if err != nil {
		return nil, err
	}
	written, err := rows.Rewrite(ctx, others, liverows.Options{Create: l.createData, Progress: c.Progress})
	if err != nil {
		return nil, err
	}
	list := &liveList{liveCopier: l, snapshot: chosen.Snapshot, specs: []*model.Spec{usual.Spec}}
	live, err := list.write(ctx, written.Added)
	if err != nil {
		return nil, err
	}
	return rewrite.LiveMetadata(ctx, c.source, live)
}

// copyWholeFiles returns the data files that it could not copy.
func (l *liveCopier) copyWholeFiles(ctx context.Context) (others []scan.DataFile, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	listings := map[string]int{}
	for _, file := range l.rows.Files {
		listings[file.Path]++
		l.Progress.Expect(file.Size)
	}
	mayHaveDropped := l.rows.MayHaveOtherColumns()
	work := func(file scan.DataFile) (*rewrite.Stored, error) {
		if listings[file.Path] > 1 { // its entries may have different deletes
			return nil, nil
		}
		return l.copyIfWhole(ctx, file, mayHaveDropped)
	}
	err = task.Ordered(slices.Values(l.rows.Files), l.workers(), work, func(file scan.DataFile, stored *rewrite.Stored, err error) error {
		switch {
		case err != nil:
			stop()
		case stored != nil:
			l.copied[file.Path] = *stored
		default:
			others = append(others, file)
			l.Progress.Expect(-file.Size) // the rewrite counts it
		}
		return err
	})
	return others, err
}

// copyIfWhole returns nil unless a file can be handed on as it is. Avro cannot, since few engines read it.
func (l *liveCopier) copyIfWhole(ctx context.Context, file scan.DataFile, mayHaveDropped bool) (stored *rewrite.Stored, err error) {
	layout, _ := l.rows.Place(file.Partition)
	if layout == nil || file.Rows() < 0 || !file.IsParquet && file.Format != metaindex.ORC {
		return nil, nil
	}
	var copyErr error
	hidden, err := l.rows.IfWhole(ctx, file, func(plain *envelope.File) {
		if file.Size <= largestLent {
			stored, copyErr = l.copyWhole(ctx, file, func(dst io.Writer) error { return l.copyOpened(ctx, dst, file.File.File, plain) })
		}
	})
	if stored != nil {
		return stored, copyErr
	}
	isWhole := err == nil && hidden == scan.Hidden{} || fault.Of(err) == fault.Unsupported && len(file.Deletes) == 0 && !mayHaveDropped
	if !isWhole {
		return nil, err
	}
	return l.copyWhole(ctx, file, func(dst io.Writer) error { return l.copyPlaintext(ctx, dst, file.File.File) })
}

// largestLent is the size up to which opening a file again would cost about as much as copying it. A scan keeps much of a larger, remote one in memory.
const largestLent = 1 << 20

func (l *liveCopier) copyWhole(ctx context.Context, file scan.DataFile, fill func(io.Writer) error) (*rewrite.Stored, error) {
	size, err := l.dest.write(ctx, rewrite.Name(file.File.File), fill)
	if _, cannotWrite := errors.AsType[*store.WriteError](err); err != nil && !cannotWrite {
		err = &scan.Loss{Path: file.Path, Err: err}
	}
	return &rewrite.Stored{Size: size}, err
}

func (l *liveCopier) createData(ctx context.Context, folder string, number int, fill func(io.Writer, *keymeta.Metadata) error) (string, int64, error) {
	name := path.Join("data", folder, fmt.Sprintf("00000-0-%s-%05d.parquet", l.id, number))
	return l.create(ctx, name, func(dst io.Writer) error { return fill(dst, nil) })
}

// create writes a file that is no copy of another, and returns its location and size.
func (l *liveCopier) create(ctx context.Context, name string, fill func(io.Writer) error) (string, int64, error) {
	size, err := l.dest.write(ctx, name, fill)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.made.Files++
	l.made.Bytes += size
	return store.Join(l.Location, name), size, err
}
