package mend

import (
	"fmt"
	"strconv"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
)

func (r *repair) planPruning(meta *tablemeta.Metadata) {
	used, err := usedKeys(meta)
	if err != nil {
		r.Failure = err
		return
	}
	for _, key := range meta.Keys {
		if !used[key.KeyID] {
			used[key.KeyID], r.unused = true, append(r.unused, key.KeyID)
		}
	}
	if len(r.unused) == 0 {
		r.say("No key is unused.")
		return
	}
	r.say("Remove %s that no snapshot uses, of %d. Older metadata files keep them, for --history.", text.Count(len(r.unused), "key"), len(meta.Keys))
}

// objectionToPruning finds a snapshot that names no key, and whose list cannot be looked at. A key that seems unused may be its own.
func (d *damage) objectionToPruning() error {
	for _, s := range d.table.History().Snapshots() {
		list := d.table.List(s)
		if status := fault.Of(d.problems[list.Path]); s.Key.IsZero() && (status == fault.Unreadable || status == fault.Unmapped) {
			return fmt.Errorf("no key is removed while snapshot %d, which names none, may need one: %s", s.ID, d.why(list.Path))
		}
	}
	return nil
}

// usedKeys returns the ids of the keys that must stay. It takes any text outside
// encryption-keys for a use, so that a field which icefs does not know keeps its key.
func usedKeys(meta *tablemeta.Metadata) (map[string]bool, error) {
	document, err := tablemeta.ParseObject(meta.Raw)
	if err != nil {
		return nil, err
	}
	document.Delete("encryption-keys")
	used := map[string]bool{}
	for _, name := range document.Keys() {
		var member any
		document.Get(name, &member)
		noteTexts(member, used)
	}
	// The newest KEK stays, since a writer may be about to use it.
	newest, newestMS := "", int64(-1)
	for _, key := range meta.Keys {
		if ms, err := strconv.ParseInt(key.Properties[timestampProperty], 10, 64); err == nil && ms > newestMS && key.EncryptedByID == meta.MasterKeyID() {
			newest, newestMS = key.KeyID, ms
		}
	}
	used[newest] = true
	noteKEKs(meta.Keys, used)
	return used, document.Err()
}

func noteTexts(value any, texts map[string]bool) {
	switch value := value.(type) {
	case string:
		texts[value] = true
	case []any:
		for _, item := range value {
			noteTexts(item, texts)
		}
	case map[string]any:
		for _, member := range value {
			noteTexts(member, texts)
		}
	}
}

// noteKEKs adds the keys that the used ones are sealed under, however long the chain.
func noteKEKs(keys []keymeta.Entry, used map[string]bool) {
	sealers := map[string][]string{}
	var pending []string
	for _, key := range keys {
		if used[key.KeyID] {
			pending = append(pending, key.EncryptedByID)
		} else {
			sealers[key.KeyID] = append(sealers[key.KeyID], key.EncryptedByID)
		}
	}
	for len(pending) > 0 {
		id := pending[0]
		used[id], pending = true, append(pending[1:], sealers[id]...)
		delete(sealers, id)
	}
}
