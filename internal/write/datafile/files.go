package datafile

import (
	"bytes"
	"context"
	"io"
	"iter"

	"icefs/internal/base/task"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/parquetrows"
	"icefs/keymeta"
	"icefs/parquetcrypt"
)

// Create makes one file, has fill write it, and returns its location and size. It may be called for several at once.
// folder is the partition's path, and number is unique within a Writer. fill gets a fresh key, or nil for a plain file.
type Create func(ctx context.Context, folder string, number int, fill func(dst io.Writer, key *keymeta.Metadata) error) (location string, size int64, err error)

// A joiner makes one file of the row groups of plain ones.
type joiner interface {
	Append(src io.ReaderAt, size int64) error
	Close() (splitOffsets []int64, err error)
}

func newJoiner(dst io.Writer, key *keymeta.Metadata) (joiner, error) {
	if key == nil {
		return parquetrows.NewJoiner(dst), nil
	}
	return parquetcrypt.NewWriter(dst, parquetcrypt.Options{Key: key.Key, AADPrefix: key.AADPrefix})
}

// store creates a file in the partition that it has, and notes where and how it is stored.
func (l *Layout) store(ctx context.Context, create Create, number int, file *manifest.DataFile, fill func(joiner) error) (err error) {
	var used *keymeta.Metadata
	file.Location, file.Size, err = create(ctx, l.PartitionPath(file.Partition), number, func(dst io.Writer, key *keymeta.Metadata) error {
		used = key
		j, err := newJoiner(dst, key)
		if err != nil {
			return err
		}
		if err := fill(j); err != nil {
			return err
		}
		file.SplitOffsets, err = j.Close()
		return err
	})
	if err == nil && used != nil {
		key := *used
		key.FileLength = file.Size
		file.KeyMetadata = key.Marshal()
	}
	return err
}

// Copy stores a plain file that a Measurer has described, and keeps its pages.
func (l *Layout) Copy(ctx context.Context, create Create, number int, file manifest.DataFile, src *io.SectionReader) (manifest.DataFile, error) {
	err := l.store(ctx, create, number, &file, func(j joiner) error { return j.Append(src, src.Size()) })
	return file, err
}

// A group is the rows of a row group, in a buffer or in the stash, or the failure to get them.
type group struct {
	key    partitionKey
	buffer *parquetrows.Buffer
	pieces []piece
	err    error
	// spare, if set, gets the buffer once it is encoded.
	spare *spares
}

// An encodedGroup is a plain file of one row group, which exists only in memory.
type encodedGroup struct {
	key     partitionKey
	plain   *bytes.Reader
	metrics *metrics
}

func (w *Writer) buffersOf(g group) (buffers []*parquetrows.Buffer, err error) {
	if g.buffer != nil {
		buffers = append(buffers, g.buffer)
	}
	for _, p := range g.pieces {
		data, err := w.stash.get(p)
		if err != nil {
			return nil, err
		}
		buffers = append(buffers, w.layout.stored.Unpack(data))
	}
	clear(g.pieces) // frees those in memory
	return buffers, g.err
}

// encodeGroup writes a plain file of one row group, or of none without buffers.
func encodeGroup(dst io.Writer, schema *parquetrows.Schema, codec int, buffers ...*parquetrows.Buffer) error {
	writer, err := parquetrows.NewWriter(dst, schema, codec, nil)
	if err == nil && len(buffers) > 0 {
		err = writer.WriteGroup(buffers...)
	}
	if err != nil {
		return err
	}
	return writer.Close()
}

func sizeOf(buffers []*parquetrows.Buffer) (size int64) {
	for _, b := range buffers {
		size += int64(b.Size)
	}
	return size
}

func (w *Writer) encode(g group) (*encodedGroup, error) {
	buffers, err := w.buffersOf(g)
	if err != nil {
		return nil, err
	}
	plain := bytes.NewBuffer(make([]byte, 0, sizeOf(buffers)*min(w.encodedPercent.Load()+3, 110)/100))
	if err := encodeGroup(plain, w.layout.stored, w.layout.writtenCodec(), buffers...); err != nil {
		return nil, err
	}
	w.encodedPercent.Store(100 * int64(plain.Len()) / (sizeOf(buffers) + 1))
	src := bytes.NewReader(plain.Bytes())
	written, err := parquetrows.Open(src, src.Size(), parquetrows.Options{})
	if err != nil {
		return nil, err
	}
	m := w.layout.newMetrics()
	m.addFooter(written.Footer)
	isCounted := func(id int) bool { return m.tallies[id] != nil }
	for _, b := range buffers {
		b.Values(isCounted, func(id int, values *column.Vector, count int) { m.tallies[id].add(values, 0, count) })
	}
	if g.spare != nil {
		g.spare.put(g.buffer)
	}
	return &encodedGroup{g.key, src, m}, nil
}

// encodeAll works on several groups at once, and ends with the first error.
func (w *Writer) encodeAll(ctx context.Context, groups iter.Seq[group], encoders int) iter.Seq2[*encodedGroup, error] {
	return func(yield func(*encodedGroup, error) bool) {
		_ = task.Ordered(groups, encoders, w.encode, func(_ group, encoded *encodedGroup, err error) error { // yield gets each error
			if err == nil {
				err = ctx.Err()
			}
			if !yield(encoded, err) || err != nil {
				return errStopped
			}
			return nil
		})
	}
}

// writeFiles writes row groups of one partition, and begins a new file where that comes nearest to fileBytes.
// number is the first file's, or 0 for the next that is free.
func (w *Writer) writeFiles(ctx context.Context, groups iter.Seq[group], encoders int, fileBytes int64, number int) (files []manifest.DataFile, err error) {
	next, stop := iter.Pull2(w.encodeAll(ctx, groups, encoders))
	defer stop()
	g, err, _ := next()
	for ; g != nil && err == nil; number = 0 {
		if number == 0 {
			number = int(w.lastNumber.Add(1))
		}
		file := manifest.DataFile{Partition: g.key.values()}
		total := g.metrics
		err = w.layout.store(ctx, w.options.Create, number, &file, func(j joiner) error {
			var size int64
			for count := 1; ; count++ {
				if err := j.Append(g.plain, g.plain.Size()); err != nil {
					return err
				}
				size += g.plain.Size()
				var err error
				g, err, _ = next()
				if err != nil || g == nil || size+g.plain.Size()/2 > fileBytes || count > maxGroups {
					return err
				}
				total.merge(g.metrics)
			}
		})
		total.describe(&file)
		files = append(files, file)
	}
	if err != nil {
		return nil, err
	}
	return files, nil
}
