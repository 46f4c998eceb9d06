// Package tablemeta is a table's metadata.json: how such a file is named, what
// icefs needs from it, and how to edit it without losing a field.
package tablemeta

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"icefs/internal/base/fault"
	"icefs/keymeta"
)

// The table properties that name the master key, and give the length of data keys in bytes.
const (
	MasterKeyProperty = "encryption.key-id"
	KeyLengthProperty = "encryption.data-key-length"
)

const (
	mainBranch = "main"
	noSnapshot = -1
)

// Metadata is one metadata.json. Nothing in it is authenticated.
type Metadata struct {
	// StoredVersion is the store's version of the file, if Load read it.
	StoredVersion string
	FormatVersion int
	UUID          string
	// Location may be empty from version 4 on.
	Location      string
	LastUpdatedMS int64
	Properties    map[string]string
	// CurrentSnapshotID is -1 if there is none.
	CurrentSnapshotID int64
	Snapshots         []Snapshot
	// Refs has "main" whenever there is a current snapshot.
	Refs map[string]Ref
	Keys []keymeta.Entry
	// Statistics holds table statistics, then partition statistics.
	Statistics []Statistics
	// MetadataLog holds the locations of earlier metadata files, oldest first.
	MetadataLog     []string
	Schemas         []json.RawMessage
	CurrentSchemaID int
	// Raw is the JSON, decompressed and without a byte order mark.
	Raw []byte
}

// A Ref is a branch or a tag.
type Ref struct {
	SnapshotID int64  `json:"snapshot-id"`
	Type       string `json:"type"`
}

// A Snapshot is one state of the table.
type Snapshot struct {
	ID             int64
	ParentID       *int64
	SequenceNumber int64
	TimestampMS    int64
	ManifestList   string
	// Manifests is version 1's alternative to ManifestList.
	Manifests []string
	Summary   map[string]string
	SchemaID  *int
	Key       keymeta.Ref
}

// Err tells a snapshot that has lost its manifests from an empty one.
func (s Snapshot) Err() error {
	if loss := s.loss(); loss != "" {
		return fault.New(fault.Corrupt, "%s: use another snapshot, or an older metadata file", loss)
	}
	return nil
}

// loss describes a snapshot that leads to nothing, and is "" for any other.
func (s Snapshot) loss() string {
	if s.ManifestList != "" || s.Manifests != nil {
		return ""
	}
	return fmt.Sprintf("snapshot %d has neither a manifest-list nor manifests", s.ID)
}

// Statistics describes a table or partition statistics file.
type Statistics struct {
	SnapshotID int64
	Path       string
	Size       int64
	Key        keymeta.Ref
}

// SameKey reports whether two entries of encryption-keys say the same.
func SameKey(a, b keymeta.Entry) bool {
	return a.KeyID == b.KeyID && a.EncryptedKeyMetadata == b.EncryptedKeyMetadata && a.EncryptedByID == b.EncryptedByID && maps.Equal(a.Properties, b.Properties)
}

// MasterKeyID returns the table property encryption.key-id.
func (m *Metadata) MasterKeyID() string { return m.Properties[MasterKeyProperty] }

// Encrypted reports whether anything marks the table as encrypted, so that
// removing one mark does not pass it off as plain.
func (m *Metadata) Encrypted() bool {
	return m.MasterKeyID() != "" || len(m.Keys) > 0 ||
		slices.ContainsFunc(m.Snapshots, func(s Snapshot) bool { return !s.Key.IsZero() })
}

// Current returns the current snapshot, or nil if the table has none or has lost it.
func (m *Metadata) Current() *Snapshot {
	if m.CurrentSnapshotID == noSnapshot {
		return nil
	}
	return m.ByID(m.CurrentSnapshotID)
}

// Inconsistencies describes the refs whose snapshot is gone, and the snapshots that lead to nothing.
func (m *Metadata) Inconsistencies() (found []string) {
	retained := map[int64]bool{}
	for _, s := range m.Snapshots {
		retained[s.ID] = true
		if loss := s.loss(); loss != "" {
			found = append(found, loss)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Refs)) {
		switch id := m.Refs[name].SnapshotID; {
		case !retained[id]:
			found = append(found, fmt.Sprintf("the ref %q points at snapshot %d, which the metadata file does not have", name, id))
		case name == mainBranch && id != m.CurrentSnapshotID: // Java refuses such a table
			found = append(found, fmt.Sprintf("the ref %q points at snapshot %d, but current-snapshot-id is %d", name, id, m.CurrentSnapshotID))
		}
	}
	return found
}

// ByID returns a snapshot, or nil.
func (m *Metadata) ByID(id int64) *Snapshot {
	for i := range m.Snapshots {
		if m.Snapshots[i].ID == id {
			return &m.Snapshots[i]
		}
	}
	return nil
}
