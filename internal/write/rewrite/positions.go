package rewrite

import (
	"cmp"
	"context"
	"io"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/metaindex"
)

// positionDeletes rewrites the file_path of every row.
func (r rewriter) positionDeletes(ctx context.Context, dst io.Writer, file metaindex.File) (Stored, error) {
	if file.Format == metaindex.ORC {
		return Stored{}, fault.New(fault.Corrupt, "icefs cannot rewrite position deletes in ORC: have the table's engine rewrite them as Parquet")
	}
	relocate := func(location string) (string, error) { return r.dataLocation(ctx, location) }
	plan := &rowPlan{relocate: relocate, runs: map[string]*pathRun{}}
	var err error
	if file.IsParquet {
		err = r.parquetPositions(ctx, dst, file, plan)
	} else {
		err = r.avroPositions(ctx, dst, file, plan)
	}
	return Stored{Moved: true, FirstPath: plan.first, LastPath: plan.last}, err
}

func (r rewriter) avroPositions(ctx context.Context, dst io.Writer, file metaindex.File, plan *rowPlan) error {
	var header []avrofile.Property
	eachRow := func(use func(row *avrofile.Fields) error) error {
		src, err := r.table.Files().OpenAvro(ctx, file)
		if err != nil {
			return err
		}
		defer func() { _ = src.Close() }()
		reader, err := avrofile.NewReader(src)
		if err != nil {
			return err
		}
		header = reader.Header
		return reader.Each(func(d *avrofile.Decoder) error { return use(d.Fields(reader.Schema)) })
	}
	if err := eachRow(func(row *avrofile.Fields) error { return plan.add(row.Bytes("file_path")) }); err != nil {
		return err
	}
	writer, err := avrofile.NewWriter(dst, header, avrofile.Deflate)
	if err != nil {
		return err
	}
	for pass := range plan.passes() {
		err := eachRow(func(row *avrofile.Fields) error {
			run, err := plan.find(row.Bytes("file_path"))
			if err != nil || run.pass != pass {
				return err
			}
			row.SetBytes("file_path", []byte(run.relocated))
			return writer.Append(row.Append(nil))
		})
		if err != nil {
			return err
		}
	}
	return writer.Flush()
}

// A rowPlan keeps a delete file's rows sorted by their new locations, without
// holding them in memory. Relocation moves whole folders, so the rows fall
// into a few stretches that are each in order, and each takes one pass.
type rowPlan struct {
	relocate    func(string) (string, error)
	runs        map[string]*pathRun
	order       []*pathRun
	held        int
	unsorted    bool
	first, last string
}

// A pathRun is the rows that name one data file.
type pathRun struct {
	original, relocated string
	position, pass      int
}

const maxPlanBytes = 256 << 20

// add notes the next row's location.
func (p *rowPlan) add(location []byte) error {
	if len(location) == 0 {
		return fault.New(fault.Corrupt, "a position delete has no file_path")
	}
	if len(p.order) > 0 {
		previous := p.order[len(p.order)-1].original
		p.unsorted = p.unsorted || string(location) < previous
		if p.runs[string(location)] != nil {
			return nil
		}
	}
	relocated, err := p.relocate(string(location))
	if err != nil {
		return err
	}
	run := &pathRun{original: string(location), relocated: relocated, position: len(p.order)}
	p.held += len(run.original) + len(run.relocated) + 128
	if p.held > maxPlanBytes {
		return fault.New(fault.Corrupt, "the locations that it names take over %d MiB, which is the limit", maxPlanBytes>>20)
	}
	p.runs[run.original] = run
	p.order = append(p.order, run)
	return nil
}

// passes assigns each run to a pass, once every row has been added, and returns their number.
func (p *rowPlan) passes() int {
	slices.SortStableFunc(p.order, func(a, b *pathRun) int { return cmp.Compare(a.relocated, b.relocated) })
	if len(p.order) == 0 {
		return 1
	}
	p.first, p.last = p.order[0].relocated, p.order[len(p.order)-1].relocated
	if p.unsorted { // against the spec, but then no reader can have relied on the order
		return 1
	}
	for i, run := range p.order[1:] {
		run.pass = p.order[i].pass
		if run.position < p.order[i].position {
			run.pass++
		}
	}
	return p.order[len(p.order)-1].pass + 1
}

func (p *rowPlan) find(location []byte) (pathRun, error) {
	if run := p.runs[string(location)]; run != nil {
		return *run, nil
	}
	return pathRun{}, fault.New(fault.Unreadable, "it changed while it was being read: open the table again")
}
