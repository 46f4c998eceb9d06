// Package verify checks every file of a table, and reports what is damaged,
// unprotected or left over.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"icefs/internal/base/task"
	"icefs/internal/inspect/survey"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
)

// Options say how to verify.
type Options struct {
	// Quick reads lists and manifests, and of other files only checks the size.
	Quick bool
	// Rows also decodes every row, and compares it with what the manifests say.
	Rows bool
	// Strict reports warnings as errors.
	Strict bool
	// Advance, if set, is told of the stored bytes that are done. It is called concurrently.
	Advance func(bytes int64)
	// IsMissing, if set, picks the files that the caller has found missing already. They get no finding, and
	// the Summary leaves them out. It is called concurrently.
	IsMissing func(path string) bool
}

// A Summary adds up a run.
type Summary struct {
	// Files and Bytes count what was checked. Metadata files have no tag or checksum, and are not counted.
	Files, Bytes            int64
	Errors, Warnings, Notes int
	// Unattributed counts files that an unreadable snapshot, list or manifest may name.
	Unattributed int
	// Newer counts files that nothing refers to, but that a later commit may.
	Newer int
	// Skipped counts files that no retained snapshot needs and that cannot be reached or decrypted.
	Skipped int
	// Plaintext says that the whole table is not encrypted.
	Plaintext bool
	// FirstBroken is the first path with an error that is not just a warning under Strict.
	FirstBroken string
	// NewestWhole is, if there is such a path, the newest snapshot that has none; or nil.
	NewestWhole *table.Snapshot
}

type verifier struct {
	Options
	table *table.Table
	// committed is when the chosen metadata file was written.
	committed time.Time
	// later is a metadata file with a higher version, or "".
	later string
	// blind says that a retained snapshot, or one of its lists or manifests, cannot be read.
	blind bool
	// mentioned holds the paths that the table still names, though no retained snapshot needs them.
	mentioned map[string]bool
	// borrowed says, by path, where the keys came from that only --history has found.
	borrowed map[string]string
	// readers limits how many ranges of large files are in memory at once.
	readers chan struct{}
	buffers sync.Pool

	report  func(Finding) error
	summary Summary
	broken  map[string]bool
	// failed holds the paths of all files that could not be read, needed or not.
	failed map[string]bool
	// distrusted holds the ids of snapshots that are not whole, though they may have no file to blame.
	distrusted map[int64]bool
	forms      forms
}

// Run calls report with each finding: those about the metadata and snapshots, those about files by path,
// those about how the files fit together, and then the notes on the whole table.
// It fails only if ctx ends, report fails, or the metadata file has gone.
func Run(ctx context.Context, t *table.Table, options Options, report func(Finding) error) (Summary, error) {
	r := newVerifier(t, options, report)
	err := runSteps(ctx, t.Files().Index().Wait, r.learnReferences, r.learnBorrowed, r.checkChoice, r.checkRefs, r.checkLoadable, r.checkHistory, r.checkSnapshots,
		r.checkFiles, r.checkPlans, r.checkEncryption, r.checkUnusedKeys, r.findWhole)
	return r.summary, err
}

func newVerifier(t *table.Table, options Options, report func(Finding) error) *verifier {
	if options.Advance == nil {
		options.Advance = func(int64) {}
	}
	if options.IsMissing == nil {
		options.IsMissing = func(string) bool { return false }
	}
	return &verifier{
		Options: options, table: t, report: report, broken: map[string]bool{}, failed: map[string]bool{}, distrusted: map[int64]bool{}, forms: newForms(t),
		readers: make(chan struct{}, min(t.Workers(), max(runtime.GOMAXPROCS(0)+1, remoteReaders))),
	}
}

func runSteps(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	return nil
}

func (r *verifier) checkFiles(ctx context.Context) error {
	var walkErr error
	batches := func(yield func([]verdict) bool) { walkErr = r.batches(ctx, yield) }
	check := func(batch []verdict) (none struct{}, err error) {
		for i := 0; i < len(batch) && err == nil; i++ {
			err = task.Guard(func() error {
				r.checkFile(ctx, &batch[i])
				return ctx.Err()
			})
			if err != nil {
				err = fmt.Errorf("%s: %w", batch[i].Path, err)
			}
		}
		return none, err // once ctx has ended, failures say nothing about the files
	}
	// Twice the workers, so that cores stay busy while the oldest batch is awaited.
	err := task.Ordered(batches, 2*r.table.Workers(), check, func(batch []verdict, _ struct{}, err error) error {
		for i := 0; i < len(batch) && err == nil; i++ {
			err = r.record(&batch[i])
		}
		return err
	})
	return cmp.Or(err, walkErr)
}

// batches groups small local files, which are too cheap to be worth a goroutine each.
func (r *verifier) batches(ctx context.Context, yield func([]verdict) bool) error {
	const maxFiles, maxBytes = 64, 4 << 20
	var batch []verdict
	var bytes int64
	err := inventory.EachBut(ctx, r.table, r.IsMissing, func(record inventory.Record) error {
		batch = append(batch, verdict{Record: record})
		if record.StoredSize != nil { // or there is nothing to read
			bytes += record.Size
		}
		if len(batch) < maxFiles && bytes < maxBytes && !r.table.Files().Folder().Capabilities().Slow {
			return nil
		}
		full := batch
		batch, bytes = nil, 0
		if !yield(full) {
			return errors.New("stopped")
		}
		return nil
	})
	if err == nil && len(batch) > 0 {
		yield(batch)
	}
	return err
}

// record counts a verdict and reports its findings.
func (r *verifier) record(v *verdict) error {
	s := &r.summary
	r.forms.note(v)
	if v.failed {
		r.failed[v.Path] = true
	}
	switch {
	case v.checked:
		s.Files, s.Bytes = s.Files+1, s.Bytes+*v.StoredSize
	case v.skipped:
		s.Skipped++
	}
	switch {
	case v.unattributed:
		s.Unattributed++
	case v.newer:
		s.Newer++
	}
	for _, finding := range v.findings {
		switch {
		case finding.Severity == Note:
			s.Notes++
		case finding.Code == NewerMetadata, finding.Code == WrongStatistics, v.Path == "": // no file is broken
			s.Errors++
		case finding.Severity == Error:
			s.Errors++
			s.FirstBroken = cmp.Or(s.FirstBroken, v.Path)
			r.broken[v.Path] = true
		case r.Strict:
			s.Errors++
			finding.Severity = Error
		default:
			s.Warnings++
		}
		if err := r.report(finding); err != nil {
			return err
		}
	}
	return nil
}

func (r *verifier) findWhole(ctx context.Context) error {
	if r.summary.FirstBroken == "" {
		return nil
	}
	problems, err := expiredProblems(ctx, r.table)
	if err != nil {
		return err
	}
	tallies, err := survey.Count(ctx, r.table, func(path string) bool { return r.broken[path] || problems[path] != nil })
	if err != nil {
		return err
	}
	for id := range r.distrusted {
		tallies[id] = survey.Tally{}
	}
	if whole, found := survey.NewestWhole(r.table, tallies); found {
		r.summary.NewestWhole = &whole
	}
	return nil
}
