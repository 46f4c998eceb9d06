package keyrecord

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/store"
)

// RewrapDir holds the records' KEKs as later master keys wrap them. Changing the master key
// only adds files there, so no record is touched, and the table's commit alone decides which key counts.
const RewrapDir = "_icefs/rewrapped"

// A WrappedKEK is a KEK as one master key wraps it.
type WrappedKEK struct {
	MasterKeyID string `json:"master-key-id"`
	// Wrapped is base64.
	Wrapped string `json:"wrapped-kek"`
}

type storedRewrap struct {
	Version int `json:"version"`
	WrappedKEK
}

func rewrapName(recorded WrappedKEK, masterKeyID string) string {
	sum := sha256.Sum256([]byte(recorded.MasterKeyID + "\x00" + recorded.Wrapped + "\x00" + masterKeyID))
	return fmt.Sprintf("%s/%x.json", RewrapDir, sum[:16])
}

// UseMasterKey says which master key the table has now.
func (s *Set) UseMasterKey(id string) { s.masterKeyID.Store(&id) }

// CurrentForm returns a KEK that records hold, as the table's master key wraps it. If no such form is stored, it is the recorded one.
func (s *Set) CurrentForm(ctx context.Context, recorded WrappedKEK) (WrappedKEK, error) {
	id := s.masterKeyID.Load()
	if id == nil || *id == "" || *id == recorded.MasterKeyID {
		return recorded, nil
	}
	name := rewrapName(recorded, *id)
	if known, found := s.rewraps.Get(name); found {
		return known, nil
	}
	data, _, err := store.ReadFile(ctx, s.folder, name, maxRecordSize)
	if err != nil && !errors.Is(err, store.ErrTooLarge) {
		return recorded, ignoreAbsent(err)
	}
	var rewrap storedRewrap
	if json.Unmarshal(data, &rewrap) != nil || rewrap.Version != formatVersion || rewrap.MasterKeyID != *id || rewrap.Wrapped == "" {
		return recorded, fault.New(fault.NoKey, "%s, which has its KEK under the table's master key, is malformed: restore it, or remove it to use the master key %q", name, recorded.MasterKeyID)
	}
	s.rewraps.Add(name, rewrap.WrappedKEK)
	return rewrap.WrappedKEK, nil
}

// PutRewrap stores another form of a KEK that records hold.
func (s *Set) PutRewrap(ctx context.Context, recorded, rewrapped WrappedKEK) error {
	data, err := json.Marshal(storedRewrap{formatVersion, rewrapped})
	if err != nil {
		return err
	}
	name := rewrapName(recorded, rewrapped.MasterKeyID)
	defer s.rewraps.Remove(name)
	return store.WriteFile(ctx, s.folder, name, store.CreateOptions{Replace: true}, append(data, '\n'))
}

// MayBeInUse reports whether a mount has been seen to write here, so that it may be about to store another record.
func (s *Set) MayBeInUse(ctx context.Context) bool {
	return slices.ContainsFunc([]string{Dir, engineKeysDir}, func(dir string) bool {
		infos, err := s.folder.List(ctx, dir)
		return len(infos) > 0 || ignoreAbsent(err) != nil
	})
}

// KEKs counts the records of users' and engines' files by the KEK that each holds. It also names the records that it cannot understand.
func (s *Set) KEKs(ctx context.Context, workers int) (counts map[WrappedKEK]int, malformed []string, err error) {
	var names []string
	for _, dir := range []string{Dir, engineKeysDir} {
		infos, err := s.folder.List(ctx, dir)
		if store.IgnoreGone(err) != nil {
			return nil, nil, err
		}
		for _, info := range infos {
			if _, tag, ok := splitName(info.Name); ok && tag != DirTag {
				names = append(names, dir+"/"+info.Name)
			}
		}
	}
	read := func(name string) ([]byte, error) {
		data, _, err := store.ReadFile(ctx, s.folder, name, maxRecordSize)
		return data, err
	}
	counts = map[WrappedKEK]int{}
	err = task.Ordered(slices.Values(names), workers, read, func(name string, data []byte, err error) error {
		var record stored
		switch {
		case errors.Is(err, fs.ErrNotExist): // its file has just been replaced
		case err != nil && !errors.Is(err, store.ErrTooLarge):
			return fmt.Errorf("%s cannot be read: %v", name, err)
		case json.Unmarshal(data, &record) != nil || record.Version != formatVersion || record.WrappedKEK == "":
			malformed = append(malformed, name)
		default:
			counts[WrappedKEK{record.MasterKeyID, record.WrappedKEK}]++
		}
		return nil
	})
	return counts, malformed, err
}
