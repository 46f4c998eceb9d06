package load

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/write/convert"
)

// maxWorkers bounds the memory: each holds a page of every column of its file.
const maxWorkers = 8

func workers() int { return min(runtime.GOMAXPROCS(0)+1, maxWorkers) }

// An input is a plain file on its way into the table.
type input struct {
	source
	version  string
	rows     int64
	warnings []string
	// asIs is nil if the file has to be converted.
	asIs *convert.AsIs
	// number is in the name of its copy.
	number int
}

// misfits gathers what keeps files out of the table, so that one run names it all.
type misfits struct {
	lines   []string
	omitted int
}

func (m *misfits) add(in *input, err error) {
	const maxLines = 100
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if len(m.lines) < maxLines {
			m.lines = append(m.lines, in.name+": "+line)
		} else {
			m.omitted++
		}
	}
}

func (m *misfits) err() error {
	var all []error
	for _, line := range m.lines {
		all = append(all, errors.New(line))
	}
	if m.omitted > 0 {
		all = append(all, fmt.Errorf("and %d more", m.omitted))
	}
	return errors.Join(all...)
}

// checkInputs matches each file's columns with the table's, and finds the files that fit as they are.
func (a *appender) checkInputs(ctx context.Context, sources []source) error {
	for _, s := range sources {
		a.inputs = append(a.inputs, &input{source: s})
	}
	check := func(in *input) (misfit, err error) {
		src, err := a.open(ctx, in.source)
		if err != nil {
			return nil, err
		}
		defer func() { _ = src.Close() }()
		a.Progress.Expect(2 * src.size) // to check it, and to encrypt or convert it
		defer src.advance(src.size)
		file, err := in.parse(src)
		if err != nil {
			return nil, err
		}
		binding, misfit := convert.Bind(a.layout, file, in.location, a.TimeZone)
		in.version = src.Info().Version
		in.rows = file.Footer.Rows
		in.warnings = binding.Warnings
		if misfit != nil {
			return misfit, nil
		}
		in.asIs, err = binding.Check()
		return nil, err
	}
	var found misfits
	var bound []*input
	err := task.Ordered(slices.Values(a.inputs), workers(), check, func(in *input, misfit, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", in.name, err)
		case in.rows == 0:
			a.log.Warn(in.name + " has no rows, and is left out")
		case misfit != nil:
			found.add(in, misfit)
		default:
			bound = append(bound, in)
		}
		return nil
	})
	err = errors.Join(found.err(), err)
	if err == nil && len(bound) == 0 {
		err = errors.New("there are no rows to append")
	}
	a.inputs = bound
	return err
}

// warnOfGaps names what will be null or is left out, once for all the files that are alike.
func (a *appender) warnOfGaps() {
	var gaps []string
	files := map[string][]string{}
	for _, in := range a.inputs {
		for _, gap := range in.warnings {
			if files[gap] == nil {
				gaps = append(gaps, gap)
			}
			files[gap] = append(files[gap], in.name)
		}
	}
	for _, gap := range gaps {
		where := files[gap][0]
		if others := len(files[gap]) - 1; others > 0 {
			where += " and " + text.Count(others, "other file")
		}
		a.log.Warn(where + ": " + gap)
	}
}
