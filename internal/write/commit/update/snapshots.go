package update

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"icefs/internal/table/tablemeta"
)

// The branch whose head is the current snapshot, and the types of refs.
const (
	Main   = "main"
	Branch = "branch"
	Tag    = "tag"
)

const (
	noSnapshot         = -1
	lastSequenceNumber = "last-sequence-number"
	nextRowID          = "next-row-id"
	// maxCounter leaves sequence numbers and row ids room to grow.
	maxCounter = math.MaxInt64 / 2
)

// A Snapshot has its members in Java's order.
type Snapshot struct {
	SequenceNumber int64             `json:"sequence-number"`
	ID             int64             `json:"snapshot-id"`
	ParentID       *int64            `json:"parent-snapshot-id,omitempty"`
	TimestampMS    int64             `json:"timestamp-ms"`
	Summary        *tablemeta.Object `json:"summary,omitempty"`
	ManifestList   string            `json:"manifest-list"`
	SchemaID       *int              `json:"schema-id,omitempty"`
	FirstRowID     *int64            `json:"first-row-id,omitempty"`
	AddedRows      *int64            `json:"added-rows,omitempty"`
	KeyID          string            `json:"key-id,omitempty"`
}

type (
	// AddSnapshot puts the snapshot on no branch. It is a conflict if its sequence number or its row ids are taken.
	AddSnapshot struct {
		Snapshot Snapshot `json:"snapshot"`
	}
	// RemoveSnapshots also removes their statistics, and the refs that point at them. Their keys stay.
	RemoveSnapshots struct {
		IDs []int64 `json:"snapshot-ids"`
	}
	// SetRef makes or replaces a branch or a tag. MoveRef keeps its retention.
	SetRef struct {
		Name             string `json:"ref-name"`
		SnapshotID       int64  `json:"snapshot-id"`
		Type             string `json:"type"`
		MinSnapshots     *int64 `json:"min-snapshots-to-keep,omitempty"`
		MaxSnapshotAgeMS *int64 `json:"max-snapshot-age-ms,omitempty"`
		MaxRefAgeMS      *int64 `json:"max-ref-age-ms,omitempty"`
	}
	// RemoveRef removes no snapshot.
	RemoveRef struct {
		Name string `json:"ref-name"`
	}
)

// MoveRef points a ref of meta at another snapshot, with its type and retention as they are. A new ref is a branch.
func MoveRef(meta *tablemeta.Metadata, name string, snapshotID int64) (SetRef, error) {
	var stored struct{ Refs map[string]SetRef }
	err := json.Unmarshal(meta.Raw, &stored)
	ref := stored.Refs[name]
	ref.Name = name
	ref.SnapshotID = snapshotID
	ref.Type = strings.ToLower(ref.Type)
	if name == Main || ref.Type != Tag {
		ref.Type = Branch
	}
	return ref, err
}

// Counters are what the next snapshot of a table of format version 3 builds on.
type Counters struct {
	LastSequenceNumber, NextRowID int64
	SpecID                        int
}

// CountersOf fails for a table that lacks them.
func CountersOf(meta *tablemeta.Metadata) (c Counters, err error) {
	members := meta.Members()
	read := func(member string, into *int64) error {
		value, err := strconv.ParseInt(string(members[member]), 10, 64)
		if err != nil || value < 0 || value > maxCounter {
			return fmt.Errorf("it has no valid %s, which format version 3 requires: restore it", member)
		}
		*into = value
		return nil
	}
	err = cmp.Or(read(lastSequenceNumber, &c.LastSequenceNumber), read(nextRowID, &c.NextRowID))
	if spec := members[specs.chosen]; err == nil && spec != nil {
		err = json.Unmarshal(spec, &c.SpecID)
	}
	return c, err
}

type snapshotLogEntry struct {
	TimestampMS int64 `json:"timestamp-ms"`
	ID          int64 `json:"snapshot-id"`
}

type snapshotChanges struct {
	// retained has the ids of the snapshots that the table has by now, and removed those that it has lost.
	retained, removed map[int64]bool
	added             []Snapshot
	// keyIDs has the new key-id of some snapshots.
	keyIDs map[int64]string
	// heads has the snapshot of each ref, and mainMoves each that became current.
	heads     map[string]int64
	mainMoves []snapshotLogEntry
}

func newSnapshotChanges(base *tablemeta.Metadata) snapshotChanges {
	c := snapshotChanges{retained: map[int64]bool{}, removed: map[int64]bool{}, keyIDs: map[int64]string{}, heads: map[string]int64{}}
	for _, s := range base.Snapshots {
		c.retained[s.ID] = true
	}
	for name, ref := range base.Refs {
		c.heads[name] = ref.SnapshotID
	}
	return c
}

func (c *snapshotChanges) addedWith(id int64) *Snapshot {
	for i, s := range c.added {
		if s.ID == id {
			return &c.added[i]
		}
	}
	return nil
}

func (u AddSnapshot) apply(d *document) error {
	s := u.Snapshot
	if err := s.Check(d.version()); err != nil {
		return err
	}
	if d.retained[s.ID] {
		return Unmetf("it has a snapshot %d already", s.ID)
	}
	last := d.Long(lastSequenceNumber)
	if s.SequenceNumber <= last && s.ParentID != nil {
		return Unmetf("snapshot %d has the sequence number %d, and the table has reached %d", s.ID, s.SequenceNumber, last)
	}
	d.Set(lastSequenceNumber, max(last, s.SequenceNumber))
	if d.version() >= 3 {
		if next := d.Long(nextRowID); *s.FirstRowID < next {
			return Unmetf("the row ids of snapshot %d begin at %d, and the table has reached %d", s.ID, *s.FirstRowID, next)
		}
		d.Set(nextRowID, *s.FirstRowID+*s.AddedRows)
	}
	d.retained[s.ID] = true
	d.added = append(d.added, s)
	d.updatedMS = max(d.updatedMS, s.TimestampMS)
	return nil
}

// Check refuses a snapshot that is malformed for a format version.
func (s Snapshot) Check(version int) error {
	isCounter := func(n *int64) bool { return n != nil && *n >= 0 && *n <= maxCounter }
	switch {
	case version < 2:
		return Invalidf("icefs adds snapshots only from format version 2 on")
	case s.ID == 0 || s.ID == noSnapshot || s.TimestampMS <= 0 || s.ManifestList == "" || !isCounter(&s.SequenceNumber):
		return Invalidf("a snapshot needs a snapshot-id, a sequence-number, a timestamp-ms and a manifest-list")
	case version >= 3 && (!isCounter(s.FirstRowID) || !isCounter(s.AddedRows)):
		return Invalidf("snapshot %d needs a first-row-id and added-rows", s.ID)
	case s.Summary != nil && json.Unmarshal(tablemeta.JSON(s.Summary), new(map[string]string)) != nil:
		return Invalidf("the summary of snapshot %d has a value that is not a string", s.ID)
	}
	return nil
}

func (u RemoveSnapshots) apply(d *document) error {
	for _, id := range u.IDs {
		if d.retained[id] {
			d.removed[id] = true
		}
		delete(d.retained, id)
	}
	d.added = slices.DeleteFunc(d.added, func(s Snapshot) bool { return !d.retained[s.ID] })
	for name, head := range d.heads {
		if d.removed[head] && !d.retained[head] {
			d.removeRef(name)
		}
	}
	return nil
}

func (u SetRef) apply(d *document) error {
	if err := u.check(); err != nil {
		return err
	}
	if !d.retained[u.SnapshotID] {
		return Invalidf("the ref %.200q cannot point at snapshot %d, which the table does not have", u.Name, u.SnapshotID)
	}
	d.SetDefault("refs", d.base.Refs)
	d.SetDefault("refs", struct{}{})
	d.Edit("refs", func(refs *tablemeta.Object) {
		refs.SetDefault(u.Name, struct{}{})
		refs.Edit(u.Name, func(ref *tablemeta.Object) {
			before := tablemeta.JSON(ref)
			u.writeInto(ref)
			if u.Name == Main && (!bytes.Equal(before, tablemeta.JSON(ref)) || d.Long("current-snapshot-id") != u.SnapshotID) {
				d.makeCurrent(u.SnapshotID)
			}
		})
	})
	d.heads[u.Name] = u.SnapshotID
	return nil
}

func (u SetRef) check() error {
	isBad := func(limit *int64) bool { return limit != nil && *limit <= 0 }
	switch {
	case u.Name == "" || u.Type != Branch && u.Type != Tag:
		return Invalidf("a ref needs a name, and the type branch or tag")
	case u.Type == Tag && u.Name == Main:
		return Invalidf("main must be a branch")
	case u.Type == Tag && (u.MinSnapshots != nil || u.MaxSnapshotAgeMS != nil):
		return Invalidf("the tag %.200q cannot keep other snapshots than its own", u.Name)
	case isBad(u.MinSnapshots) || isBad(u.MaxSnapshotAgeMS) || isBad(u.MaxRefAgeMS):
		return Invalidf("the retention of %.200q must be above 0", u.Name)
	}
	return nil
}

// writeInto keeps the members that icefs does not know.
func (u SetRef) writeInto(ref *tablemeta.Object) {
	ref.Set("snapshot-id", u.SnapshotID)
	ref.Set("type", u.Type)
	setOrDelete := func(member string, value *int64) {
		if value == nil {
			ref.Delete(member)
		} else {
			ref.Set(member, value)
		}
	}
	setOrDelete("min-snapshots-to-keep", u.MinSnapshots)
	setOrDelete("max-snapshot-age-ms", u.MaxSnapshotAgeMS)
	setOrDelete("max-ref-age-ms", u.MaxRefAgeMS)
}

func (d *document) makeCurrent(id int64) {
	move := snapshotLogEntry{d.updatedMS, id}
	if s := d.addedWith(id); s != nil {
		move.TimestampMS = s.TimestampMS
	}
	d.mainMoves = append(d.mainMoves, move)
	d.Set("current-snapshot-id", id)
}

func (u RemoveRef) apply(d *document) error {
	d.removeRef(u.Name)
	return nil
}

func (d *document) removeRef(name string) {
	delete(d.heads, name)
	d.Edit("refs", func(refs *tablemeta.Object) { refs.Delete(name) })
	if name == Main && d.version() >= 3 {
		d.Set("current-snapshot-id", nil)
	} else if name == Main {
		d.Set("current-snapshot-id", noSnapshot)
	}
}

func (d *document) writeSnapshots() {
	if len(d.removed)+len(d.keyIDs) > 0 {
		d.Filter("snapshots", func(s *tablemeta.Object) bool {
			id := s.Long("snapshot-id")
			if keyID, found := d.keyIDs[id]; found {
				s.Set("key-id", keyID)
			}
			return !d.removed[id]
		})
	}
	if len(d.removed) > 0 {
		for _, member := range []string{"statistics", "partition-statistics"} {
			d.Filter(member, func(file *tablemeta.Object) bool { return !d.removed[file.Long("snapshot-id")] })
		}
	}
	for _, s := range d.added {
		d.Append("snapshots", s)
	}
}

// writeSnapshotLog leaves out the snapshots that were current only within this commit. Where a snapshot is gone it also
// drops all that came before, or a query for a time when that one was current would get an older one.
func (d *document) writeSnapshotLog() {
	if len(d.removed)+len(d.mainMoves) == 0 {
		return
	}
	var stored []snapshotLogEntry
	d.Get("snapshot-log", &stored)
	log := []snapshotLogEntry{}
	for i, entry := range slices.Concat(stored, d.mainMoves) {
		if i >= len(stored) && len(log) > 0 { // Java refuses a log that runs backwards
			entry.TimestampMS = max(entry.TimestampMS, log[len(log)-1].TimestampMS)
		}
		switch {
		case !d.retained[entry.ID] && len(d.removed) > 0:
			log = log[:0]
		case d.addedWith(entry.ID) == nil || entry.ID == d.heads[Main]:
			log = append(log, entry)
		}
	}
	d.Set("snapshot-log", log)
}
