package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/write/commit"
	"icefs/internal/write/convert"
	"icefs/internal/write/datafile"
	"icefs/keymeta"
	"icefs/parquetcrypt"
)

// maxWorkers bounds the memory: each holds a page of every column of its file.
const maxWorkers = 8

func workers(most int) int { return min(runtime.GOMAXPROCS(0)+1, most) }

// An input is a plain file on its way into the table.
type input struct {
	source
	version  string
	rows     int64
	warnings []string
	// asIs is nil if the file has to be converted.
	asIs *datafile.File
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
		file, err := datafile.Open(src, src.size)
		if err != nil {
			return nil, err
		}
		binding, misfit := convert.Bind(a.layout, file, in.location, a.TimeZone)
		in.version, in.rows, in.warnings = src.Info().Version, file.Footer.Rows, binding.Warnings
		if misfit != nil || binding.AddsValues {
			return misfit, nil
		}
		if in.asIs, err = a.layout.Check(src, src.size); errors.Is(err, datafile.ErrMisfit) {
			err = nil
		}
		return nil, err
	}
	var found misfits
	var bound []*input
	err := task.Ordered(slices.Values(a.inputs), workers(maxWorkers), check, func(in *input, misfit, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", in.name, err)
		case in.rows == 0:
			a.commit.Table.Log().Warn(in.name + " has no rows, and is left out")
		case misfit != nil:
			found.add(in, misfit)
		default:
			bound = append(bound, in)
		}
		return nil
	})
	if err = errors.Join(found.err(), err); err == nil && len(bound) == 0 {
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
		a.commit.Table.Log().Warn(where + ": " + gap)
	}
}

// An output writes one data file, which has the given number in the commit.
type output func(ctx context.Context, number int) (commit.DataFile, error)

func (a *appender) copyOf(in *input) output {
	return func(ctx context.Context, number int) (stored commit.DataFile, err error) {
		src, err := a.open(ctx, in.source)
		if err == nil {
			defer func() { _ = src.Close() }()
			if stored, err = a.encrypt(ctx, in.asIs, src, src.size, number); err == nil {
				src.advance(src.size)
				err = a.checkUnchanged(ctx, in)
			}
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", in.name, err)
		}
		return stored, err
	}
}

func (a *appender) encrypt(ctx context.Context, file *datafile.File, src io.ReaderAt, size int64, number int) (stored commit.DataFile, err error) {
	stamped, err := file.Stamp(src, size)
	if err != nil {
		return stored, err
	}
	location := a.dataLocation(a.layout.PartitionPath(file.Partition), fmt.Sprintf("00000-0-%s-%05d.parquet", a.commit.ID, number))
	stored.Content = file
	stored.File, err = a.commit.WriteEncrypted(ctx, location, func(dst io.Writer, key keymeta.Metadata) (err error) {
		stored.SplitOffsets, err = parquetcrypt.Encrypt(dst, stamped, stamped.Size(), parquetcrypt.Options{Key: key.Key, AADPrefix: key.AADPrefix})
		return err
	})
	return stored, err
}

// write runs several outputs at once, and returns the failure of the first that has one.
func write(ctx context.Context, outputs []output, workers int, files []commit.DataFile) ([]commit.DataFile, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	numbers := func(yield func(int) bool) {
		for i := 0; i < len(outputs) && yield(i); i++ {
		}
	}
	before := len(files)
	work := func(i int) (commit.DataFile, error) { return outputs[i](ctx, before+i+1) }
	err := task.Ordered(numbers, workers, work, func(_ int, file commit.DataFile, err error) error {
		if files = append(files, file); err != nil {
			cancel()
		}
		return err
	})
	return files, err
}
