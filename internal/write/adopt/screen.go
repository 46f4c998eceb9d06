package adopt

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
)

// onDraft leaves out what the staging of a table has settled.
func onDraft(tx *update.Transaction) *update.Transaction {
	return &update.Transaction{Updates: slices.DeleteFunc(slices.Clone(tx.Updates), func(u update.Update) bool {
		switch u.(type) {
		case update.AssignUUID, update.UpgradeFormatVersion:
			return true
		}
		return false
	})}
}

// forTable returns the engine's transaction without what concerns only the view, and refuses what would unprotect the table.
// Its snapshots are still the engine's.
func (a *adoption) forTable(meta *tablemeta.Metadata) (*update.Transaction, error) {
	tx := new(update.Transaction)
	for _, r := range a.tx.Requirements {
		if asserted, isUUID := r.(update.AssertUUID); !isUUID {
			tx.Require(r)
		} else if !strings.EqualFold(asserted.UUID, a.UUID) {
			return nil, update.Unmetf("its table-uuid is %s, not %.80q", a.UUID, asserted.UUID)
		}
	}
	for _, u := range a.tx.Updates {
		kept, err := a.screen(meta, u)
		if err != nil {
			return nil, err
		}
		if kept != nil {
			tx.Add(kept)
		}
	}
	return tx, nil
}

// screen returns nil for an update that the table does without.
func (a *adoption) screen(meta *tablemeta.Metadata, u update.Update) (update.Update, error) {
	switch u := u.(type) {
	case update.AssignUUID:
		return nil, refuseUnless(strings.EqualFold(u.UUID, a.UUID), "a table's UUID cannot change")
	case update.UpgradeFormatVersion:
		return nil, refuseUnless(u.Version == meta.FormatVersion, keepsVersion)
	case update.SetLocation:
		return nil, refuseUnless(store.SamePlace(u.Location, a.Location), "a table's location cannot change through a mount")
	case update.AddKey, update.RemoveKey:
		return nil, update.Invalidf("icefs manages the table's encryption keys itself")
	case update.SetStatistics:
		a.discardStatistics(u.File)
		return nil, nil
	case update.SetPartitionStatistics:
		a.discardStatistics(u.File)
		return nil, nil
	case update.SetProperties:
		return a.screenProperties(meta, u)
	case update.RemoveProperties:
		for _, name := range u.Removals {
			if _, isSet := meta.Properties[name]; isSet {
				if err := checkProperty(name); err != nil {
					return nil, err
				}
			}
		}
	}
	return u, nil
}

// discardStatistics lets a file go with the commit's others. Java cannot read it encrypted, it must not be stored plain, and no query needs it.
func (a *adoption) discardStatistics(description json.RawMessage) {
	if file, err := tablemeta.ParseObject(description); err == nil {
		_, _ = a.resolve(file.Text("statistics-path")) // one that lies elsewhere is not ours to delete
	}
}

const keepsVersion = "an encrypted table keeps format version 3"

func refuseUnless(isAllowed bool, why string) error {
	if isAllowed {
		return nil
	}
	return update.Invalidf("%s", why)
}

// screenProperties passes over those that an engine only repeats, as it does when it replaces a table.
func (a *adoption) screenProperties(meta *tablemeta.Metadata, u update.SetProperties) (update.Update, error) {
	changed := maps.Clone(u.Updates)
	maps.DeleteFunc(changed, func(name, value string) bool {
		old, isSet := meta.Properties[name]
		return isSet && old == value && checkProperty(name) != nil ||
			placeProperty.MatchString(name) && a.isInView(value) || name == "format-version" && value == "3"
	})
	if _, isSet := changed["format-version"]; isSet {
		return nil, update.Invalidf(keepsVersion)
	}
	if len(changed) == 0 {
		return nil, nil
	}
	return update.SetProperties{Updates: changed}, CheckProperties(changed)
}

func (a *adoption) isInView(text string) bool {
	return strings.Contains(text, store.Recorded(a.Location))
}

var placeProperty = regexp.MustCompile(`^write\.(.*\.path|location-provider\.impl)$`)

// CheckProperties refuses the table properties that an engine may not set.
func CheckProperties(properties map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if err := checkProperty(name); err != nil {
			return err
		}
	}
	return nil
}

func checkProperty(name string) error {
	switch {
	case strings.HasPrefix(name, "encryption."):
		return update.Invalidf("the property %.200q cannot change through a mount, which encrypts by itself: `icefs rekey` changes the master key", name)
	case placeProperty.MatchString(name):
		return update.Invalidf("the property %.200q cannot change through a mount, because it would put the table's files elsewhere", name)
	}
	return nil
}
