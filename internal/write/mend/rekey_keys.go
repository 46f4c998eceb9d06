package mend

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/fault"
	"icefs/internal/inspect/survey"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
	"icefs/keymeta"
)

var errForeignKEK = errors.New("that is not the table's master key: check that the metadata is genuine")

// A resealing moves the keys of one metadata file from its old KEKs to a new one. The old KEKs cannot
// stay, even under the new master key, because Java writes under any KEK that is less than 730 days old.
type resealing struct {
	update.Transaction
	// moved are the entries under the new KEK, and dropped the ids of those that go.
	moved   []keymeta.Entry
	dropped []string

	meta *tablemeta.Metadata
	ring *keymeta.Ring
	kek  keymeta.Entry
	// oldKEKs has the ids of those that go. It is false for one that must not be opened.
	oldKEKs map[string]bool
	// damaged has the keys in use that their KEK does not open.
	damaged             map[keymeta.Ref]bool
	resealed, discarded int
}

func (r *rekey) editOf(ctx context.Context, t *table.Table) (*resealing, error) {
	s := &resealing{meta: t.Meta(), ring: t.Keys().Ring().WithEntries(t.Meta().Keys), kek: r.kek, oldKEKs: map[string]bool{}, damaged: map[keymeta.Ref]bool{}}
	if r.from != r.to {
		s.Add(update.SetProperties{Updates: map[string]string{tablemeta.MasterKeyProperty: r.to}})
	}
	byID := update.KeysByID(t.Meta().Keys)
	if _, taken := byID[r.to]; taken {
		return nil, fault.Usagef("%q is the id of an entry of encryption-keys: give the new master key another", r.to)
	}
	for id, key := range byID {
		_, isSealed := byID[key.EncryptedByID]
		isTables := key.EncryptedByID == r.from || key.EncryptedByID == r.to
		isKEK := isTables || key.HasTimestamp() && !isSealed
		mayStay := r.from == r.to && isTables && !r.exposed[id]
		if isKEK && !mayStay {
			// Anyone could have added a KEK under a key of their own, and what it seals would gain the table's trust.
			s.oldKEKs[id] = isTables || t.Options().OwnKeys
		}
	}
	if err := s.moveEntries(ctx, byID); err != nil {
		return nil, err
	}
	if err := s.moveInlineKeys(ctx); err != nil {
		return nil, err
	}
	s.dropped = append(s.dropped, slices.Sorted(maps.Keys(s.oldKEKs))...)
	if s.resealed > 0 {
		s.PutKeys(s.meta, s.kek)
	}
	s.PutKeys(s.meta, s.moved...)
	for _, id := range s.dropped {
		s.Add(update.RemoveKey{ID: id})
	}
	return s, nil
}

// moveEntries also moves the keys of expired snapshots, which --history reads with.
func (s *resealing) moveEntries(ctx context.Context, byID map[string]keymeta.Entry) error {
	used, err := survey.KeysToKeep(s.meta)
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		if _, isOld := s.oldKEKs[byID[id].EncryptedByID]; !isOld {
			continue
		}
		ref := keymeta.Ref{KeyID: id}
		resealed, err := s.reseal(ctx, ref)
		switch {
		case err == nil:
			s.moved = append(s.moved, resealed)
		case !used[id] && isOutOfReach(err):
			s.dropped = append(s.dropped, id)
			s.discarded++
		case errors.Is(err, keymeta.ErrCorrupt):
			s.damaged[ref] = true
		default:
			return err
		}
	}
	return nil
}

func (s *resealing) moveInlineKeys(ctx context.Context) error {
	var refs []keymeta.Ref
	for _, snapshot := range s.meta.Snapshots {
		refs = append(refs, snapshot.Key)
	}
	for _, statistics := range s.meta.Statistics {
		refs = append(refs, statistics.Key)
	}
	for _, ref := range refs {
		if ref.Inline == nil {
			continue
		}
		if _, isOld := s.oldKEKs[ref.Inline.EncryptedByID]; !isOld {
			continue
		}
		resealed, err := s.reseal(ctx, ref)
		switch {
		case err == nil:
			s.Add(update.ReplaceInlineKey{Old: ref.Inline.EncryptedKeyMetadata, New: resealed})
		case errors.Is(err, keymeta.ErrCorrupt):
			s.damaged[ref] = true
		default:
			return err
		}
	}
	return nil
}

// reseal takes a ref whose KEK is one of the old ones.
func (s *resealing) reseal(ctx context.Context, ref keymeta.Ref) (keymeta.Entry, error) {
	old := s.ring.Chain(ref)[0]
	if !s.oldKEKs[old.KeyID] {
		return keymeta.Entry{}, fmt.Errorf("the key encryption key %q is under %q, and %w", old.KeyID, old.EncryptedByID, errForeignKEK)
	}
	resealed, err := s.ring.Reseal(ctx, ref, s.kek)
	if err != nil && !survey.MayPass(err) {
		err = fmt.Errorf("%w: run `icefs repair` first", err)
	}
	if err != nil {
		return resealed, fmt.Errorf("the key encryption key %q: %w", old.KeyID, err)
	}
	s.resealed++
	return resealed, nil
}

// isOutOfReach tells a key that will not open from a KMS that is failing.
func isOutOfReach(err error) bool {
	return !survey.MayPass(err) || errors.Is(err, errForeignKEK) || errors.Is(err, encryption.ErrUnknownKeyID)
}

// lostSnapshots counts those whose key is missing or damaged.
func (s *resealing) lostSnapshots() (lost int) {
	for _, snapshot := range s.meta.Snapshots {
		ref := snapshot.Key
		if s.damaged[ref] || !ref.IsZero() && ref.Raw == "" && len(s.ring.Chain(ref)) < 2 {
			lost++
		}
	}
	return lost
}
