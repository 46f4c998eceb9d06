package datafile

import (
	"context"
	"errors"
	"math"
	"sync"

	"icefs/internal/format/manifest"
	"icefs/internal/format/parquetrows"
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
		gathered := w.spareGroups.get()
		add := func(rows *parquetrows.Buffer) error {
			gathered.Append(rows)
			if gathered.Size < w.sizes.groupBytes {
				return nil
			}
			if !yield(group{buffer: gathered, spare: w.spareGroups}) {
				return errStopped
			}
			gathered = w.spareGroups.get()
			return nil
		}
		err := read(func(p *Part) error { return p.drain(add) })
		if !errors.Is(err, errStopped) && (err != nil || gathered.Rows > 0) {
			yield(group{buffer: gathered, err: err, spare: w.spareGroups})
		}
	}
	return w.writeFiles(ctx, groups, w.sizes.encoders, w.sizes.fileBytes, 0)
}

// drain passes on the rows of a part that has no partition fields.
func (p *Part) drain(add func(*parquetrows.Buffer) error) error {
	buffers, err := p.w.buffersOf(group{pieces: p.stashed.pieces[""]})
	if err != nil {
		return err
	}
	if rest := p.buffers[""]; rest != nil {
		buffers = append(buffers, rest)
		defer p.w.spareParts.put(rest)
	}
	for _, rows := range buffers {
		if err := add(rows); err != nil {
			return err
		}
	}
	return nil
}

// spares are buffers whose memory can be used again. A sync.Pool would lose them, since icefs collects garbage often.
type spares struct {
	schema *parquetrows.Schema
	mu     sync.Mutex
	free   []*parquetrows.Buffer
}

func (s *spares) get() *parquetrows.Buffer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.free) == 0 {
		return s.schema.NewBuffer()
	}
	b := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	return b
}

func (s *spares) put(b *parquetrows.Buffer) {
	b.Truncate(0)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free = append(s.free, b)
}
