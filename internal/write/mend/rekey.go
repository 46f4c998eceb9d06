package mend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/inspect/survey"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/keymeta"
)

// mostEarlierFiles bounds the look at earlier metadata files. It is as many as Java logs.
const mostEarlierFiles = 100

type rekey struct {
	*Plan
	from, to string
	// kek is new, so no other master key has ever wrapped it.
	kek keymeta.Entry
	// exposed has the ids of the KEKs that an earlier metadata file holds under another master key than the new one.
	exposed map[string]bool
	// dropped has the ids of the keys that the commit removes.
	dropped []string
}

// Rekey plans to put t under another master key, which t's key source must also have.
// On a table that already has that key, it finishes what is left under others.
func Rekey(ctx context.Context, t *table.Table, to string) (*Plan, error) {
	r := &rekey{Plan: &Plan{table: t}, from: t.Meta().MasterKeyID(), to: to, exposed: map[string]bool{}}
	if r.from == "" {
		return nil, errors.New("the table is not encrypted (it has no encryption.key-id): `icefs encrypt` makes an encrypted copy")
	}
	if _, err := t.Keys().ForWriting(); err != nil {
		return nil, err
	}
	length, err := t.Keys().Length()
	if err != nil {
		return nil, err
	}
	r.kek, err = t.Keys().Ring().NewKEK(ctx, to, length, time.Now())
	if err != nil {
		return nil, err
	}
	if err := r.readEarlierKEKs(ctx); err != nil {
		return nil, err
	}
	lost, err := r.planCommit(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.planRecords(ctx); err != nil {
		return nil, err
	}
	if !r.Changes() {
		r.Say("The table already has the master key %q.", to)
		return r.Plan, nil
	}
	if lost > 0 {
		r.Say("Beware that the table has lost the keys of %s. Run `icefs repair` first: restoring them needs the old master key.", text.Count(lost, "snapshot"))
	}
	r.Say("Iceberg's documentation says that a table's encryption.key-id must not change, and some catalogs refuse it.")
	r.Say("This is no answer to a leaked key: with older metadata files and key records, the old one still opens what the table holds now. `icefs encrypt` writes a copy in which every key is new.")
	r.Say("A writable mount needs the new key to go on writing. Keep the old key until `icefs verify` passes without it.")
	return r.Plan, nil
}

// planCommit also counts the snapshots that will have no key.
func (r *rekey) planCommit(ctx context.Context) (lost int, err error) {
	planned, err := r.editOf(ctx, r.table)
	if err != nil || planned.IsEmpty() {
		return 0, err
	}
	if r.from != r.to {
		r.Say("Change the table's master key from %q to %q.", r.from, r.to)
	}
	if planned.resealed > 0 {
		r.Say("Seal %s anew, under a new key encryption key that only %q wraps. No data file or manifest changes.", text.Count(planned.resealed, "key"), r.to)
	}
	if len(planned.oldKEKs) > 0 {
		r.Say("Remove %s.", text.Count(len(planned.oldKEKs), "old key encryption key"))
	}
	if planned.discarded > 0 {
		r.Say("Remove %s that no snapshot uses, and that cannot be read.", text.Count(planned.discarded, "key"))
	}
	r.edit = func(ctx context.Context, c *commit.Commit) (*update.Transaction, error) {
		current := planned
		if c.Table.Meta() != r.table.Meta() { // another writer may have added keys
			newer, err := r.editOf(ctx, c.Table)
			if err != nil {
				return nil, err
			}
			current = newer
		}
		r.dropped = current.dropped
		return &current.Transaction, nil
	}
	r.finish = r.catchUp
	return planned.lostSnapshots(), nil
}

// readEarlierKEKs finds out what the table's master keys have wrapped before.
func (r *rekey) readEarlierKEKs(ctx context.Context) error {
	refusal := r.noteKEKs(ctx, r.table.Meta())
	if refusal != nil {
		return refusal
	}
	read := 0
	incomplete := r.table.History().OtherMetadata(ctx, func(_ string, other *tablemeta.Metadata) bool {
		refusal = r.noteKEKs(ctx, other)
		read++
		return refusal == nil && read < mostEarlierFiles
	})
	if refusal == nil && incomplete != nil {
		return fmt.Errorf("cannot tell which master keys the table has had: %w", incomplete)
	}
	return refusal
}

func (r *rekey) noteKEKs(ctx context.Context, meta *tablemeta.Metadata) error {
	for _, key := range meta.Keys {
		if !key.HasTimestamp() {
			continue
		}
		if key.EncryptedByID != r.to {
			r.exposed[key.KeyID] = true
		} else if err := r.checkSameKey(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// checkSameKey refuses a new key whose id once named another, which wrapped kek. Readers choose a master
// key by its id alone, in key records and in older metadata files.
func (r *rekey) checkSameKey(ctx context.Context, kek keymeta.Entry) error {
	if r.from == r.to {
		return nil
	}
	err := r.table.Keys().Ring().CheckKEK(ctx, kek)
	if err != nil && !survey.MayPass(err) {
		return RefuseReusedID(r.to)
	}
	return err
}

// RefuseReusedID refuses a new master key under the id of another that the table has, or has had.
func RefuseReusedID(id string) error {
	return fault.Usagef("the table has keys under another master key with the id %q, and readers could not tell the two apart: give the new key an id that the table has never had", id)
}

// catchUp looks for what other writers have put under the old keys during the commit.
func (r *rekey) catchUp(ctx context.Context) error {
	err := r.catchUpRecords(ctx)
	if err == nil {
		err = r.checkNoKeyWasStranded(ctx)
	}
	if err != nil {
		return fmt.Errorf("the table now has the master key %q, but keep the old one: %w", r.to, err)
	}
	return nil
}

// checkNoKeyWasStranded is for REST catalogs, which apply a change on top of snapshots that no ref shows yet.
func (r *rekey) checkNoKeyWasStranded(ctx context.Context) error {
	if r.table.Options().Catalog == nil || r.table.Options().Catalog.Kind() != "rest" {
		return nil
	}
	latest, err := r.table.Newer(ctx)
	if latest == nil {
		return err
	}
	defer latest.Close()
	before := r.table.Keys().Ring().WithEntries(r.table.Meta().Keys)
	for _, s := range latest.Meta().Snapshots {
		chain := latest.Keys().Ring().Chain(s.Key)
		if len(chain) == 1 && slices.Contains(r.dropped, chain[0].EncryptedByID) && before.Chain(s.Key) == nil {
			return fmt.Errorf("another writer has just added snapshot %d under a key that is now removed: have it written again, or run `icefs repair`", s.ID)
		}
	}
	return nil
}
