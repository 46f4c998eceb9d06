package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// A Depth says how much Check reads. Each includes those before it.
type Depth int

// The depths.
const (
	// OfManifests reads lists and manifests.
	OfManifests Depth = iota
	// OfFooters reads the deletes, and fits each data file's columns to the table's.
	OfFooters
	// OfRows decodes every row, and compares it with what the manifests say.
	OfRows
)

// A FlawKind says what follows from a Flaw.
type FlawKind int

// The kinds of flaw.
const (
	// Unread is a file that could not be read. The error's status says why.
	Unread FlawKind = iota
	// Refused is a contradiction for which Java or a scan refuses a snapshot.
	Refused
	// Misstated is a bound, count or partition value that does not hold.
	Misstated
)

// A Flaw is what Check has found in one file.
type Flaw struct {
	Kind FlawKind
	// File is the zero value for the metadata file.
	File metaindex.File
	Err  error
}

// CheckOptions say how to Check.
type CheckOptions struct {
	Depth Depth
	// Skip picks the files that are known to be unreadable. It is called concurrently.
	Skip func(path string) bool
	// Advance is told of the stored bytes whose rows have been decoded. It is called concurrently.
	Advance func(bytes int64)
}

type checker struct {
	*scanner
	CheckOptions
	report func(Flaw) error
	// plans and manifests are in the order of the snapshots.
	plans     []checkedPlan
	manifests []*checkedManifest
	// targets holds the MatchName of each data file that a delete names.
	targets map[string]bool
	files   fileChecks
}

type checkedPlan struct {
	id        int64
	manifests []*checkedManifest
}

// A checkedManifest is read once, however many snapshots have it.
type checkedManifest struct {
	entries.Manifest
	// schema is that of the first snapshot that has it.
	schema *column.Type
	// deletes are its entries that name one data file, and named its data files that some delete names.
	deletes []*entries.Delete
	named   []*entries.File
}

// Check reports what makes Java or a scan refuse some snapshots. It fails only if ctx ends or report fails.
func Check(ctx context.Context, t *table.Table, snapshots []table.Snapshot, options CheckOptions, report func(Flaw) error) error {
	if len(snapshots) == 0 {
		return nil
	}
	s, err := newScanner(ctx, t, snapshots...)
	if err != nil {
		return cmp.Or(ctx.Err(), report(refusal(metaindex.File{}, err)))
	}
	defer s.close()
	c := &checker{scanner: s, CheckOptions: options, targets: map[string]bool{}}
	c.report = func(flaw Flaw) error {
		if ctx.Err() != nil { // then failures say nothing about the files
			return ctx.Err()
		}
		return report(flaw)
	}
	if err := c.readLists(ctx, snapshots); err != nil {
		return err
	}
	for _, ofDeletes := range []bool{true, false} { // deletes first, to know which data files to remember
		if err := c.checkManifests(ctx, ofDeletes); err != nil {
			return err
		}
	}
	return cmp.Or(c.checkTargets(), ctx.Err())
}

// refusal is the flaw for a scan's error on a file whose bytes have been found sound.
func refusal(file metaindex.File, err error) Flaw {
	if loss, isLoss := errors.AsType[*Loss](err); isLoss {
		err = loss.Err
	}
	if fault.Of(err) == fault.Corrupt {
		return Flaw{Refused, file, err}
	}
	return Flaw{Unread, file, err}
}

func (c *checker) readLists(ctx context.Context, snapshots []table.Snapshot) error {
	type manifestID struct {
		path     string
		spec     int
		sequence int64
		deletes  bool
		files    [3]int64
	}
	known := map[manifestID]*checkedManifest{}
	read := func(s table.Snapshot) ([]entries.Manifest, error) {
		if s.Err() != nil || s.ManifestList != "" && c.Skip(c.table.Files().Path(s.ManifestList)) {
			return nil, nil
		}
		return c.table.Listed(ctx, s)
	}
	return task.Ordered(slices.Values(snapshots), c.table.Workers(), read, func(s table.Snapshot, listed []entries.Manifest, err error) error {
		if err != nil && !isDoubt(err) {
			return c.report(refusal(c.table.List(s), err))
		}
		schema, err := c.schemaOf(table.Selection{Snapshot: s, OwnSchema: s.ID != c.table.Meta().CurrentSnapshotID})
		if err != nil {
			return c.report(refusal(metaindex.File{}, err))
		}
		plan := checkedPlan{id: s.ID}
		for _, m := range listed {
			id := manifestID{m.Stored.Path, m.SpecID, m.SequenceNumber, m.Deletes, m.Files}
			if known[id] == nil {
				known[id] = &checkedManifest{Manifest: m, schema: schema.Row}
				c.manifests = append(c.manifests, known[id])
			}
			plan.manifests = append(plan.manifests, known[id])
		}
		if slices.ContainsFunc(listed, func(m entries.Manifest) bool { return m.Deletes }) {
			c.plans = append(c.plans, plan)
		}
		return nil
	})
}

// checkManifests checks those of one kind, and their files, in the order of the snapshots.
func (c *checker) checkManifests(ctx context.Context, ofDeletes bool) error {
	manifests := slices.DeleteFunc(slices.Clone(c.manifests), func(m *checkedManifest) bool { return m.Deletes != ofDeletes || c.Skip(m.Stored.Path) })
	jobs := func(yield func(*checkJob) bool) {
		read := func(m *checkedManifest) ([]*checkJob, error) { return c.readManifest(ctx, m) }
		_ = task.Ordered(slices.Values(manifests), c.table.Workers(), read, func(m *checkedManifest, jobs []*checkJob, err error) error { // it fails only with errEnough
			if err != nil {
				jobs = append(jobs, &checkJob{flaws: []Flaw{refusal(m.Stored, err)}})
			}
			for _, d := range m.deletes {
				c.targets[d.Target] = true
			}
			for _, job := range jobs {
				if job.file != nil && !c.files.isNew(job) {
					c.reader.Memory.Release(job.cost)
				} else if !yield(job) {
					return errEnough
				}
			}
			return ctx.Err()
		})
	}
	run := func(job *checkJob) (none struct{}, err error) {
		if job.file == nil {
			return none, nil
		}
		return none, c.checkFile(ctx, job)
	}
	return task.Ordered(jobs, 2*c.table.Workers(), run, func(job *checkJob, _ struct{}, err error) error {
		c.reader.Memory.Release(job.cost)
		if err != nil {
			job.flaws = append(job.flaws, refusal(job.file.File, entries.ParseError(job.file.File, err)))
		}
		for _, flaw := range job.flaws {
			if err := c.report(flaw); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}

// readManifest returns a job for each live file that is to be opened, and one for the manifest's own flaws.
func (c *checker) readManifest(ctx context.Context, m *checkedManifest) (jobs []*checkJob, err error) {
	spec := c.model.Spec(m.SpecID)
	if spec == nil {
		return nil, fault.New(fault.Corrupt, "its partition spec, %d, is not in the metadata file: use an older one", m.SpecID)
	}
	totals := manifestTotals{listed: &m.File}
	err = c.reader.Each(ctx, m.Manifest, func(e *manifest.Entry, p model.Partition) error {
		if c.Depth == OfRows {
			totals.add(e, p)
		}
		if e.Status == manifest.Deleted {
			return nil
		}
		job := &checkJob{file: c.reader.FileOf(e, p, m.Manifest), schema: m.schema}
		if err := c.remember(m, e, job); err != nil || c.Depth == OfManifests || c.Skip(job.file.Path) {
			return err
		}
		if c.Depth == OfRows {
			job.entry, job.cost = e.Clone()
		}
		job.cost += job.file.Cost()
		if err := c.reader.Memory.Charge(job.cost); err != nil {
			return err
		}
		jobs = append(jobs, job)
		return nil
	})
	if wrong := totals.misstatements(); err == nil && c.Depth == OfRows && len(wrong) > 0 {
		jobs = append(jobs, &checkJob{flaws: []Flaw{misstatement(m.Stored, wrong)}})
	}
	return jobs, err
}

// remember keeps what checkTargets needs of an entry.
func (c *checker) remember(m *checkedManifest, e *manifest.Entry, job *checkJob) error {
	if !m.Deletes {
		if len(c.targets) == 0 || !c.targets[c.reader.MatchName(e.Location)] {
			return nil
		}
		m.named = append(m.named, job.file)
		return c.reader.Memory.Charge(job.file.Cost())
	}
	d, err := c.reader.DeleteOf(e, job.file)
	if err != nil {
		return err
	}
	job.deletes = d
	if d.Target != "" {
		m.deletes = append(m.deletes, d)
	}
	if d.Kind == metaindex.EqualityDeletes {
		_, err = c.keyTableFor(d.EqualityIDs)
	}
	return err
}

// checkTargets applies, to each snapshot, Java's rules for the deletes that name one data file.
func (c *checker) checkTargets() error {
	type pair struct{ deletes, data string }
	reported := map[pair]bool{}
	for _, plan := range c.plans {
		byTarget, named := map[string][]*entries.Delete{}, map[string]*entries.File{}
		var targets []string
		for _, m := range plan.manifests {
			for _, d := range m.deletes {
				if byTarget[d.Target] == nil {
					targets = append(targets, d.Target)
				}
				byTarget[d.Target] = append(byTarget[d.Target], d)
			}
			for _, f := range m.named {
				named[c.reader.MatchName([]byte(f.Location))] = f
			}
		}
		for _, target := range targets {
			culprit, why := contradictionOf(byTarget[target], named[target])
			if culprit == nil || reported[pair{culprit.Path, target}] {
				continue
			}
			reported[pair{culprit.Path, target}] = true
			err := fmt.Errorf("in snapshot %d it deletes from %s, %s: use an earlier snapshot", plan.id, c.table.Files().Path(target), why)
			if err := c.report(Flaw{Refused, culprit.File.File, err}); err != nil {
				return err
			}
		}
	}
	return nil
}

// contradictionOf returns the first of a data file's deletes that Java refuses, or nil. data is nil if the snapshot lacks it.
func contradictionOf(deletes []*entries.Delete, data *entries.File) (culprit *entries.Delete, why string) {
	vectors := slices.DeleteFunc(slices.Clone(deletes), func(d *entries.Delete) bool { return d.Kind != metaindex.DeletionVector })
	switch {
	case len(vectors) > 1:
		return vectors[0], fmt.Sprintf("which has %d deletion vectors, where Iceberg allows one", len(vectors))
	case data == nil:
		return nil, ""
	case len(vectors) == 1: // it replaces the position deletes
		deletes = vectors
	}
	for _, d := range deletes {
		switch own, other := d.Partition, data.Partition; {
		case d.Sequence < data.Sequence && d.Kind == metaindex.DeletionVector:
			return d, fmt.Sprintf("whose sequence number, %d, is above the vector's, %d, which Java refuses", data.Sequence, d.Sequence)
		case d.Sequence < data.Sequence: // it does not apply
		case own.Spec.ID != other.Spec.ID:
			return d, fmt.Sprintf("whose partition spec is %d, but is recorded under spec %d, which Java refuses", other.Spec.ID, own.Spec.ID)
		case own.Key() != other.Key():
			return d, "but is recorded in another partition, which Java refuses"
		}
	}
	return nil, ""
}
