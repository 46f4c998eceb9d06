package tablemeta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/keymeta"
)

const (
	maxSize          = 256 << 20
	maxFormatVersion = 4
	byteOrderMark    = "\uFEFF"
)

// ErrView says that a metadata file is a view's.
var ErrView = errors.New("this is an Iceberg view, which is a stored query and has no files or rows: name a table that it selects from")

// Load reads and parses a metadata file.
func Load(ctx context.Context, s store.Store, name string) (*Metadata, error) {
	data, info, err := store.ReadFile(ctx, s, name, maxSize)
	if err != nil {
		return nil, err
	}
	m, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.URI(name), err)
	}
	m.StoredVersion = info.Version
	return m, nil
}

// ReadRaw returns a metadata file's text, decompressed and not parsed.
func ReadRaw(ctx context.Context, s store.Store, name string) ([]byte, error) {
	data, _, err := store.ReadFile(ctx, s, name, maxSize)
	if err != nil {
		return nil, err
	}
	return decompress(data, maxSize)
}

// IsHalfWritten reports whether a metadata file is not even JSON. One that icefs
// merely cannot use, such as a later format version, may be sound for its writer.
func IsHalfWritten(ctx context.Context, s store.Store, name string) (bool, error) {
	data, _, err := store.ReadFile(ctx, s, name, maxSize)
	if err != nil {
		return false, err
	}
	data, err = decompress(data, maxSize)
	if errors.Is(err, store.ErrTooLarge) {
		return false, err
	}
	return err != nil || !json.Valid(bytes.TrimPrefix(data, []byte(byteOrderMark))), nil
}

// Parse reads table metadata, which may be compressed with gzip or zstd. Its errors have the status
// fault.Corrupt or fault.Unsupported. The result may share memory with data.
func Parse(data []byte) (*Metadata, error) {
	m, err := parse(data, maxSize)
	switch {
	case errors.Is(err, ErrView), errors.Is(err, store.ErrTooLarge):
		return nil, fault.Mark(fault.Unsupported, err)
	case fault.Of(err) == fault.Unsupported:
		return nil, err
	}
	return m, fault.Mark(fault.Corrupt, err)
}

func parse(data []byte, limit int64) (*Metadata, error) {
	data, err := decompress(data, limit)
	if err != nil {
		return nil, fmt.Errorf("cannot decompress the table metadata: %w", err)
	}
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	if err := bound.JSON(data, "schemas"); err != nil {
		return nil, fault.New(fault.Unsupported, "the table metadata is refused: %w", err)
	}
	var doc document
	err = json.Unmarshal(data, &doc)
	// An unknown version comes first: it explains fields of unexpected types.
	if version := doc.FormatVersion; version != nil && *version > maxFormatVersion {
		return nil, fault.New(fault.Unsupported, "format-version %d is not supported: icefs reads versions 1 to %d", *version, maxFormatVersion)
	}
	if doc.ViewUUID != "" {
		return nil, ErrView
	}
	if err != nil {
		return nil, describeJSONError(err)
	}
	if err := doc.check(); err != nil {
		return nil, fmt.Errorf("not valid table metadata: %w", err)
	}
	return doc.metadata(data), nil
}

// ParseDraft reads what icefs has drafted for a new table, which may not have a location yet.
func ParseDraft(data []byte) (*Metadata, error) {
	var doc document
	if err := json.Unmarshal(data, &doc); err != nil {
		return nil, err
	}
	if err := doc.check(); err != nil && !errors.Is(err, errNoLocation) {
		return nil, err
	}
	return doc.metadata(data), nil
}

// describeJSONError speaks of the file, where encoding/json speaks of Go types.
func describeJSONError(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return errors.New("not valid table metadata: it is not a JSON object")
		}
		return fmt.Errorf("not valid table metadata: %s cannot be a JSON %.40s", mismatch.Field, mismatch.Value)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("the table metadata is not valid JSON, at byte %d: %w", syntax.Offset, err)
	}
	return fmt.Errorf("not valid table metadata: %w", err)
}

// document is metadata.json as it is stored.
type document struct {
	FormatVersion       *int              `json:"format-version"`
	UUID                string            `json:"table-uuid"`
	ViewUUID            string            `json:"view-uuid"`
	Location            string            `json:"location"`
	LastUpdatedMS       int64             `json:"last-updated-ms"`
	Properties          textMap           `json:"properties"`
	CurrentSnapshotID   *int64            `json:"current-snapshot-id"`
	Snapshots           []snapshotJSON    `json:"snapshots"`
	Refs                map[string]Ref    `json:"refs"`
	Keys                []entryJSON       `json:"encryption-keys"`
	Statistics          []statisticsJSON  `json:"statistics"`
	PartitionStatistics []statisticsJSON  `json:"partition-statistics"`
	Schema              json.RawMessage   `json:"schema"`
	Schemas             []json.RawMessage `json:"schemas"`
	CurrentSchemaID     *int              `json:"current-schema-id"`
	MetadataLog         []struct {
		File string `json:"metadata-file"`
	} `json:"metadata-log"`
}

type snapshotJSON struct {
	ID             *int64   `json:"snapshot-id"`
	ParentID       *int64   `json:"parent-snapshot-id"`
	SequenceNumber int64    `json:"sequence-number"`
	TimestampMS    int64    `json:"timestamp-ms"`
	ManifestList   string   `json:"manifest-list"`
	Manifests      []string `json:"manifests"`
	Summary        textMap  `json:"summary"`
	SchemaID       *int     `json:"schema-id"`
	keyJSON
}

type statisticsJSON struct {
	SnapshotID int64  `json:"snapshot-id"`
	Path       string `json:"statistics-path"`
	Size       int64  `json:"file-size-in-bytes"`
	keyJSON
}

// keyJSON has every form in which a snapshot or a statistics file gives its key.
type keyJSON struct {
	KeyID  string     `json:"key-id"`
	Inline *entryJSON `json:"encryption-key"`
	Raw    string     `json:"key-metadata"`
}

func (k keyJSON) ref() keymeta.Ref {
	ref := keymeta.Ref{KeyID: k.KeyID, Raw: k.Raw}
	if k.Inline != nil {
		ref.Inline = new(k.Inline.entry())
	}
	return ref
}

type entryJSON struct {
	keymeta.Entry
	Properties textMap `json:"properties"`
}

func (e entryJSON) entry() keymeta.Entry {
	e.Entry.Properties = e.Properties
	return e.Entry
}

// textMap takes a value that is not a string as its JSON text, and leaves out nulls.
type textMap map[string]string

func (t *textMap) UnmarshalJSON(data []byte) error {
	var values map[string]json.RawMessage
	if err := json.Unmarshal(data, &values); err != nil || values == nil {
		return err
	}
	*t = make(textMap, len(values))
	for key, value := range values {
		text := string(value)
		if text == "null" {
			continue
		}
		if value[0] == '"' {
			if err := json.Unmarshal(value, &text); err != nil {
				return err
			}
		}
		(*t)[key] = text
	}
	return nil
}

var errNoLocation = errors.New("it has no location")

// check asks only for what nothing can be read without, so that a damaged table still opens.
func (d *document) check() error {
	switch {
	case d.FormatVersion == nil:
		return errors.New("it has no format-version")
	case *d.FormatVersion < 1:
		return fmt.Errorf("its format-version is %d", *d.FormatVersion)
	}
	for i, snapshot := range d.Snapshots {
		if snapshot.ID == nil {
			return fmt.Errorf("snapshots[%d] has no snapshot-id", i)
		}
	}
	if d.Location == "" && *d.FormatVersion < 4 {
		return errNoLocation
	}
	return nil
}

func (d *document) metadata(raw []byte) *Metadata {
	m := &Metadata{
		FormatVersion: *d.FormatVersion,
		UUID:          d.UUID,
		Location:      d.Location,
		LastUpdatedMS: d.LastUpdatedMS,
		Properties:    d.Properties,
		Snapshots:     make([]Snapshot, len(d.Snapshots)),
		Keys:          make([]keymeta.Entry, len(d.Keys)),
		Raw:           raw,
	}
	m.CurrentSnapshotID, m.Refs = d.refs()
	m.CurrentSchemaID, m.Schemas = d.schemas()
	for i, s := range d.Snapshots {
		m.Snapshots[i] = Snapshot{
			ID: *s.ID, ParentID: s.ParentID, SequenceNumber: s.SequenceNumber, TimestampMS: s.TimestampMS,
			ManifestList: s.ManifestList, Manifests: s.Manifests, Summary: s.Summary, SchemaID: s.SchemaID, Key: s.ref(),
		}
	}
	for i, key := range d.Keys {
		m.Keys[i] = key.entry()
	}
	for _, s := range append(d.Statistics, d.PartitionStatistics...) {
		m.Statistics = append(m.Statistics, Statistics{SnapshotID: s.SnapshotID, Path: s.Path, Size: s.Size, Key: s.ref()})
	}
	for _, entry := range d.MetadataLog {
		m.MetadataLog = append(m.MetadataLog, entry.File)
	}
	return m
}

// refs fills in the main branch and the current snapshot, each from the other.
func (d *document) refs() (current int64, refs map[string]Ref) {
	current = noSnapshot
	refs = d.Refs
	if refs == nil {
		refs = map[string]Ref{}
	}
	main, hasMain := refs[mainBranch]
	if d.CurrentSnapshotID != nil {
		current = *d.CurrentSnapshotID
	} else if hasMain {
		current = main.SnapshotID
	}
	if !hasMain && current != noSnapshot {
		refs[mainBranch] = Ref{current, "branch"}
	}
	return current, refs
}

// schemas falls back on version 1's lone schema.
func (d *document) schemas() (current int, schemas []json.RawMessage) {
	var lone *struct {
		ID int `json:"schema-id"`
	}
	schemas = d.Schemas
	if json.Unmarshal(d.Schema, &lone) == nil && lone != nil {
		current = lone.ID
		if len(schemas) == 0 {
			return current, []json.RawMessage{d.Schema}
		}
	}
	if d.CurrentSchemaID != nil {
		current = *d.CurrentSchemaID
	}
	return current, schemas
}
