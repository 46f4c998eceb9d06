package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/store"
	"icefs/internal/write/commit"
	"icefs/internal/write/datafile"
	"icefs/keymeta"
	"icefs/parquetcrypt"
)

// maxWorkers bounds the memory: each holds a page of every column of its file.
const maxWorkers = 8

// An input is a plain file on its way into the table.
type input struct {
	path     string
	info     fs.FileInfo
	location string
	*datafile.File
	stored commit.DataFile
}

func (a *appender) checkInputs(ctx context.Context, paths []string) error {
	seen := map[string]bool{}
	for _, path := range paths {
		info, err := os.Stat(path)
		resolved := store.ResolvePath(path)
		switch {
		case store.Scheme(path) != "file":
			return fmt.Errorf("%s: only files on a disk or in a mount can be appended: copy it first", path)
		case err != nil:
			return err
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s is not a regular file: name Parquet files, such as FOLDER/*.parquet", path)
		case seen[resolved]:
			return fmt.Errorf("%s is named twice, which would double its rows: name it once", path)
		}
		seen[resolved] = true
		a.inputs = append(a.inputs, &input{path: path, info: info})
		a.Progress.Expect(2 * info.Size()) // to check it, and to encrypt it
	}
	err := a.eachInput(ctx, func(_ context.Context, in *input, src io.ReaderAt) error {
		absolute, err := filepath.Abs(in.path)
		if err == nil {
			in.File, err = a.layout.Check(absolute, src, in.info.Size())
		}
		return err
	})
	if err != nil {
		return err
	}
	a.inputs = slices.DeleteFunc(a.inputs, func(in *input) bool {
		if in.Rows == 0 {
			a.commit.Table.Log.Warn(in.path + " has no rows, and is left out")
		}
		return in.Rows == 0
	})
	if len(a.inputs) == 0 {
		return errors.New("there are no rows to append")
	}
	a.warnOfGaps()
	for i, in := range a.inputs {
		in.location = a.dataLocation(a.layout.PartitionPath(in.Partition), fmt.Sprintf("00000-0-%s-%05d.parquet", a.commit.ID, i+1))
	}
	return nil
}

// warnOfGaps names what will be null or is left out, once for all the files that are alike.
func (a *appender) warnOfGaps() {
	var gaps []string
	files := map[string][]string{}
	for _, in := range a.inputs {
		for _, gap := range in.gaps() {
			if files[gap] == nil {
				gaps = append(gaps, gap)
			}
			files[gap] = append(files[gap], in.path)
		}
	}
	for _, gap := range gaps {
		where := files[gap][0]
		if others := len(files[gap]) - 1; others > 0 {
			where += " and " + text.Count(others, "other file")
		}
		a.commit.Table.Log.Warn(where + ": " + gap)
	}
}

func (in *input) gaps() (gaps []string) {
	var quoted []string
	for _, name := range in.Absent {
		quoted = append(quoted, strconv.Quote(name))
	}
	if len(quoted) > 0 {
		gaps = append(gaps, fmt.Sprintf("null will stand for %s: %s", text.Count(len(quoted), "absent column"), strings.Join(quoted, ", ")))
	}
	if in.RangeIndex != "" {
		gaps = append(gaps, fmt.Sprintf("pandas's range index %.200q is not a column of the table, and is left out", in.RangeIndex))
	}
	return gaps
}

func (a *appender) encryptInputs(ctx context.Context) error {
	return a.eachInput(ctx, func(ctx context.Context, in *input, src io.ReaderAt) error {
		stamped, err := in.Stamp(src, in.info.Size())
		if err != nil {
			return err
		}
		in.stored.Content = in.File
		in.stored.File, err = a.commit.WriteEncrypted(ctx, in.location, func(dst io.Writer, key keymeta.Metadata) (err error) {
			in.stored.SplitOffsets, err = parquetcrypt.Encrypt(dst, stamped, stamped.Size(), parquetcrypt.Options{Key: key.Key, AADPrefix: key.AADPrefix})
			return err
		})
		return err
	})
}

// eachInput runs work on several files at once, and returns the failure of the first that has one.
func (a *appender) eachInput(ctx context.Context, work func(context.Context, *input, io.ReaderAt) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	read := func(in *input) (struct{}, error) {
		file, err := os.Open(in.path)
		if err != nil {
			return struct{}{}, err
		}
		defer func() { _ = file.Close() }()
		src := &meteredFile{ctx: ctx, file: file, size: in.info.Size(), progress: a.Progress}
		if err = work(ctx, in, src); err == nil {
			src.advance(src.size)
			// Statistics of other rows than those that were stored would hide rows from queries.
			var info fs.FileInfo
			if info, err = file.Stat(); err == nil && (info.Size() != in.info.Size() || !info.ModTime().Equal(in.info.ModTime())) {
				err = datafile.ErrChanged
			}
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", in.path, err)
		}
		return struct{}{}, err
	}
	return task.Ordered(slices.Values(a.inputs), min(runtime.GOMAXPROCS(0)+1, maxWorkers), read, func(_ *input, _ struct{}, err error) error {
		if err != nil {
			cancel()
		}
		return err
	})
}

// A meteredFile reports up to its size as progress, and stops at an interrupt.
type meteredFile struct {
	ctx      context.Context
	file     *os.File
	size     int64
	progress task.Progress
	read     atomic.Int64
}

func (m *meteredFile) ReadAt(p []byte, off int64) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.file.ReadAt(p, off)
	m.advance(int64(n))
	return n, err
}

func (m *meteredFile) advance(n int64) {
	total := m.read.Add(n)
	m.progress.Advance(min(total, m.size) - min(total-n, m.size))
}
