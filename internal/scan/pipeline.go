package scan

import (
	"context"
	"errors"
	"iter"
	"runtime"

	"icefs/internal/base/task"
	"icefs/internal/format/parquetrows"
)

const (
	// PartSize is about how many bytes a Part should hold.
	PartSize = 256 << 10
	// lookAhead is how much output all workers together may make before its turn, within maxAhead for each.
	lookAhead, maxAhead = 128 << 20, 32 << 20
)

// errEnough ends a scan early, and is not a failure.
var errEnough = errors.New("enough rows")

// A fileScan is an open file, and the way to turn each of its groups into results.
type fileScan struct {
	*openFile
	scan func(g group, out *output) error
	// ownColumns is set if its field ids are not those of the table's rows.
	ownColumns bool
	// takesSlices is set if scan can do with a part of a group.
	takesSlices bool
}

// A fileTask opens a file, or fails with a Loss. It may return nil for a file that has nothing to give.
type fileTask func(ctx context.Context) (*fileScan, error)

// failed is the task of something that was lost before it led to a file.
func failed(err error) fileTask { return func(context.Context) (*fileScan, error) { return nil, err } }

// An output takes the results of one group, for the goroutine that passes them on in order.
type output struct {
	ctx context.Context
	// deliveries each hand over about PartSize bytes.
	deliveries chan func() error
	// done is how many of the group's rows have been dealt with, and so are not lost if the next one is.
	done int64
	// err is valid once deliveries is closed.
	err error
	// after runs once this output and all before it are complete.
	after func()
}

// send has deliver called in its turn, unless the scan ends before.
func (o *output) send(deliver func() error) error {
	select {
	case o.deliveries <- deliver:
		return nil
	case <-o.ctx.Done():
		return o.ctx.Err()
	}
}

// run reads the groups of many files at once, and delivers their results in the order of the tasks, on the calling goroutine.
func (s *scanner) run(ctx context.Context, tasks func(context.Context) iter.Seq[fileTask]) (err error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	workers := max(s.table.Workers(), runtime.GOMAXPROCS(0)+1)
	queue := make(chan *output, workers-2) // besides the one that is being passed on
	start := func(after func(), work func(*output) error) {
		o := &output{ctx: running, deliveries: make(chan func() error, min(lookAhead/workers, maxAhead)/PartSize), after: after}
		queue <- o
		go func() {
			defer close(o.deliveries)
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
		for deliver := range o.deliveries {
			if err == nil {
				err = deliver()
			}
			if err != nil {
				stop()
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
			if !f.ownColumns && !s.groupMayMatch(g) {
				continue
			}
			parts := []group{g}
			if f.takesSlices {
				g.pruner = s
				parts = g.slices()
			}
			for _, part := range parts {
				if started {
					start(nil, work)
				}
				work = func(o *output) error { return f.scanGroup(part, o) }
				started = true
			}
		}
		start(f.close, work)
		return nil
	})
}

func (f *fileScan) scanGroup(g group, o *output) error {
	g.kept = new(parquetrows.KeptPages)
	defer g.kept.Release()
	err := f.scan(g, o)
	if err == nil {
		return nil
	}
	if _, isLoss := errors.AsType[*Loss](err); isLoss {
		return err
	}
	loss := &Loss{Path: f.Path, First: g.First, Rows: max(g.Rows-o.done, -1), Err: err}
	if g.First >= 0 {
		loss.First += o.done
	}
	return loss
}
