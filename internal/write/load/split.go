package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"icefs/internal/base/task"
	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/parquetrows"
	"icefs/internal/write/commit"
	"icefs/internal/write/convert"
	"icefs/internal/write/datafile"
)

const maxPartitions = 100_000

var errPartitions = fmt.Errorf("the rows lie in more than %d partitions, which is the limit: append fewer at once", maxPartitions)

// A splitting converts inputs, and sorts their rows into partitions without changing their order.
type splitting struct {
	*appender
	sizes
	schema *parquetrows.Schema
	stash  stash
	all    partitions
}

// partitions has the pieces of each, by its key.
type partitions struct {
	keys   []string // in order of appearance
	pieces map[string][]piece
}

func (p *partitions) add(key string, pieces ...piece) error {
	if p.pieces == nil {
		p.pieces = map[string][]piece{}
	}
	if p.pieces[key] == nil {
		p.keys = append(p.keys, key)
	}
	if p.pieces[key] = append(p.pieces[key], pieces...); len(p.keys) > maxPartitions {
		return errPartitions
	}
	return nil
}

// A part is one row group of an input, or the failure to open that.
type part struct {
	in      *input
	src     *openSource
	binding *convert.Binding
	group   column.Group
	isLast  bool
	err     error
}

type splitPart struct {
	partitions
	problems []convert.Problem
}

// split reads the inputs to their ends even after a value that does not fit, to name every column that has one.
func (s *splitting) split(ctx context.Context, inputs []*input) (err error) {
	if s.schema, err = parquetrows.NewSchema(datafile.Stored(s.layout.Row)); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	open := map[*input]*openSource{}
	defer func() {
		for _, src := range open {
			_ = src.Close()
		}
	}()
	parts := func(yield func(part) bool) {
		for _, in := range inputs {
			for _, p := range s.partsOf(ctx, in) {
				if p.src != nil {
					open[in] = p.src
				}
				if !yield(p) {
					return
				}
			}
		}
	}
	var found misfits
	named := map[string]bool{}
	err = task.Ordered(parts, workers(maxWorkers), s.splitPart, func(p part, done splitPart, err error) error {
		for _, problem := range done.problems {
			if !named[problem.Column] {
				named[problem.Column] = true
				found.add(p.in, problem.Err)
			}
		}
		for _, key := range done.keys {
			err = errors.Join(err, s.all.add(key, done.pieces[key]...))
			if err != nil {
				break
			}
		}
		if err == nil && p.isLast {
			clear(named)
			delete(open, p.in)
			p.src.advance(p.src.size)
			err = errors.Join(p.src.Close(), s.checkUnchanged(ctx, p.in))
		}
		if err != nil {
			cancel()
			return fmt.Errorf("%s: %w", p.in.name, err)
		}
		return nil
	})
	return errors.Join(found.err(), err)
}

func (s *splitting) partsOf(ctx context.Context, in *input) (parts []part) {
	p := part{in: in}
	var file *parquetrows.File
	if p.src, p.err = s.open(ctx, in.source); p.err == nil {
		file, p.err = datafile.Open(p.src, p.src.size)
	}
	if p.err == nil {
		p.binding, p.err = convert.Bind(s.layout, file, in.location, s.TimeZone)
	}
	if p.err == nil && file.Footer.Rows != in.rows {
		p.err = datafile.ErrChanged
	}
	if p.err != nil {
		return []part{p}
	}
	for p.group = range file.Groups() {
		p.isLast = p.group.First+p.group.Rows == in.rows
		parts = append(parts, p)
	}
	return parts
}

func (s *splitting) splitPart(p part) (done splitPart, err error) {
	if p.err != nil {
		return done, p.err
	}
	var keys []string
	splitter, buffers, size := s.layout.NewSplitter(), map[string]*parquetrows.Buffer{}, 0
	gather := func(root *column.Vector, key string, rows []int32) error {
		buffer := buffers[key]
		if buffer == nil {
			buffer, keys = s.schema.NewBuffer(), append(keys, key)
			buffers[key] = buffer
		}
		before := buffer.Size
		err := buffer.Add(root, rows)
		size += buffer.Size - before
		return err
	}
	setAside := func() error {
		for _, key := range keys {
			kept := piece{size: buffers[key].Size}
			if !s.DryRun {
				if kept, err = s.stash.put(buffers[key].Pack()); err != nil {
					return err
				}
			}
			if err := done.add(key, kept); err != nil {
				return err
			}
		}
		clear(buffers)
		keys, size = keys[:0], 0
		return nil
	}
	done.problems, err = p.binding.Read(p.group, func(count int, root *column.Vector) error {
		err := splitter.Split(root, count, func(key string, rows []int32) error { return gather(root, key, rows) })
		if err == nil && (size > s.workerBytes || len(keys) > maxPartitions) {
			err = setAside()
		}
		return err
	})
	if err == nil {
		err = setAside()
	}
	return done, err
}

// upTo cuts pieces into runs that end once they reach a size.
func upTo(limit int, pieces []piece) (runs [][]piece) {
	start, size := 0, 0
	for i, p := range pieces {
		if size += p.size; size >= limit || i == len(pieces)-1 {
			runs, start, size = append(runs, pieces[start:i+1]), i+1, 0
		}
	}
	return runs
}

// outputs returns one for each file that the rows make.
func (s *splitting) outputs() (outputs []output) {
	for _, key := range s.all.keys {
		for _, pieces := range upTo(s.fileBytes, s.all.pieces[key]) {
			size := int64(0)
			for _, p := range pieces {
				size += int64(p.size)
			}
			s.Progress.Expect(size)
			outputs = append(outputs, func(ctx context.Context, number int) (commit.DataFile, error) {
				defer s.Progress.Advance(size)
				return s.writeFile(ctx, pieces, number)
			})
		}
	}
	return outputs
}

// writeFile builds a file in memory, which then gets the same checks and statistics as any other.
func (s *splitting) writeFile(ctx context.Context, pieces []piece, number int) (stored commit.DataFile, err error) {
	var plain bytes.Buffer
	writer, err := parquetrows.NewWriter(&plain, s.schema, codecOf(s.commit.Table.Meta().Properties), nil)
	if err != nil {
		return stored, err
	}
	for _, group := range upTo(s.groupBytes, pieces) {
		var buffers []*parquetrows.Buffer
		for _, p := range group {
			data, err := s.stash.get(p)
			if err = errors.Join(err, ctx.Err()); err != nil {
				return stored, err
			}
			buffers = append(buffers, s.schema.Unpack(data))
		}
		if err := writer.WriteGroup(buffers...); err != nil {
			return stored, err
		}
		clear(group) // frees those in memory
	}
	if err := writer.Close(); err != nil {
		return stored, err
	}
	src := bytes.NewReader(plain.Bytes())
	file, err := s.layout.Check(src, src.Size())
	if err != nil {
		return stored, fmt.Errorf("a converted file is not right (please report it): %w", err)
	}
	return s.encrypt(ctx, file, src, src.Size(), number)
}

func codecOf(properties map[string]string) int {
	codecs := map[string]int{"uncompressed": parquet.Uncompressed, "snappy": parquet.Snappy, "gzip": parquet.Gzip}
	if codec, isKnown := codecs[strings.ToLower(properties["write.parquet.compression-codec"])]; isKnown {
		return codec
	}
	return parquet.Zstd
}
