package keyrecord

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"icefs/internal/base/task"
	"icefs/internal/store"
)

// A Listed is a record or a claim, as far as it can be read without a key. Nothing in it is authenticated.
type Listed struct {
	// Name is where it is stored.
	Name string
	// Path and Tag are empty for a claim, and for a record that is malformed.
	Path, Tag string
	// TwinLocation is empty if it has no twin.
	TwinLocation string
	IsClaim      bool
}

// List returns the records and the claims that were stored before some time, or all if that is zero.
func (e Engines) List(ctx context.Context, before time.Time, workers int) (all []Listed, _ error) {
	infos, err := e.Store.List(ctx, engineKeysDir)
	if err != nil {
		return nil, store.IgnoreGone(err)
	}
	infos = slices.DeleteFunc(infos, func(info store.Info) bool {
		return info.IsDir || !before.IsZero() && (info.ModTime.IsZero() || !info.ModTime.Before(before))
	})
	read := func(info store.Info) (Listed, error) { return e.readListed(ctx, info) }
	err = task.Ordered(slices.Values(infos), workers, read, func(_ store.Info, listed Listed, err error) error {
		if err == nil {
			all = append(all, listed)
		}
		return cmp.Or(store.IgnoreGone(err), ctx.Err())
	})
	return all, err
}

func (e Engines) readListed(ctx context.Context, info store.Info) (Listed, error) {
	listed := Listed{Name: engineKeysDir + "/" + info.Name, IsClaim: strings.HasSuffix(info.Name, claimSuffix)}
	_, tag, isRecord := splitName(info.Name)
	if !isRecord || info.Size > maxRecordSize {
		return listed, nil
	}
	data, _, err := store.ReadFile(ctx, e.Store, listed.Name, maxRecordSize)
	if fields, isVouched := peek(listed.Name, data); err == nil && isVouched {
		listed.Path, listed.Tag = fields.Path, tag
		if fields.Twin != nil {
			listed.TwinLocation = fields.Twin.Location
		}
	}
	return listed, err
}

// A Stored is an engine's own file or folder.
type Stored struct {
	store.Info
	// Path is what the engine calls it, and Name where it is stored.
	Path, Name string
}

// Files returns the engines' files and folders, each folder after what it holds.
func (e Engines) Files(ctx context.Context) ([]Stored, error) { return e.filesBeneath(ctx, "") }

func (e Engines) filesBeneath(ctx context.Context, dir string) (all []Stored, _ error) {
	infos, err := e.Store.List(ctx, e.StoredName(dir))
	if err != nil {
		return nil, store.IgnoreGone(err)
	}
	for _, info := range infos {
		shown := path.Join(dir, info.Name)
		if info.IsLink || info.Name == "" { // no mount makes those
			continue
		}
		if info.IsDir {
			beneath, err := e.filesBeneath(ctx, shown)
			if err != nil {
				return all, err
			}
			all = append(all, beneath...)
		}
		all = append(all, Stored{info, shown, e.StoredName(shown)})
	}
	return all, nil
}

// RecordName returns the name of the record that a claim is for.
func (l Listed) RecordName() string { return strings.TrimSuffix(l.Name, claimSuffix) + ".json" }
