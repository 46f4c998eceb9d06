package load

import (
	"context"
	"fmt"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/write/convert"
	"icefs/internal/write/datafile"
)

// writerMemory is 0 for the process's limit. Tests lower it.
var writerMemory int64

// writeData checks every input before it writes any data file.
func (a *appender) writeData(ctx context.Context, sources []source, result *Result) ([]manifest.DataFile, error) {
	if err := a.checkInputs(ctx, sources); err != nil {
		return nil, err
	}
	var toCopy, toConvert []*input
	for _, in := range a.inputs {
		result.Rows += in.rows
		if in.asIs != nil {
			toCopy = append(toCopy, in)
			in.number = len(toCopy)
		} else {
			toConvert = append(toConvert, in)
		}
	}
	options := datafile.Options{Memory: writerMemory, Progress: a.Progress}
	if !a.DryRun {
		options.Create = a.commit.DataFiles(1)
	}
	w := a.layout.NewWriter(options)
	defer w.Close()
	if err := a.convertInputs(ctx, toConvert, w); err != nil {
		return nil, err
	}
	a.warnOfGaps()
	result.Files = len(toCopy) + w.Files()
	result.Converted = len(toConvert)
	if a.DryRun {
		return nil, nil
	}
	copies, err := a.copyInputs(ctx, toCopy)
	if err != nil {
		return nil, err
	}
	converted, err := w.Flush(ctx)
	return append(copies, converted...), err
}

// copyInputs encrypts several files at once, and returns the failure of the first that has one.
func (a *appender) copyInputs(ctx context.Context, inputs []*input) (files []manifest.DataFile, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	work := func(in *input) (manifest.DataFile, error) { return a.copyInput(ctx, in) }
	err = task.Ordered(slices.Values(inputs), workers(), work, func(in *input, file manifest.DataFile, err error) error {
		if err != nil {
			cancel()
			return fmt.Errorf("%s: %w", in.name, err)
		}
		files = append(files, file)
		return nil
	})
	return files, err
}

func (a *appender) copyInput(ctx context.Context, in *input) (file manifest.DataFile, err error) {
	src, err := a.open(ctx, in.source)
	if err != nil {
		return file, err
	}
	defer func() { _ = src.Close() }()
	binding, err := a.bindAgain(in, src)
	if err != nil {
		return file, err
	}
	stamped, err := binding.Stamp(in.asIs, src)
	if err != nil {
		return file, err
	}
	file, err = a.layout.Copy(ctx, a.commit.DataFiles(0), in.number, in.asIs.File, stamped)
	if err != nil {
		return file, err
	}
	src.advance(src.size)
	return file, a.checkUnchanged(ctx, in)
}

// bindAgain reads the footer of an input that was checked, since those of many files would fill the memory.
func (a *appender) bindAgain(in *input, src *openSource) (*convert.Binding, error) {
	file, err := convert.Open(src, src.size)
	if err != nil {
		return nil, err
	}
	binding, misfit := convert.Bind(a.layout, file, in.location, a.TimeZone)
	if misfit != nil || file.Footer.Rows != in.rows {
		return nil, convert.ErrChanged
	}
	return binding, nil
}
