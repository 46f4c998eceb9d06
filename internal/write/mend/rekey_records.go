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
)

// A recordSurvey says what a rekey has to do for the files that mounts have written.
type recordSurvey struct {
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
	survey, err := r.surveyRecords(ctx)
	if errors.Is(err, errRecordsUnlisted) {
		r.say("Beware that %s cannot be listed, so any files that were written through a mount stay under the old key.", keyrecord.Dir)
		return nil
	} else if err != nil {
		return err
	}
	for _, line := range survey.unreadable {
		r.say("Beware that %s.", line)
	}
	if len(survey.malformed) > 0 {
		r.say("Beware that these key records are malformed, or of a later version, and stay as they are:")
		r.list(len(survey.malformed), func(i int) string { return survey.malformed[i] })
	}
	if survey.files > 0 {
		r.say("Wrap the keys of %s, written through a mount, under %q too, in new files under %s.", text.Count(survey.files, "file"), r.to, keyrecord.RewrapDir)
		r.store = func(ctx context.Context) error { return r.storeRewraps(ctx, survey) }
	}
	return nil
}

var errRecordsUnlisted = errors.New("the key records cannot be listed")

func (r *rekey) surveyRecords(ctx context.Context) (*recordSurvey, error) {
	t := r.table
	counts, malformed, err := t.Keys().Records().KEKs(ctx, t.Workers())
	if errors.Is(err, fs.ErrPermission) {
		return nil, errRecordsUnlisted
	} else if err != nil {
		return nil, err
	}
	survey := &recordSurvey{rewraps: map[keyrecord.WrappedKEK]keyrecord.WrappedKEK{}, malformed: malformed}
	for recorded, count := range counts {
		if recorded.MasterKeyID == r.to { // readers will take it as it is
			if err := r.checkSameKey(ctx, recorded); err != nil {
				return nil, err
			}
			continue
		}
		kek, err := t.Keys().Records().CurrentForm(ctx, recorded)
		if err == nil && kek.MasterKeyID == r.to {
			continue
		}
		if err == nil {
			kek, err = rewrap(ctx, t.Options().KMS, kek, r.to)
		}
		switch {
		case err == nil:
			survey.rewraps[recorded] = kek
			survey.files += count
		case isOutOfReach(err):
			survey.unreadable = append(survey.unreadable,
				fmt.Sprintf("the keys of %s, written through a mount, cannot be read and stay as they are: %v", text.Count(count, "file"), err))
		default:
			return nil, fmt.Errorf("the keys of files that were written through a mount: %w", err)
		}
	}
	return survey, nil
}

func (r *rekey) storeRewraps(ctx context.Context, survey *recordSurvey) error {
	for recorded, rewrapped := range survey.rewraps {
		if err := r.table.Keys().Records().PutRewrap(ctx, recorded, rewrapped); err != nil {
			return err
		}
	}
	return nil
}

// catchUpRecords covers the files that mounts have written since the plan was made.
func (r *rekey) catchUpRecords(ctx context.Context) error {
	t := r.table
	infos, err := t.Files().Folder().List(ctx, keyrecord.Dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || err == nil && len(infos) == 0 {
		return nil // a mount looks at the table before its first write
	}
	select {
	case <-time.After(table.RekeyLag):
	case <-ctx.Done():
	}
	t.Keys().Records().UseMasterKey(r.to)
	survey, err := r.surveyRecords(ctx)
	if err == nil {
		err = r.storeRewraps(ctx, survey)
	}
	if err != nil {
		return fmt.Errorf("%w; run the command again, for files that mounts have just written", err)
	}
	return nil
}
