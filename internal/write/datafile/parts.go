package datafile

import (
	"context"
	"errors"
	"math"

	"icefs/internal/format/manifest"
)

// Size returns how many bytes of rows the part has been given.
func (p *Part) Size() int {
	size := p.size
	for _, pieces := range p.stashed.pieces {
		for _, stashed := range pieces {
			size += stashed.size
		}
	}
	return size
}

// WriteParts makes files of the table's target size from the parts that read passes to keep, in that order.
// If the layout has no partition fields, the rows are written as they come. Otherwise they wait until the end.
func (w *Writer) WriteParts(ctx context.Context, read func(keep func(*Part) error) error) ([]manifest.DataFile, error) {
	if len(w.layout.sources) > 0 {
		if err := read(w.Keep); err != nil {
			return nil, err
		}
		return w.writeRuns(ctx, w.runs(math.MaxInt64), w.sizes.fileBytes)
	}
	groups := func(yield func(group) bool) {
		var next group
		size := 0
		err := read(func(p *Part) error {
			pieces := p.stashed.pieces[""]
			if rest := p.buffers[""]; rest != nil {
				pieces = append(pieces, piece{size: rest.Size, data: rest.Pack()})
			}
			for _, rows := range pieces {
				next.pieces = append(next.pieces, rows)
				size += rows.size
				if size < w.sizes.groupBytes {
					continue
				}
				if !yield(next) {
					return errStopped
				}
				next, size = group{}, 0
			}
			return nil
		})
		next.err = err
		if !errors.Is(err, errStopped) && (err != nil || next.pieces != nil) {
			yield(next)
		}
	}
	return w.writeFiles(ctx, groups, w.sizes.encoders, w.sizes.fileBytes, 0)
}
