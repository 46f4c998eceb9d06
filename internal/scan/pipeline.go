package scan

import (
	"context"
	"errors"
	"iter"
	"runtime"
	"sync"

	"icefs/internal/base/task"
)

const (
	chunkSize = 256 << 10
	// lookAhead is how much output all workers together may make before its turn, within maxAhead for each.
	lookAhead, maxAhead = 128 << 20, 32 << 20
)

// errEnough ends a scan early, and is not a failure.
var errEnough = errors.New("enough rows")

// A fileScan is an open file, and the way to turn each of its groups into lines.
type fileScan struct {
	*openFile
	lines func(g group, out *output) error
	// ownColumns is set if its field ids are not those of the table's rows.
	ownColumns bool
}

// A fileTask opens a file, or fails with a Loss. It may return nil for a file that has nothing to give.
type fileTask func(ctx context.Context) (*fileScan, error)

// failed is the task of something that was lost before it led to a file.
func failed(err error) fileTask { return func(context.Context) (*fileScan, error) { return nil, err } }

// An output gathers the lines of one group, for the goroutine that passes them on in order.
type output struct {
	ctx    context.Context
	buf    []byte
	chunks chan []byte
	// done is how many of the group's rows have been dealt with, and so are not lost if the next one is.
	done int64
	// err is valid once chunks is closed.
	err error
	// after runs once this output and all before it are complete.
	after func()
}

var spareChunks = sync.Pool{New: func() any { return new([]byte) }}

// line adds what build appends for a row of the group.
func (o *output) line(row uint, build func(dst []byte) ([]byte, error)) error {
	if o.buf == nil {
		o.buf = (*spareChunks.Get().(*[]byte))[:0]
	}
	longer, err := build(o.buf)
	if err != nil {
		return err
	}
	o.buf, o.done = append(longer, '\n'), int64(row)+1
	if len(o.buf) < chunkSize {
		return nil
	}
	return o.flush()
}

func (o *output) flush() error {
	if len(o.buf) == 0 {
		return nil
	}
	select {
	case o.chunks <- o.buf:
		o.buf = nil
		return nil
	case <-o.ctx.Done():
		return o.ctx.Err()
	}
}

// run reads the groups of many files at once, and hands use their lines in the order of the tasks.
// Each call of use gets whole lines, which are valid until it returns.
func (s *scanner) run(ctx context.Context, tasks func(context.Context) iter.Seq[fileTask], use func(lines []byte) error) (err error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	workers := max(s.table.Workers(), runtime.GOMAXPROCS(0)+1)
	queue := make(chan *output, workers-2) // besides the one that is being passed on
	start := func(after func(), work func(*output) error) {
		o := &output{ctx: running, chunks: make(chan []byte, min(lookAhead/workers, maxAhead)/chunkSize), after: after}
		queue <- o
		go func() {
			defer close(o.chunks)
			o.err = task.Guard(func() error { return work(o) })
		}()
	}
	go func() {
		defer close(queue)
		if err := task.Guard(func() error { s.startAll(running, tasks(running), start); return nil }); err != nil {
			start(nil, func(*output) error { return err })
		}
	}()
	for o := range queue { // to its end, so that every file is closed
		for chunk := range o.chunks {
			if err == nil {
				err = use(chunk)
			}
			if err != nil {
				stop()
			}
			if cap(chunk) <= 2*chunkSize {
				spareChunks.Put(&chunk)
			}
		}
		if err == nil {
			err = s.tolerate(ctx, o.err)
		}
		if err != nil {
			stop()
		}
		if o.after != nil {
			o.after()
		}
	}
	if err == nil {
		return ctx.Err()
	}
	return err
}

func (s *scanner) startAll(ctx context.Context, tasks iter.Seq[fileTask], start func(after func(), work func(*output) error)) {
	untilStopped := func(yield func(fileTask) bool) {
		for t := range tasks {
			if ctx.Err() != nil || !yield(t) {
				return
			}
		}
	}
	open := func(t fileTask) (*fileScan, error) { return t(ctx) }
	_ = task.Ordered(untilStopped, s.table.Workers(), open, func(_ fileTask, f *fileScan, err error) error { // which never fails
		if err != nil {
			start(nil, func(*output) error { return err })
		}
		if f == nil {
			return nil
		}
		// A group starts only once the next is known, so that the last can close the file.
		work := func(*output) error { return nil }
		started := false
		for g := range f.groups(ctx) {
			if ctx.Err() != nil {
				break
			}
			if f.ownColumns || s.groupMayMatch(g) {
				if started {
					start(nil, work)
				}
				work, started = func(o *output) error { return f.scanGroup(g, o) }, true
			}
		}
		start(f.close, work)
		return nil
	})
}

func (f *fileScan) scanGroup(g group, o *output) error {
	err := f.lines(g, o)
	if flushErr := o.flush(); err == nil {
		return flushErr
	}
	if _, isLoss := errors.AsType[*Loss](err); isLoss {
		return err
	}
	loss := &Loss{f.Path, g.First, max(g.Rows-o.done, -1), err}
	if g.First >= 0 {
		loss.First += o.done
	}
	return loss
}
