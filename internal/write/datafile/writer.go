package datafile

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"icefs/internal/base/memory"
	"icefs/internal/base/task"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/parquetrows"
)

const maxPartitions = 100_000

var errTooManyPartitions = fmt.Errorf("the rows lie in more than %d partitions, which is the limit: write fewer at once", maxPartitions)

// Options say how to write.
type Options struct {
	// Create may be nil if rows are only checked and counted.
	Create Create
	// Memory, if set, is the writer's share of the process's limit.
	Memory int64
	// Progress may be nil. It counts the bytes of the rows that had to wait.
	Progress task.Progress
}

// A Writer makes data files of batches, which have the type of its layout's Row. Rows keep their order
// within a partition. Those that wait beyond its memory go to a temporary file, encrypted.
//
// Write streams. A caller that must see every row before any file exists fills Parts, Keeps them, and calls Flush.
// After a failure, the caller removes the files that were created.
type Writer struct {
	options                 Options
	layout                  *Layout
	sizes                   sizes
	stash                   stash
	waiting                 partitions
	spareParts, spareGroups *spares
	// lastNumber is that of the latest file.
	lastNumber atomic.Int64
	// encodedPercent is what was left of the latest row group's size, and so about the room that the next needs.
	encodedPercent atomic.Int64
}

// NewWriter returns a writer, which must be closed.
func (l *Layout) NewWriter(options Options) *Writer {
	if options.Memory == 0 {
		options.Memory = math.MaxInt64
	}
	if options.Progress == nil {
		options.Progress = task.NoProgress{}
	}
	w := &Writer{options: options, layout: l, sizes: l.sizesWithin(min(options.Memory, memory.Process().Limit()))}
	w.spareParts, w.spareGroups = &spares{schema: l.stored}, &spares{schema: l.stored}
	w.stash.memory = w.sizes.stashBytes
	return w
}

// Close frees the temporary file.
func (w *Writer) Close() { w.stash.close() }

// partitions has the pieces of each.
type partitions struct {
	keys   []partitionKey // in order of appearance
	pieces map[partitionKey][]piece
}

func (p *partitions) add(key partitionKey, pieces ...piece) error {
	if p.pieces == nil {
		p.pieces = map[partitionKey][]piece{}
	}
	if p.pieces[key] == nil {
		p.keys = append(p.keys, key)
	}
	p.pieces[key] = append(p.pieces[key], pieces...)
	if len(p.keys) > maxPartitions {
		return errTooManyPartitions
	}
	return nil
}

// A Part gathers rows on one goroutine. Several parts of a Writer may do so at once.
type Part struct {
	w        *Writer
	splitter *splitter
	// buffers have size bytes of rows that are not yet stashed, and keys their order.
	buffers map[partitionKey]*parquetrows.Buffer
	keys    []partitionKey
	size    int
	stashed partitions
}

// NewPart returns an empty part.
func (w *Writer) NewPart() *Part {
	return &Part{w: w, splitter: w.layout.newSplitter(), buffers: map[partitionKey]*parquetrows.Buffer{}}
}

// Add copies some of a batch's rows.
func (p *Part) Add(root *column.Vector, rows []int32) error {
	return p.splitter.split(root, rows, func(key partitionKey, rows []int32) error { return p.gather(key, root, rows) })
}

func (p *Part) gather(key partitionKey, root *column.Vector, rows []int32) error {
	buffer := p.buffers[key]
	if buffer == nil {
		buffer = p.w.spareParts.get()
		p.buffers[key] = buffer
		p.keys = append(p.keys, key)
	}
	before := buffer.Size
	if err := buffer.Add(root, rows); err != nil {
		return err
	}
	p.size += buffer.Size - before
	if p.size > p.w.sizes.pieceBytes || len(p.keys) > maxPartitions {
		return p.Stash()
	}
	return nil
}

// Stash sets aside the rows that are gathered. Keep does so too, but not on the part's own goroutine.
func (p *Part) Stash() error {
	for _, key := range p.keys {
		kept := piece{size: p.buffers[key].Size}
		if p.w.options.Create != nil {
			var err error
			kept, err = p.w.stash.put(p.buffers[key].Pack())
			if err != nil {
				return err
			}
		}
		if err := p.stashed.add(key, kept); err != nil {
			return err
		}
	}
	clear(p.buffers)
	p.keys = p.keys[:0]
	p.size = 0
	return nil
}

// Keep puts a finished part's rows after those that wait already.
func (w *Writer) Keep(p *Part) error {
	if err := p.Stash(); err != nil {
		return err
	}
	for _, key := range p.stashed.keys {
		if err := w.waiting.add(key, p.stashed.pieces[key]...); err != nil {
			return err
		}
	}
	return nil
}

// A run is some consecutive rows of a partition.
type run struct {
	key    partitionKey
	pieces []piece
	size   int64
}

// cut ends each run once it reaches a size.
func cut(key partitionKey, pieces []piece, limit int64) (runs []run) {
	start := 0
	var size int64
	for i, p := range pieces {
		size += int64(p.size)
		if size >= limit || i == len(pieces)-1 {
			runs = append(runs, run{key, pieces[start : i+1], size})
			start = i + 1
			size = 0
		}
	}
	return runs
}

func (w *Writer) runs(limit int64) (runs []run) {
	for _, key := range w.waiting.keys {
		runs = append(runs, cut(key, w.waiting.pieces[key], limit)...)
	}
	return runs
}

// Files returns how many files Flush will write.
func (w *Writer) Files() int { return len(w.runs(w.sizes.fileBytes)) }

// Flush writes the rows that were kept. So that their number is known beforehand,
// files end at the table's target size before compression, and come out smaller.
func (w *Writer) Flush(ctx context.Context) ([]manifest.DataFile, error) {
	return w.writeRuns(ctx, w.runs(w.sizes.fileBytes), math.MaxInt64)
}

var errStopped = errors.New("the writer has stopped")

// Write makes files of the table's target size from the rows that read passes to add, which copies them.
// The first row's partition is written as its rows come, and any others wait until the end.
func (w *Writer) Write(ctx context.Context, read func(add func(root *column.Vector, rows []int32) error) error) ([]manifest.DataFile, error) {
	others := w.NewPart()
	groups := func(yield func(group) bool) {
		err := w.gatherFirst(read, others, yield)
		if err != nil && !errors.Is(err, errStopped) {
			yield(group{err: err})
		}
	}
	first, err := w.writeFiles(ctx, groups, w.sizes.encoders, w.sizes.fileBytes, 0)
	if err != nil {
		return nil, err
	}
	if err := w.Keep(others); err != nil {
		return nil, err
	}
	rest, err := w.writeRuns(ctx, w.runs(math.MaxInt64), w.sizes.fileBytes)
	return append(first, rest...), err
}

// gatherFirst yields the row groups of the first partition, and gives other rows to a part.
func (w *Writer) gatherFirst(read func(func(*column.Vector, []int32) error) error, others *Part, yield func(group) bool) error {
	const rowsAtOnce = 1024 // so that a large batch does not make a large row group
	var first *partitionKey
	buffer := w.layout.stored.NewBuffer()
	isStopped := false
	endGroup := func() error {
		isStopped = isStopped || buffer.Rows > 0 && !yield(group{key: *first, buffer: buffer})
		if isStopped {
			return errStopped
		}
		buffer = w.layout.stored.NewBuffer()
		return nil
	}
	err := read(func(root *column.Vector, rows []int32) error {
		return others.splitter.split(root, rows, func(key partitionKey, rows []int32) error {
			if first == nil {
				first = new(key)
			}
			if key != *first {
				return others.gather(key, root, rows)
			}
			for some := range slices.Chunk(rows, rowsAtOnce) {
				err := buffer.Add(root, some)
				if err == nil && buffer.Size >= w.sizes.groupBytes {
					err = endGroup()
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil && !isStopped {
		return err
	}
	return endGroup()
}

// writeRuns writes several runs at once, or if they are few, several row groups of each.
func (w *Writer) writeRuns(ctx context.Context, runs []run, fileBytes int64) (files []manifest.DataFile, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.waiting = partitions{}
	for _, r := range runs {
		w.options.Progress.Expect(r.size)
	}
	firstNumber := int(w.lastNumber.Add(int64(len(runs)))) - len(runs) + 1
	encodersEach := max(w.sizes.encoders/max(len(runs), 1), 1)
	write := func(i int32) ([]manifest.DataFile, error) {
		defer w.options.Progress.Advance(runs[i].size)
		var groups []group
		for _, part := range cut(runs[i].key, runs[i].pieces, max(int64(w.sizes.groupBytes), runs[i].size/maxGroups+1)) {
			groups = append(groups, group{key: part.key, pieces: part.pieces})
		}
		return w.writeFiles(ctx, slices.Values(groups), encodersEach, fileBytes, firstNumber+int(i))
	}
	err = task.Ordered(slices.Values(AllRows(len(runs))), w.sizes.encoders, write, func(_ int32, written []manifest.DataFile, err error) error {
		files = append(files, written...)
		if err != nil {
			cancel()
		}
		return err
	})
	return files, err
}
