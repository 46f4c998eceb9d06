// Package copytable writes a table anew in another folder.
package copytable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"

	"icefs/internal/base/fault"
	"icefs/internal/base/memory"
	"icefs/internal/base/task"
	"icefs/internal/inspect/survey"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/envelope"
	"icefs/internal/write/rewrite"
	"icefs/metaindex"
)

// Options say where a copy goes.
type Options struct {
	// Dest is a new or empty folder, as a canonical, absolute location.
	Dest string
	// Location is what the copy records as its own, if not Dest.
	Location string
	// AllSnapshots makes Export copy every snapshot that the table was opened with, and each file whole.
	AllSnapshots bool
	Progress     task.Progress
}

// A Result describes a copy that is complete.
type Result struct {
	// Metadata is where the copy's metadata file is stored.
	Metadata string
	// Recorded is where that file is according to the copy's own location.
	Recorded string
	Files    int
	Bytes    int64
}

const (
	metadataName = "metadata/v1.metadata.json"
	hintName     = "metadata/version-hint.text"
)

// Export writes a plain copy of a table: by default, of one snapshot's live rows. metadata.json
// comes last, and after a failure what was written is removed, so nothing is taken for a table.
func Export(ctx context.Context, t *table.Table, options Options) (Result, error) {
	c := &copier{Options: options, source: t, copied: map[string]rewrite.Stored{}}
	return c.run(ctx)
}

type copier struct {
	Options
	source *table.Table
	dest   *destination
	// encrypter is nil for a plain copy.
	encrypter *encrypter

	mu     sync.Mutex
	copied map[string]rewrite.Stored
	// made counts the files that are no copy of another.
	made Result
	// damaged holds, by path, why files cannot be read.
	damaged map[string]error
}

func (c *copier) run(ctx context.Context) (result Result, err error) {
	if found := c.source.Meta().Inconsistencies(); len(found) > 0 && c.source.Options().Snapshot == "" {
		return result, fmt.Errorf("%s: %s. No table was written: name an older metadata file, or add --snapshot with one that `icefs log` shows as ok",
			c.source.Source().URI(), found[0])
	}
	if err := c.source.Doubts(ctx, c.snapshots()...); err != nil {
		return result, fmt.Errorf("%w. No table was written", err)
	}
	memory.Loosen()
	c.Location = cmp.Or(c.Location, c.Dest)
	if c.dest, err = openDestination(ctx, c.source, c.Dest, c.encrypter == nil); err != nil {
		return result, err
	}
	defer func() {
		if err == nil {
			return
		}
		if left := c.dest.discard(context.WithoutCancel(ctx)); left != nil {
			c.source.Log().Warn(fmt.Sprintf("part of the copy is left in %s: remove it by hand", c.Dest), "error", left)
		}
		if errors.Is(err, errDamaged) {
			err = c.describeDamage(ctx)
		}
	}()
	copyFiles := c.copyHistory
	if c.isLive() {
		copyFiles = c.copyLive
	}
	metadata, err := copyFiles(ctx)
	if err != nil {
		return result, err
	}
	if c.encrypter == nil {
		c.nameWrittenFiles(ctx)
	} else if err := c.encrypter.copyWritten(ctx); err != nil {
		return result, err
	}
	if err := c.dest.finish(ctx, metadata); err != nil {
		return result, err
	}
	result = Result{Metadata: c.dest.URI(metadataName), Recorded: store.Join(c.Location, metadataName), Files: len(c.copied) + c.made.Files, Bytes: c.made.Bytes}
	for _, stored := range c.copied {
		result.Bytes += stored.Size
	}
	return result, nil
}

// workers returns how many files to copy at once. One that is uploaded keeps no core busy.
func (c *copier) workers() int {
	if c.dest.Capabilities().Slow {
		return c.source.Workers() + 2
	}
	return c.source.Workers()
}

func (c *copier) isLive() bool { return c.encrypter == nil && !c.AllSnapshots }

// copyHistory copies every file that a snapshot needs, and returns the copy's metadata.json.
func (c *copier) copyHistory(ctx context.Context) (metadata []byte, err error) {
	c.damaged, err = survey.Problems(ctx, c.source)
	if err != nil {
		return nil, err
	}
	if err := c.copyTable(ctx); err != nil {
		return nil, err
	}
	if c.encrypter != nil {
		return c.encrypter.sealedMetadata(ctx)
	}
	metadata, err = rewrite.Metadata(ctx, c.source, rewrite.Copy{Location: c.Location, Target: target{c}, Statistics: c.copied})
	if err != nil {
		return nil, err
	}
	return metadata, c.warnOfLeftovers(ctx, metadata)
}

// snapshots returns those that the copy has.
func (c *copier) snapshots() []table.Snapshot {
	if c.source.Options().Snapshot != "" {
		return c.source.History().Snapshots()
	}
	return slices.DeleteFunc(slices.Clone(c.source.History().Snapshots()), func(s table.Snapshot) bool {
		return s.Expired || c.isLive() && s.ID != c.source.Meta().CurrentSnapshotID
	})
}

// errDamaged says that a needed file cannot be read. The copier's damaged has the cause.
var errDamaged = errors.New("a file cannot be read")

func (c *copier) copyTable(ctx context.Context) error {
	needed := func(yield func(metaindex.File) bool) {
		for file := range c.source.Files().Index().Files("") {
			leftOut := c.encrypter != nil && file.Kind == metaindex.Statistics
			if file.Needed && !leftOut && !yield(file) {
				return
			}
		}
	}
	for file := range needed {
		if c.damaged[file.Path] != nil && file.Kind != metaindex.Statistics {
			return errDamaged
		}
		c.Progress.Expect(file.Size)
	}
	return c.copyFiles(ctx, needed, false)
}

// stage orders the work: a parent records its children's sizes.
func stage(file metaindex.File) int {
	return max(slices.Index([]metaindex.Kind{metaindex.Other, metaindex.Manifest, metaindex.ManifestList}, file.Kind), 0)
}

// copyFiles copies files, or only reads them. The first failure stops the work under way.
func (c *copier) copyFiles(ctx context.Context, files iter.Seq[metaindex.File], readOnly bool) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	work := func(file metaindex.File) (struct{}, error) {
		stored, err := c.copyFile(ctx, file, readOnly)
		if ctx.Err() == nil { // or an error says nothing about the file
			if err := c.record(file, stored, err); err != nil {
				stop(err)
			}
		}
		return struct{}{}, context.Cause(ctx)
	}
	for current := range 3 {
		staged := func(yield func(metaindex.File) bool) {
			for file := range files {
				if stage(file) == current && !yield(file) {
					return
				}
			}
		}
		if err := task.Ordered(staged, c.workers(), work, func(_ metaindex.File, _ struct{}, err error) error { return err }); err != nil {
			return err
		}
	}
	return nil
}

// record notes how a file fared, and returns an error if the copy cannot go on.
func (c *copier) record(file metaindex.File, stored rewrite.Stored, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, cannotWrite := errors.AsType[*store.WriteError](err)
	switch {
	case err == nil:
		c.copied[file.Path] = stored
	case cannotWrite:
		return err
	case file.Kind == metaindex.Statistics && fault.Transient(err):
		return rewrite.Blame(file, err)
	case file.Kind == metaindex.Statistics:
		c.source.Log().Warn("leaving out statistics that cannot be read", "error", rewrite.Blame(file, err))
	default:
		c.damaged[file.Path] = err
		return errDamaged
	}
	return nil
}

func (c *copier) copyFile(ctx context.Context, file metaindex.File, readOnly bool) (stored rewrite.Stored, err error) {
	c.mu.Lock()
	err = c.damaged[file.Path]
	c.mu.Unlock()
	if err != nil {
		return stored, err
	}
	fill := func(dst io.Writer) (err error) {
		if c.encrypter != nil {
			stored, err = c.encrypter.encryptFile(ctx, dst, file)
			return err
		}
		if !rewrite.Changes(file) {
			return c.copyPlaintext(ctx, dst, file)
		}
		stored, err = rewrite.File(ctx, dst, c.source, file, target{c})
		c.Progress.Advance(file.Size)
		return err
	}
	if readOnly {
		return stored, fill(io.Discard)
	}
	size, err := c.dest.write(ctx, rewrite.Name(file), fill)
	stored.Size = size
	return stored, err
}

func (c *copier) copyPlaintext(ctx context.Context, dst io.Writer, file metaindex.File) error {
	return c.source.Files().Read(ctx, file, func(plain *envelope.File) error { return c.copyOpened(ctx, dst, file, plain) })
}

func (c *copier) copyOpened(ctx context.Context, dst io.Writer, file metaindex.File, plain *envelope.File) error {
	if err := c.source.Files().CheckWhole(ctx, file, plain); err != nil {
		return err
	}
	_, err := io.Copy(io.MultiWriter(dst, task.Counter(c.Progress.Advance)), plain.Stream())
	return err
}

// target places every file in the copy's folder.
type target struct{ *copier }

func (t target) Location(file metaindex.File) string {
	return store.Join(t.copier.Location, rewrite.Name(file))
}

func (t target) Live(_ context.Context, files []metaindex.File) (map[string]rewrite.Stored, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	live := make(map[string]rewrite.Stored, len(files))
	for _, file := range files {
		stored, found := t.copied[file.Path]
		if !found {
			return nil, fmt.Errorf("it names %s, which is also named as another kind of file", file.Path)
		}
		live[file.Path] = stored
	}
	return live, nil
}

func (t target) Removed(ctx context.Context, files []metaindex.File) (map[string]rewrite.Stored, error) {
	removed := make(map[string]rewrite.Stored, len(files))
	for _, file := range files {
		t.mu.Lock()
		stored, found := t.copied[file.Path] // an older snapshot may still have it
		t.mu.Unlock()
		if !found {
			stored, _ = rewrite.Unread(ctx, t.source, file) // a bad key leaves the recorded size
		}
		removed[file.Path] = stored
	}
	return removed, nil
}
