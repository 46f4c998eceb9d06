// Package inventory says which files a table has, and what is known of each without reading its data.
package inventory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/envelope"
	"icefs/metaindex"
)

// A Record says what is known of a file without reading its data. Its JSON is a line of `ls --json`.
type Record struct {
	Path string `json:"path"`
	// Location is nil if nothing refers to the file.
	Location *string        `json:"location"`
	Kind     metaindex.Kind `json:"kind"`
	Envelope envelope.Kind  `json:"envelope"`
	Size     int64          `json:"size"`
	// StoredSize and ModTime are nil if the file could not be found.
	StoredSize *int64       `json:"stored_size"`
	ModTime    *time.Time   `json:"mtime"`
	Status     fault.Status `json:"status"`
	// Reason is nil if Status is ok.
	Reason *string `json:"reason"`

	File metaindex.File `json:"-"`
}

// Fail records why the file cannot be read, unless a reason is already recorded.
func (r *Record) Fail(err error) {
	if err != nil && r.Reason == nil {
		r.Status, r.Reason = fault.Of(err), new(err.Error())
	}
}

// Err returns the failure that the record holds, or nil.
func (r *Record) Err() error {
	if r.Reason == nil {
		return nil
	}
	return fault.New(r.Status, "%s", *r.Reason)
}

// Describe returns the record of a path. It fails only if ctx ends.
func Describe(ctx context.Context, t *table.Table, path string) (Record, error) {
	file, err := t.Files().Lookup(ctx, path)
	if err == nil && (file.Kind == metaindex.ManifestList || file.Kind == metaindex.Manifest) {
		file, _, _, err = t.Files().Index().Entries(ctx, path) // waits until it is known to be sound or not
	}
	if err != nil {
		return Record{}, err
	}
	return describe(ctx, t, candidate{file: file}), ctx.Err()
}

// A candidate is a file from the index, from a listing, or from both.
type candidate struct {
	file metaindex.File
	// info is set if a listing had the file, and absent if a listing lacked it, which proves nothing.
	info   *store.Info
	absent bool
	// folderIsGone is set if the store has said that the file's folder does not exist.
	folderIsGone bool
}

// ErrMissing is the failure of a file that should be in the table's folder.
var ErrMissing = fault.New(fault.Missing, "it is not in the table's folder: restore it, or add --map if it was moved")

func describe(ctx context.Context, t *table.Table, c candidate) Record {
	file := c.file
	if c.info != nil && file.Kind == metaindex.Other && !file.HasKey() && file.Err == nil {
		file, _ = t.Files().Lookup(ctx, file.Path) // a mount may have written it; callers check ctx
	}
	r := Record{Path: file.Path, Kind: file.Kind, Envelope: envelope.None, Size: file.Size, Status: fault.OK, File: file}
	if file.Location != "" {
		r.Location = new(file.Location)
	}
	spec, keyErr := t.Keys().Spec(ctx, file)
	info, err := stat(ctx, t, c)
	if spec.Key != nil && keyErr == nil {
		r.Envelope, r.Size = spec.Infer(info.Size)
	}
	if err != nil {
		r.Fail(err)
		return r
	}
	r.StoredSize, r.ModTime = new(info.Size), new(info.ModTime.UTC())
	switch {
	case keyErr != nil || spec.Key == nil:
		r.Fail(keyErr)
		r.Size = info.Size
		if file.Kind != metaindex.Metadata && (t.Meta().Encrypted() || file.Location == "" || info.IsLink || info.Size < file.Size) {
			r.Envelope, err = t.Files().Sniff(ctx, file)
			r.Fail(err)
		}
		if r.Envelope == envelope.AGS1 && file.Location == "" && file.Err == nil { // its record may be new, or lost
			if written := t.Files().AsWritten(ctx, file, info); written.HasKey() || written.Err != nil {
				return describe(ctx, t, candidate{file: written, info: &info})
			}
		}
	case info.IsLink && info.Version == "":
		r.Fail(fmt.Errorf("it is a symlink that dangles or leads out of the table's folder: add --map with its target"))
	case info.Size < spec.Length(r.Envelope, info.Size):
		r.Fail(describeShort(ctx, t.Files(), &r, spec.Length(r.Envelope, info.Size)))
	}
	r.Fail(file.Err)
	return r
}

// describeShort opens an encrypted file, to learn whether it is truncated, replaced, or only recorded with a wrong length.
func describeShort(ctx context.Context, files *table.Files, r *Record, length int64) error {
	opened, err := files.OpenFile(ctx, r.File)
	if err == nil {
		defer func() { _ = opened.Close() }()
		r.StoredSize = new(opened.Stored.Info().Size) // a listing's may be out of date
	}
	switch {
	case fault.Transient(err), errors.Is(err, envelope.ErrNotEncrypted):
		return err
	case err != nil || *r.StoredSize < opened.Length:
		return envelope.Truncation(*r.StoredSize, length)
	}
	r.Envelope, r.Size = opened.Kind, opened.Size()
	return nil
}

// Stat asks the store about a file.
func Stat(ctx context.Context, t *table.Table, file metaindex.File) (store.Info, error) {
	return stat(ctx, t, candidate{file: file})
}

func stat(ctx context.Context, t *table.Table, c candidate) (info store.Info, err error) {
	switch {
	case c.info != nil:
		return *c.info, nil
	case c.folderIsGone:
		return info, ErrMissing
	case c.absent && !c.file.Needed && !t.Options().History: // it is expected to be gone, and nothing depends on the answer
		return info, ErrMissing
	}
	s, name, err := t.Files().Locate(ctx, c.file)
	switch {
	case err != nil:
	case c.absent && s.Capabilities().Flat: // a listing can lag, and this costs one request where Stat costs two
		info, err = statByOpening(ctx, s, name)
	default:
		info, err = s.Stat(ctx, name)
		if errors.Is(err, fs.ErrPermission) && s.Capabilities().Flat && c.file.Location != "" {
			// A bucket that refuses to list cannot say that a name is no folder, but it can say that it is no object.
			if _, openErr := statByOpening(ctx, s, name); errors.Is(openErr, fs.ErrNotExist) {
				err = openErr
			}
		}
	}
	switch {
	case fault.Of(err) == fault.Missing && !table.IsExternal(c.file.Path):
		err = ErrMissing
	case fault.Of(err) == fault.Missing:
		err = fmt.Errorf("%w: restore it, or add --map if it was moved", err)
	case err == nil && info.IsDir:
		err = fault.New(fault.Missing, "a folder is in its place")
	}
	return info, err
}

func statByOpening(ctx context.Context, s store.Store, name string) (store.Info, error) {
	object, err := s.Open(ctx, name)
	if err != nil {
		return store.Info{}, err
	}
	defer func() { _ = object.Close() }()
	return object.Info(), nil
}
