package load

import (
	"context"
	"errors"
	"fmt"

	"icefs/internal/base/task"
	"icefs/internal/format/column"
	"icefs/internal/write/convert"
	"icefs/internal/write/datafile"
)

// An inputGroup is one row group of an input, or the failure to open that.
type inputGroup struct {
	in      *input
	src     *openSource
	binding *convert.Binding
	group   column.Group
	isLast  bool
	err     error
}

type convertedGroup struct {
	rows     *datafile.Part
	problems []convert.Problem
}

// convertInputs gives the inputs' rows to a writer, in order. It reads them to their
// ends even after a value that does not fit, to name every column that has one.
func (a *appender) convertInputs(ctx context.Context, inputs []*input, w *datafile.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	open := map[*input]*openSource{}
	defer func() {
		for _, src := range open {
			_ = src.Close()
		}
	}()
	groups := func(yield func(inputGroup) bool) {
		for _, in := range inputs {
			for _, g := range a.groupsOf(ctx, in) {
				if g.src != nil {
					open[in] = g.src
				}
				if !yield(g) {
					return
				}
			}
		}
	}
	var found misfits
	named := map[string]bool{}
	work := func(g inputGroup) (convertedGroup, error) { return g.convert(w) }
	err := task.Ordered(groups, workers(), work, func(g inputGroup, done convertedGroup, err error) error {
		for _, problem := range done.problems {
			if !named[problem.Column] {
				named[problem.Column] = true
				found.add(g.in, problem.Err)
			}
		}
		if err == nil {
			err = w.Keep(done.rows)
		}
		if err == nil && g.isLast {
			clear(named)
			delete(open, g.in)
			g.src.advance(g.src.size)
			err = errors.Join(g.src.Close(), a.checkUnchanged(ctx, g.in))
		}
		if err != nil {
			cancel()
			return fmt.Errorf("%s: %w", g.in.name, err)
		}
		return nil
	})
	return errors.Join(found.err(), err)
}

func (a *appender) groupsOf(ctx context.Context, in *input) (groups []inputGroup) {
	g := inputGroup{in: in}
	g.src, g.err = a.open(ctx, in.source)
	if g.err == nil {
		g.binding, g.err = a.bindAgain(in, g.src)
	}
	if g.err != nil {
		return []inputGroup{g}
	}
	for g.group = range g.binding.File.Groups() {
		g.isLast = g.group.First+g.group.Rows == in.rows
		groups = append(groups, g)
	}
	return groups
}

func (g inputGroup) convert(w *datafile.Writer) (done convertedGroup, err error) {
	if g.err != nil {
		return done, g.err
	}
	done.rows = w.NewPart()
	done.problems, err = g.binding.Read(g.group, func(count int, root *column.Vector) error {
		return done.rows.Add(root, datafile.AllRows(count))
	})
	if err != nil {
		return done, err
	}
	return done, done.rows.Stash()
}
