package survey

import (
	"context"
	"errors"

	"icefs/internal/base/task"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
	"icefs/metaindex"
)

// Unused describes the entries of encryption-keys that no snapshot or statistics file uses.
// Java leaves one behind for each snapshot that expires.
type Unused struct {
	Count int
	// Opens has the paths of the stored files that they lead to, and that no retained snapshot needs.
	Opens []string
	// Incomplete is why there may be more such files, or nil.
	Incomplete error
}

// UnusedKeys tries the metadata file's unused keys on the stored files. The index must be complete.
func UnusedKeys(ctx context.Context, t *table.Table) (Unused, error) {
	lists, incomplete := t.Files().Leftovers(ctx)
	found := Unused{Count: len(t.Keys().Unused()), Incomplete: incomplete}
	index := metaindex.New(metaindex.Config{Source: t.Files(), Roots: lists, Encrypted: true, Workers: t.Workers(), Previous: t.Files().Index()})
	defer index.Close()
	if err := index.Wait(ctx); err != nil {
		return found, err
	}
	isLeftOver := func(file metaindex.File) (bool, error) {
		if known, _, err := t.Files().Index().Lookup(ctx, file.Path); err != nil || known.Needed || !file.HasKey() {
			return false, err
		}
		_, err := inventory.Stat(ctx, t, file)
		return err == nil, ctx.Err()
	}
	err := task.Ordered(index.Files(""), t.Workers(), isLeftOver, func(file metaindex.File, leftOver bool, err error) error {
		if leftOver {
			found.Opens = append(found.Opens, file.Path)
		}
		return err
	})
	return found, errors.Join(err, ctx.Err())
}

// KeysToRemove returns the ids of the keys that nothing uses, each once.
func KeysToRemove(meta *tablemeta.Metadata) (ids []string, _ error) {
	settled, err := KeysToKeep(meta)
	if err != nil {
		return nil, err
	}
	for _, key := range meta.Keys {
		if !settled[key.KeyID] {
			settled[key.KeyID] = true
			ids = append(ids, key.KeyID)
		}
	}
	return ids, nil
}

// KeysToKeep returns the ids of the keys that must stay. It takes any text outside
// encryption-keys for a use, so that a field which icefs does not know keeps its key.
func KeysToKeep(meta *tablemeta.Metadata) (map[string]bool, error) {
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
		if ms, isKEK := key.CreatedMS(); isKEK && ms > newestMS && key.EncryptedByID == meta.MasterKeyID() {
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
		used[id] = true
		pending = append(pending[1:], sealers[id]...)
		delete(sealers, id)
	}
}
