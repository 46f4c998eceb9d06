package mend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/internal/table/keyrecord"
	"icefs/keymeta"
)

// A recordWork says what a rekey has to do for the files that mounts have written.
type recordWork struct {
	// rewraps has the new form of each KEK that records hold, and files counts those records.
	rewraps map[keyrecord.WrappedKEK]keyrecord.WrappedKEK
	files   int
	// unreadable describes the records whose KEK cannot be opened, and malformed names others.
	unreadable, malformed []string
}

func (r *rekey) planRecords(ctx context.Context) error {
	if err := r.table.Files().CheckFolder(); err != nil { // the records would be sought in another folder
		return err
	}
	work, err := r.findRecordWork(ctx)
	if errors.Is(err, errRecordsUnlisted) {
		r.Say("Beware that %s cannot be listed, so any files that were written through a mount stay under the old key.", keyrecord.Dir)
		return nil
	} else if err != nil {
		return err
	}
	for _, line := range work.unreadable {
		r.Say("Beware that %s.", line)
	}
	if len(work.malformed) > 0 {
		r.Say("Beware that these key records are malformed, or of a later version, and stay as they are:")
		r.List(len(work.malformed), func(i int) string { return work.malformed[i] })
	}
	if work.files > 0 {
		r.Say("Wrap the keys of %s, written through a mount, under %q too, in new files under %s.", text.Count(work.files, "file"), r.to, keyrecord.RewrapDir)
		r.store = func(ctx context.Context) error { return r.storeRewraps(ctx, work) }
	}
	return nil
}

var errRecordsUnlisted = errors.New("the key records cannot be listed")

func (r *rekey) findRecordWork(ctx context.Context) (*recordWork, error) {
	t := r.table
	counts, malformed, err := t.Keys().Records().KEKs(ctx, t.Workers())
	if errors.Is(err, fs.ErrPermission) {
		return nil, errRecordsUnlisted
	} else if err != nil {
		return nil, err
	}
	work := &recordWork{rewraps: map[keyrecord.WrappedKEK]keyrecord.WrappedKEK{}, malformed: malformed}
	for recorded, count := range counts {
		if recorded.MasterKeyID == r.to { // readers will take it as it is
			if err := r.checkSameKey(ctx, recorded.Entry()); err != nil {
				return nil, err
			}
			continue
		}
		kek, err := t.Keys().Records().CurrentForm(ctx, recorded)
		if err == nil && kek.MasterKeyID == r.to {
			continue
		}
		var rewrapped keymeta.Entry
		if err == nil {
			rewrapped, err = t.Keys().Ring().Rewrap(ctx, kek.Entry(), r.to)
		}
		switch {
		case err == nil:
			work.rewraps[recorded] = keyrecord.WrappedKEK{MasterKeyID: r.to, Wrapped: rewrapped.EncryptedKeyMetadata}
			work.files += count
		case isOutOfReach(err):
			work.unreadable = append(work.unreadable,
				fmt.Sprintf("the keys of %s, written through a mount, cannot be read and stay as they are: %v", text.Count(count, "file"), err))
		default:
			return nil, fmt.Errorf("the keys of files that were written through a mount: %w", err)
		}
	}
	return work, nil
}

func (r *rekey) storeRewraps(ctx context.Context, work *recordWork) error {
	for recorded, rewrapped := range work.rewraps {
		if err := r.table.Keys().Records().PutRewrap(ctx, recorded, rewrapped); err != nil {
			return err
		}
	}
	return nil
}

// catchUpRecords covers the files that mounts have written since the plan was made.
func (r *rekey) catchUpRecords(ctx context.Context) error {
	t := r.table
	if !t.Keys().Records().MayBeInUse(ctx) {
		return nil // a mount looks at the table before its first write
	}
	select {
	case <-time.After(table.RekeyLag):
	case <-ctx.Done():
	}
	t.Keys().Records().UseMasterKey(r.to)
	work, err := r.findRecordWork(ctx)
	if err == nil {
		err = r.storeRewraps(ctx, work)
	}
	if err != nil {
		return fmt.Errorf("%w; run the command again, for files that mounts have just written", err)
	}
	return nil
}
