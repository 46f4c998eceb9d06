package mend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/internal/table/keyrecord"
	"icefs/internal/write/commit"
	"icefs/keymeta"
)

type rekey struct {
	*Plan
	to string
	// rewraps has the new form of each KEK that key records hold.
	rewraps map[keyrecord.WrappedKEK]keyrecord.WrappedKEK
}

// Rekey plans to put t under another master key, which t's key source must also have.
// On a table that already has that key, it finishes what is left under others.
func Rekey(ctx context.Context, t *table.Table, to string) (*Plan, error) {
	from := t.Meta.MasterKeyID()
	if from == "" {
		return nil, errors.New("the table is not encrypted (it has no encryption.key-id): `icefs encrypt` makes an encrypted copy")
	}
	if _, err := t.KeyForWriting(); err != nil {
		return nil, err
	}
	// A table without KEKs must not end up under a key that does not exist.
	if _, _, err := keymeta.NewRing(nil, t.KMS).KEK(ctx, to, 16, time.Now()); err != nil {
		return nil, err
	}
	r := &rekey{Plan: &Plan{table: t}, to: to, rewraps: map[keyrecord.WrappedKEK]keyrecord.WrappedKEK{}}
	planned, err := r.editOf(ctx, t)
	if err != nil {
		return nil, err
	}
	if from != to {
		r.say("Change the table's master key from %q to %q.", from, to)
	}
	if !planned.IsEmpty() {
		r.say("Wrap %s under %q. No data file or manifest changes.", text.Count(len(planned.AddKeys), "key encryption key"), to)
		r.edit = func(ctx context.Context, c *commit.Commit) (*commit.Edit, error) {
			if c.Table.Meta == t.Meta {
				return planned, nil
			}
			return r.editOf(ctx, c.Table) // another writer may have added a KEK
		}
	}
	if err := r.planRecords(ctx); err != nil {
		return nil, err
	}
	if !r.Changes() {
		r.say("The table already has the master key %q.", to)
		return r.Plan, nil
	}
	r.sayLostKEKs()
	r.say("Iceberg's documentation says that a table's encryption.key-id must not change, and some catalogs refuse it.")
	r.say("This is no answer to a leaked key: older metadata files and key records still hold the same keys under the old one. `icefs encrypt` writes a copy in which every key is new.")
	r.say("Stop writable mounts first. Keep the old key until `icefs verify` passes without it.")
	return r.Plan, nil
}

func (r *rekey) editOf(ctx context.Context, t *table.Table) (*commit.Edit, error) {
	edit, from := &commit.Edit{}, t.Meta.MasterKeyID()
	if from != r.to {
		edit.Properties = map[string]string{"encryption.key-id": r.to}
	}
	ids, done := map[string]bool{}, map[string]bool{}
	for _, key := range t.Meta.Keys {
		ids[key.KeyID] = true
	}
	if ids[r.to] {
		return nil, fault.Usagef("%q is the id of an entry of encryption-keys: give the new master key another", r.to)
	}
	for _, key := range t.Meta.Keys {
		isKEK := key.EncryptedByID == from || key.Properties[timestampProperty] != "" && !ids[key.EncryptedByID]
		if !isKEK || key.EncryptedByID == r.to || done[key.KeyID] {
			continue
		}
		// Anyone could have added a KEK under a key of their own, and it would gain the table's trust.
		if key.EncryptedByID != from && !t.OwnKeys {
			return nil, fmt.Errorf("the key encryption key %q is under the master key %q, which is not the table's: check that the metadata is genuine; "+
				"if no snapshot uses it, `icefs repair --prune-keys` removes it", key.KeyID, key.EncryptedByID)
		}
		rewrapped, err := rewrapEntry(ctx, t.KMS, key, r.to)
		if err != nil && !mayPass(err) {
			err = fmt.Errorf("%w: run `icefs repair --prune-keys` first", err)
		}
		if err != nil {
			return nil, fmt.Errorf("the key encryption key %q: %w", key.KeyID, err)
		}
		done[key.KeyID], edit.AddKeys = true, append(edit.AddKeys, rewrapped)
	}
	return edit, nil
}

// planRecords covers the files that mounts have written.
func (r *rekey) planRecords(ctx context.Context) error {
	t := r.table
	counts, malformed, err := t.KeyRecords.KEKs(ctx, t.Workers())
	if errors.Is(err, fs.ErrPermission) {
		r.say("Beware that %s cannot be listed, so any files that were written through a mount stay under the old key.", keyrecord.Dir)
		return nil
	} else if err != nil {
		return err
	}
	files := 0
	for recorded, count := range counts {
		kek, err := t.KeyRecords.CurrentForm(ctx, recorded)
		if recorded.MasterKeyID == r.to || err == nil && kek.MasterKeyID == r.to {
			continue
		}
		if err == nil {
			kek, err = rewrap(ctx, t.KMS, kek, r.to)
		}
		switch {
		case err == nil:
			r.rewraps[recorded], files = kek, files+count
		case mayPass(err) && !errors.Is(err, encryption.ErrUnknownKeyID):
			return fmt.Errorf("the keys of files that were written through a mount: %w", err)
		default:
			r.say("Beware that the keys of %s, written through a mount, cannot be read and stay as they are: %v.", text.Count(count, "file"), err)
		}
	}
	if len(malformed) > 0 {
		r.say("Beware that these key records are malformed, or of a later version, and stay as they are:")
		r.list(len(malformed), func(i int) string { return malformed[i] })
	}
	if files > 0 {
		r.say("Wrap the keys of %s, written through a mount, under %q too, in new files under %s.", text.Count(files, "file"), r.to, keyrecord.RewrapDir)
		r.store = r.storeRewraps
	}
	return nil
}

func (r *rekey) storeRewraps(ctx context.Context) error {
	for recorded, rewrapped := range r.rewraps {
		if err := r.table.KeyRecords.PutRewrap(ctx, recorded, rewrapped); err != nil {
			return err
		}
	}
	return nil
}

// sayLostKEKs matters because a lost KEK can be restored only while the old master key works.
func (r *rekey) sayLostKEKs() {
	t := r.table
	ring, lost := t.Ring.WithEntries(t.Meta.Keys), 0
	for _, s := range t.Meta.Snapshots {
		if !s.Key.IsZero() && s.Key.Raw == "" && len(ring.Chain(s.Key)) < 2 {
			lost++
		}
	}
	if lost > 0 {
		r.say("Beware that the table has lost the keys of %s. Run `icefs repair` first: restoring them may need the old master key.", text.Count(lost, "snapshot"))
	}
}
