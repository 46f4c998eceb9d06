// Package keyrecord keeps the keys of the files that a mount writes, which no
// manifest names. docs/formats.md describes the records.
package keyrecord

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"icefs/ags1"
	"icefs/internal/base/fault"
	"icefs/keymeta"
)

const (
	// Dir holds the records, in the table's folder.
	Dir = "_icefs/keys"

	formatVersion = 1
	maxRecordSize = 64 << 10
	// DirTag stands for the nonce in the name of a folder's record.
	DirTag = "dir"
)

// A Record says that a mount made a file or a folder, and holds a file's key.
type Record struct {
	Path string
	// Tag tells a path's versions apart: the hex nonce of the file's first block, or DirTag.
	Tag string
	// ID stays the same when the file is written again or renamed.
	ID      string
	Mode    uint32
	ModTime time.Time
	// Key is nil for a folder.
	Key *keymeta.Metadata
	// KEK is what Key is sealed under.
	KEK keymeta.Entry
	// Twin is nil but for a whole data file that an engine wrote.
	Twin *Twin
}

// IsDir reports whether the record is a folder's.
func (r *Record) IsDir() bool { return r.Key == nil }

// Name returns where the record is stored.
func (r *Record) Name() string { return recordName(r.Path, r.Tag) }

// Size returns the length of a file's plaintext.
func (r *Record) Size() int64 {
	if r.IsOutlined() {
		return r.Twin.SourceSize
	}
	size, _ := ags1.PlaintextSize(r.Key.FileLength) // opening it reports a bad length
	return size
}

func pathHash(path string) string {
	sum := sha256.Sum256([]byte(path))
	return fmt.Sprintf("%x", sum[:16])
}

func recordName(path, tag string) string { return Dir + "/" + pathHash(path) + "-" + tag + ".json" }

// stored is a record's JSON.
type stored struct {
	Version int `json:"version"`
	// Path is for people. What binds a record to its path is the seal.
	Path        string      `json:"path"`
	ID          string      `json:"id"`
	Mode        uint32      `json:"mode"`
	ModSeconds  int64       `json:"mtime-s"`
	ModNanos    int64       `json:"mtime-ns"`
	MasterKeyID string      `json:"master-key-id,omitempty"`
	WrappedKEK  string      `json:"wrapped-kek,omitempty"`
	SealedKey   string      `json:"sealed-key-metadata,omitempty"`
	Twin        *storedTwin `json:"twin,omitempty"`
}

// aad binds a record's key to its path and attributes.
func (s *stored) aad(path string) string {
	return fmt.Sprintf("icefs-key-record\x00%d\x00%s\x00%s\x00%d\x00%d\x00%d", s.Version, path, s.ID, s.Mode, s.ModSeconds, s.ModNanos)
}

// Entry returns the KEK as a ring takes it. A record gives it no id.
func (k WrappedKEK) Entry() keymeta.Entry {
	return keymeta.Entry{EncryptedKeyMetadata: k.Wrapped, EncryptedByID: k.MasterKeyID}
}

func (r *Record) marshal(ctx context.Context, ring *keymeta.Ring) ([]byte, error) {
	s := stored{Version: formatVersion, Path: r.Path, ID: r.ID, Mode: r.Mode, ModSeconds: r.ModTime.Unix(), ModNanos: int64(r.ModTime.Nanosecond())}
	if !r.IsDir() {
		s.MasterKeyID, s.WrappedKEK = r.KEK.EncryptedByID, r.KEK.EncryptedKeyMetadata
		sealed, err := ring.SealBound(ctx, r.KEK, *r.Key, s.aad(r.Path))
		if err != nil {
			return nil, err
		}
		s.SealedKey = sealed.EncryptedKeyMetadata
		s.Twin, err = r.sealTwin(ctx, ring)
		if err != nil {
			return nil, err
		}
	}
	data, err := json.Marshal(s)
	return append(data, '\n'), err
}

// parse reads the record that is stored for a path under a tag.
func (s *Set) parse(ctx context.Context, data []byte, path, tag string) (*Record, error) {
	return s.parseAt(ctx, data, recordName(path, tag), path, tag)
}

func (s *Set) parseAt(ctx context.Context, data []byte, name, path, tag string) (*Record, error) {
	var fields stored
	err := json.Unmarshal(data, &fields)
	if fields.Version > formatVersion {
		return nil, fault.New(fault.NoKey, "its key record %s has version %d, and this icefs reads version %d: upgrade it", name, fields.Version, formatVersion)
	}
	if err != nil || fields.Version != formatVersion || fields.ID == "" {
		return nil, fault.New(fault.NoKey, "its key record %s is malformed: restore it", name)
	}
	r := &Record{Path: path, Tag: tag, ID: fields.ID, Mode: fields.Mode & 0o777, ModTime: time.Unix(fields.ModSeconds, fields.ModNanos)}
	if tag == DirTag {
		return r, nil
	}
	kek, err := s.CurrentForm(ctx, WrappedKEK{fields.MasterKeyID, fields.WrappedKEK})
	if err != nil {
		return nil, err
	}
	r.KEK = kek.Entry()
	key, err := s.ring.UnwrapBound(ctx, r.KEK, fields.SealedKey, fields.aad(path))
	if err == nil {
		err = r.unsealTwin(ctx, s.ring, fields.Twin)
	}
	if errors.Is(err, keymeta.ErrCorrupt) {
		return nil, fault.New(fault.NoKey, "its key record %s fails authentication: it was changed, or is another file's", name)
	}
	if err != nil {
		return nil, err
	}
	r.Key = &key
	return r, nil
}
