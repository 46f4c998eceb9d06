package liverows

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"icefs/internal/base/task"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/scan"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/internal/write/commit"
	"icefs/internal/write/datafile"
	"icefs/keymeta"
)

const (
	// writerMemory sets the size of row groups, and with it most of the memory in use.
	writerMemory = 512 << 20
	// storedAtOnce is the stored size of the partitions that are rewritten at once. A larger one keeps all cores busy alone.
	storedAtOnce = 32 << 20
	rowsAtOnce   = 1024
)

// Options say how to rewrite.
type Options struct {
	// Create gets numbers that are unique within one Rewrite. After a failure, the caller removes the files.
	Create datafile.Create
	// Omit, if set, picks live rows to leave out: i is one of b.Rows, and b.Position(i) its place in b.File. It is called concurrently.
	Omit func(b scan.Batch, i int) bool
	// Progress may be nil. It counts the stored bytes of the old files.
	Progress task.Progress
}

// A Result is the files that take the place of some others.
type Result struct {
	// Added has an item for each partition spec.
	Added []commit.Added
	// Rows were written, and Omitted were not.
	Rows, Omitted int64

	replaced []scan.DataFile
	hasMoved bool
}

// Rewrite writes the live rows of some of Files. A file that it cannot read ends it with a scan.Loss.
func (r *Rewriter) Rewrite(ctx context.Context, files []scan.DataFile, options Options) (*Result, error) {
	partitions, err := r.Partitions(files)
	if err != nil {
		return nil, err
	}
	partitions = joinMoving(partitions)
	if options.Progress == nil {
		options.Progress = task.NoProgress{}
	}
	lastNumber := new(atomic.Int64)
	jobs := make([]*job, len(partitions))
	for i, p := range partitions {
		jobs[i] = &job{Options: options, Partition: p, rewriter: r, lastNumber: lastNumber, read: map[*entries.File]int64{}}
		options.Progress.Expect(p.Size())
	}
	if err := runAll(ctx, jobs, max(r.table.Workers(), runtime.GOMAXPROCS(0)+1)); err != nil {
		return nil, err
	}
	result := &Result{replaced: files}
	for _, j := range jobs {
		result.add(j)
	}
	return result, nil
}

func runAll(ctx context.Context, jobs []*job, workers int) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	room := semaphore.NewWeighted(storedAtOnce)
	for _, j := range jobs {
		weight := min(j.Size(), storedAtOnce)
		if room.Acquire(running, weight) != nil {
			break
		}
		group.Go(func() error {
			defer room.Release(weight)
			return task.Guard(func() error { return j.run(running) })
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (r *Result) add(j *job) {
	r.Rows += j.kept
	r.Omitted += j.omitted
	r.hasMoved = r.hasMoved || j.Moves
	if len(j.written) == 0 {
		return
	}
	at := slices.IndexFunc(r.Added, func(a commit.Added) bool { return a.Layout == j.Layout })
	if at < 0 {
		at = len(r.Added)
		r.Added = append(r.Added, commit.Added{Layout: j.Layout})
	}
	r.Added[at].Files = append(r.Added[at].Files, j.written...)
}

// A job rewrites one partition.
type job struct {
	Options
	*Partition
	rewriter   *Rewriter
	lastNumber *atomic.Int64

	// read counts each file's live rows.
	read                    map[*entries.File]int64
	kept, omitted, advanced int64
	written                 []manifest.DataFile
}

func (j *job) run(ctx context.Context) (err error) {
	layout := j.Layout
	if !j.Moves {
		layout = j.rewriter.layout(noFields)
	}
	w := layout.NewWriter(datafile.Options{Create: j.create, Memory: writerMemory})
	defer w.Close()
	j.written, err = w.WriteParts(ctx, func(keep func(*datafile.Part) error) error {
		return scan.ReadFiles(ctx, j.rewriter.scan, j.Files, scan.Sink[*part]{
			New: func() *part { return &part{job: j, rows: w.NewPart()} },
			Use: func(p *part, rows int) error {
				j.count(p, int64(rows))
				return keep(p.rows)
			},
		})
	})
	if err != nil {
		return err
	}
	if !j.Moves {
		for i := range j.written {
			j.written[i].Partition = j.Values
		}
	}
	j.Progress.Advance(j.Size() - j.advanced)
	return j.checkCounts()
}

// noFields is the spec with which the rows of a known partition are written.
var noFields = new(model.Spec)

func (j *job) create(ctx context.Context, folder string, _ int, fill func(io.Writer, *keymeta.Metadata) error) (string, int64, error) {
	if !j.Moves {
		folder = j.Layout.PartitionPath(j.Values)
	}
	return j.Create(ctx, folder, int(j.lastNumber.Add(1)), fill)
}

func (j *job) count(p *part, rows int64) {
	j.read[p.file] += rows
	j.omitted += p.omitted
	j.kept += rows - p.omitted
	if total := p.file.Rows(); j.read[p.file] <= total {
		share := int64(float64(p.file.Size) * float64(rows) / float64(total))
		j.advanced += share
		j.Progress.Advance(share)
	}
}

// checkCounts compares the rows that were read with the old files' entries, and with the new files' footers.
func (j *job) checkCounts() error {
	for _, file := range j.Files {
		read, recorded := j.read[file.File], file.Rows()
		if recorded >= 0 && (read > recorded || read < recorded && len(file.Deletes) == 0) {
			return fmt.Errorf("%s has %d live rows, and its manifest records %d, so it was not rewritten: `icefs verify --rows` checks all counts", file.Path, read, recorded)
		}
	}
	var written int64
	for _, file := range j.written {
		written += file.Records
	}
	if written != j.kept {
		return fmt.Errorf("internal error (please report it): %d rows were to be written, and the new files have %d", j.kept, written)
	}
	return nil
}

// A part takes rows of one row group.
type part struct {
	job     *job
	rows    *datafile.Part
	file    *entries.File
	omitted int64
	places  []int32
}

func (p *part) Full() bool { return p.rows.Size() >= scan.PartSize }

func (p *part) Add(b scan.Batch) (added int, err error) {
	p.file = b.File
	root := p.job.rewriter.withLastUpdated(b)
	for some := range slices.Chunk(b.Rows, rowsAtOnce) {
		p.places = p.places[:0]
		for _, i := range some {
			if p.job.Omit == nil || !p.job.Omit(b, i) {
				p.places = append(p.places, int32(i))
			}
		}
		if err := p.rows.Add(root, p.places); err != nil {
			return 0, err
		}
		added += len(some)
		p.omitted += int64(len(some) - len(p.places))
		if p.Full() {
			break
		}
	}
	return added, nil
}

// withLastUpdated gives rows from before format version 3 the number that any other commit would: their own file's.
func (r *Rewriter) withLastUpdated(b scan.Batch) *column.Vector {
	if !r.hasRowIDs() || b.File.FirstRowID != manifest.Absent {
		return b.Root
	}
	root := *b.Root
	root.Children = slices.Clone(root.Children)
	root.Children[len(root.Children)-1] = &column.Vector{Ints: slices.Repeat([]int64{b.File.Sequence}, b.Rows[len(b.Rows)-1]+1)}
	return &root
}

// Check decodes all of a file's live rows, and writes nothing.
func (r *Rewriter) Check(ctx context.Context, file scan.DataFile) error {
	return scan.ReadFiles(ctx, r.scan, []scan.DataFile{file}, scan.Sink[discard]{
		New: func() discard { return discard{} },
		Use: func(discard, int) error { return nil },
	})
}

type discard struct{}

func (discard) Add(b scan.Batch) (int, error) { return len(b.Rows), nil }
func (discard) Full() bool                    { return false }
