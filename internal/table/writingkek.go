package table

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
)

// RekeyLag is how long after a rekey's commit a WritingKEK may still give the KEK from before it.
const RekeyLag = 500 * time.Millisecond

// A WritingKEK is the KEK of a writer that outlives commits, as a mount does. It follows a change
// of the master key, also where the mount shows an older commit. It is safe for concurrent use.
type WritingKEK struct {
	keys *Keys
	turn *semaphore.Weighted // guards the rest

	kek keymeta.Entry
	// isOwn is set if kek was made here, and so is in no metadata file.
	isOwn bool
	// seenURI and seenVersion are those of the latest metadata file at the time checked.
	seenURI, seenVersion string
	checked              time.Time
}

// NewWritingKEK chooses a KEK under a master key, and makes sure that it can be used.
func (k *Keys) NewWritingKEK(ctx context.Context, masterKeyID string) (*WritingKEK, error) {
	w := &WritingKEK{keys: k, turn: semaphore.NewWeighted(1), seenURI: k.source.URI(), seenVersion: k.meta.StoredVersion}
	return w, w.choose(ctx, k.meta, masterKeyID)
}

func (w *WritingKEK) choose(ctx context.Context, meta *tablemeta.Metadata, masterKeyID string) error {
	length, err := w.keys.Length()
	if err != nil {
		return err
	}
	ring := w.keys.ring.WithEntries(meta.Keys) // --history may have added KEKs that the table no longer has
	kek, created, err := ring.KEK(ctx, masterKeyID, length, time.Now())
	if err != nil {
		return err
	}
	// A KEK that is reused has not been unwrapped yet.
	if err := ring.CheckKEK(ctx, kek); err != nil {
		return err
	}
	w.kek, w.isOwn = kek, created
	return nil
}

// Follow moves on from the keys of a Draft to those of the table that it has become.
func (w *WritingKEK) Follow(keys *Keys) {
	_ = w.turn.Acquire(context.Background(), 1) // it cannot fail
	defer w.turn.Release(1)
	w.keys = keys
}

// Current returns the KEK to seal under now. It fails if the table has moved to a master key that
// cannot be used. While the latest commit cannot be read, it warns and stays with the key that it knows.
func (w *WritingKEK) Current(ctx context.Context) (keymeta.Entry, error) {
	if err := w.turn.Acquire(ctx, 1); err != nil {
		return keymeta.Entry{}, err
	}
	defer w.turn.Release(1)
	if time.Since(w.checked) < RekeyLag || w.keys.source.edited != nil { // a Draft has no commits
		return w.kek, nil
	}
	began := time.Now()
	latest, err := w.unseenCommit(ctx)
	if err != nil && ctx.Err() != nil {
		return keymeta.Entry{}, ctx.Err()
	}
	if err != nil {
		w.keys.options.Log.Warn("cannot tell whether the table's master key has changed: if it has, run `icefs rekey` again", "error", err)
		began = time.Now() // or every file would wait for the same failure
	}
	if latest != nil {
		if err := w.follow(ctx, latest); err != nil {
			return keymeta.Entry{}, fmt.Errorf("the table's keys have changed since it was mounted, so mount it again with the master key %q: %w", latest.meta.MasterKeyID(), err)
		}
		w.seenURI, w.seenVersion = latest.source.URI(), latest.meta.StoredVersion
	}
	w.checked = began
	return w.kek, nil
}

// unseenCommit returns the latest commit, or nil if that has been seen.
func (w *WritingKEK) unseenCommit(ctx context.Context) (*version, error) {
	source, err := w.keys.options.find(ctx)
	if err != nil {
		return nil, err
	}
	info, err := source.Store.Stat(ctx, source.Name)
	if err != nil || source.URI() == w.seenURI && info.Version == w.seenVersion {
		return nil, err
	}
	meta, err := source.read(ctx)
	if err != nil {
		return nil, err
	}
	return &version{options: w.keys.options, source: source, meta: meta}, nil
}

func (w *WritingKEK) follow(ctx context.Context, latest *version) error {
	meta := latest.meta
	if meta.UUID != w.keys.meta.UUID || meta.MasterKeyID() == "" {
		return nil // no rekey leads there
	}
	isKept := w.isOwn || slices.ContainsFunc(meta.Keys, func(key keymeta.Entry) bool { return key.KeyID == w.kek.KeyID })
	if isKept && meta.MasterKeyID() == w.kek.EncryptedByID {
		return nil
	}
	if err := latest.checkWithCatalog(); err != nil {
		return err
	}
	masterKeyID, err := latest.keyForWriting()
	if err != nil {
		return err
	}
	if err := w.choose(ctx, meta, masterKeyID); err != nil {
		return err
	}
	w.keys.records.UseMasterKey(masterKeyID)
	return nil
}
