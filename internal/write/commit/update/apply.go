package update

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
)

// writtenVersion is the newest format version that icefs writes, and the first with encryption.
const writtenVersion = 3

// blankTable is what the updates that create a table build on.
const blankTable = `{"format-version":2,"last-sequence-number":0,"last-column-id":0,"schemas":[],"partition-specs":[],` +
	`"last-partition-id":999,"sort-orders":[],"properties":{},"current-snapshot-id":-1,"refs":{},"snapshots":[]}`

// A document is a metadata file while updates are applied to it. Its snapshots and keys can fill tens of
// megabytes, and one commit can change each of them, so those changes are gathered and then made in one pass.
type document struct {
	*tablemeta.Object
	base  *tablemeta.Metadata
	isNew bool
	// updatedMS becomes last-updated-ms.
	updatedMS int64
	// logLimit is how many entries metadata-log may keep, or nil to go by the table's properties.
	logLimit *int

	// lastAdded has the id of the schema, the spec and the sort order that were added last.
	lastAdded     map[definitions]int
	layoutChanged bool

	snapshotChanges
	keyChanges
}

// A MetadataLogEntry has its members in Java's order.
type MetadataLogEntry struct {
	TimestampMS int64  `json:"timestamp-ms"`
	File        string `json:"metadata-file"`
}

// Apply returns the metadata file that follows base, which is nil for a table that does not exist yet.
// previous is where the table records base, and is logged unless it is "". The error is ErrUnmet or ErrInvalid, unless base is damaged.
func (t *Transaction) Apply(base *tablemeta.Metadata, previous string, nowMS int64) ([]byte, error) {
	d, err := newDocument(base, nowMS)
	if err != nil {
		return nil, err
	}
	if d.isNew && !t.Creates() {
		return nil, Unmetf("it does not exist")
	}
	for _, requirement := range t.Requirements {
		if err := requirement.check(d); err != nil {
			return nil, cmp.Or(d.Err(), err)
		}
	}
	for _, u := range t.Updates {
		if err := u.apply(d); err != nil {
			return nil, cmp.Or(d.Err(), err)
		}
	}
	if err := d.checkLayout(); err != nil {
		return nil, err
	}
	if d.isNew {
		d.SetDefault("table-uuid", uuid.NewString())
	}
	d.writeSnapshots()
	d.writeSnapshotLog()
	d.writeKeys()
	d.writeMetadataLog(previous)
	d.Set("last-updated-ms", d.updatedMS)
	return d.MarshalJSON()
}

func newDocument(base *tablemeta.Metadata, nowMS int64) (d *document, err error) {
	d = &document{base: base, isNew: base == nil, updatedMS: nowMS, lastAdded: map[definitions]int{}}
	if d.isNew {
		d.base = &tablemeta.Metadata{Raw: []byte(blankTable), CurrentSnapshotID: noSnapshot}
		d.layoutChanged = true
	}
	d.snapshotChanges = newSnapshotChanges(d.base)
	d.keyChanges = keyChanges{stored: KeysByID(d.base.Keys), changedKeys: map[string]*keymeta.Entry{}, inlineKeys: map[string]keymeta.Entry{}}
	d.Object, err = tablemeta.ParseObject(d.base.Raw)
	return d, err
}

func (d *document) version() int { return int(d.Long("format-version")) }

// LogLimitProperty says how many entries metadata-log keeps.
const LogLimitProperty = "write.metadata.previous-versions-max"

// LogLimit reads a value of LogLimitProperty as Java does.
func LogLimit(value string) int {
	limit, err := strconv.Atoi(value)
	if err != nil {
		return 100
	}
	return max(limit, 1)
}

func (d *document) writeMetadataLog(previous string) {
	if previous == "" {
		return
	}
	var properties map[string]any // some writers leave numbers unquoted
	d.Get("properties", &properties)
	limit := LogLimit(fmt.Sprint(properties[LogLimitProperty]))
	if d.logLimit != nil {
		limit = min(limit, *d.logLimit)
	}
	var log []json.RawMessage
	d.Get("metadata-log", &log)
	log = append(log, tablemeta.JSON(MetadataLogEntry{d.base.LastUpdatedMS, previous}))
	d.Set("metadata-log", log[max(len(log)-limit, 0):])
}

type (
	// AssignUUID gives a new table its identity.
	AssignUUID struct {
		UUID string `json:"uuid"`
	}
	// UpgradeFormatVersion never lowers the version.
	UpgradeFormatVersion struct {
		Version int `json:"format-version"`
	}
	// SetLocation moves no file.
	SetLocation struct {
		Location string `json:"location"`
	}
	// SetProperties also sets them in a Hive metastore.
	SetProperties struct {
		Updates map[string]string `json:"updates"`
	}
	// RemoveProperties passes over those that are not set.
	RemoveProperties struct {
		Removals []string `json:"removals"`
	}
	// CutMetadataLog is our own. It keeps only the newest entries of metadata-log, of which the first is for the file that the
	// commit replaces. No entry goes while an older one stays, because a writer whose answer was lost looks there for its commit.
	CutMetadataLog struct{ Keep int }
)

func (u AssignUUID) apply(d *document) error {
	id, err := uuid.Parse(u.UUID)
	if err != nil {
		return Invalidf("%.80q is not a UUID", u.UUID)
	}
	if known, err := uuid.Parse(d.base.UUID); err == nil && known != id {
		return Invalidf("a table's UUID cannot change")
	}
	d.Set("table-uuid", u.UUID)
	return nil
}

func (u UpgradeFormatVersion) apply(d *document) error {
	switch from := d.version(); {
	case u.Version == from:
		return nil
	case from != 2 || u.Version != writtenVersion:
		return Invalidf("icefs cannot change format version %d to %d, only 2 to 3", from, u.Version)
	}
	d.Set("format-version", u.Version)
	d.Set(nextRowID, 0)
	return nil
}

func (u SetLocation) apply(d *document) error {
	if u.Location == "" {
		return Invalidf("the location is empty")
	}
	d.Set("location", u.Location)
	return nil
}

func (u SetProperties) apply(d *document) error {
	d.SetDefault("properties", struct{}{})
	d.Edit("properties", func(properties *tablemeta.Object) {
		for _, name := range slices.Sorted(maps.Keys(u.Updates)) {
			properties.Set(name, u.Updates[name])
		}
	})
	return nil
}

func (u RemoveProperties) apply(d *document) error {
	d.Edit("properties", func(properties *tablemeta.Object) { properties.Delete(u.Removals...) })
	return nil
}

func (u CutMetadataLog) apply(d *document) error {
	d.logLimit = new(max(u.Keep, 0))
	return nil
}

func (CutMetadataLog) String() string { return "drop entries from metadata-log" }

// NewTable returns the transaction that creates an unsorted table of format version 3. spec is a partition spec, as an object.
func NewTable(schema, spec json.RawMessage, properties map[string]string) *Transaction {
	t := &Transaction{Requirements: []Requirement{AssertCreate{}}}
	t.Add(UpgradeFormatVersion{writtenVersion})
	t.Add(AddSchema{Schema: schema}, SetCurrentSchema{LastAdded})
	t.Add(AddSpec{spec}, SetDefaultSpec{LastAdded})
	t.Add(AddSortOrder{json.RawMessage(`{"order-id":0,"fields":[]}`)}, SetDefaultSortOrder{LastAdded})
	if len(properties) > 0 {
		t.Add(SetProperties{properties})
	}
	return t
}
