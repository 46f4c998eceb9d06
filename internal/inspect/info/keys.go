package info

import (
	"context"
	"time"

	"icefs/internal/table"
	"icefs/internal/table/envelope"
)

// A KEK is a key encryption key: one that a master key wraps, and that seals the keys of manifest lists.
type KEK struct {
	KeyID       string `json:"key_id"`
	MasterKeyID string `json:"master_key_id"`
	// Created and AgeDays are nil if its KEY_TIMESTAMP is lost.
	Created *time.Time `json:"created"`
	AgeDays *int       `json:"age_days"`
	// Snapshots counts the retained snapshots that need it.
	Snapshots int `json:"snapshots"`
}

func (r *Report) addKeys(ctx context.Context, t *table.Table, now time.Time) {
	plaintext, users := 0, map[string]int{}
	for _, s := range t.Meta().Snapshots {
		if chain := t.Keys().Ring().Chain(s.Key); len(chain) > 1 {
			users[chain[0].KeyID]++
		} else if s.Key.IsZero() {
			plaintext++
		}
	}
	r.PlaintextSnapshots, r.UnusedKeys, r.KEKs = &plaintext, new(len(t.Keys().Unused())), []KEK{}
	r.Encrypted = new(t.Meta().Encrypted() && (plaintext < len(t.Meta().Snapshots) || !hasPlainList(ctx, t)))
	for _, entry := range t.Meta().Keys {
		kek := KEK{KeyID: entry.KeyID, MasterKeyID: entry.EncryptedByID, Snapshots: users[entry.KeyID]}
		if ms, found := entry.CreatedMS(); found {
			kek.Created = new(table.TimeOf(ms))
			kek.AgeDays = new(int(now.Sub(*kek.Created) / (24 * time.Hour)))
		}
		if kek.Created != nil || kek.Snapshots > 0 {
			r.KEKs = append(r.KEKs, kek)
		}
	}
}

// hasPlainList tells a table whose writers ignored encryption.key-id from one that has lost the ids of its keys.
func hasPlainList(ctx context.Context, t *table.Table) bool {
	if len(t.History().Snapshots()) == 0 {
		return false
	}
	if t.History().Snapshots()[0].ManifestList == "" {
		return true // format version 1, which has no encryption
	}
	object, err := t.Files().OpenStored(ctx, t.List(t.History().Snapshots()[0]))
	if err != nil {
		return false
	}
	defer func() { _ = object.Close() }()
	kind, err := envelope.Sniff(object)
	return err == nil && kind == envelope.None
}
