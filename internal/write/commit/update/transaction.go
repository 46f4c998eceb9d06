// Package update says what a commit changes, in the words of Iceberg's REST protocol, and makes those changes to a metadata file.
//
// It edits metadata.json only as JSON, because iceberg-go's metadata builder erases each snapshot's key-id, and with it the table.
// The rules are those of Java's builder.
package update

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"icefs/internal/catalog"
	"icefs/internal/table/tablemeta"
)

var (
	// ErrUnmet is the conflict of a transaction that was made for another state of the table. Applying it again cannot help.
	ErrUnmet = fmt.Errorf("%w", catalog.ErrConflict)
	// ErrInvalid says that a transaction is malformed, or would make the table so.
	ErrInvalid = errors.New("the commit is not valid")
)

// Unmetf returns an ErrUnmet with a reason.
func Unmetf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnmet, fmt.Sprintf(format, args...))
}

// Invalidf returns an ErrInvalid with a reason.
func Invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// A Transaction makes all of its updates, in order, if the table meets all of its requirements.
// Its JSON is the body of the protocol's request to commit.
type Transaction struct {
	Requirements []Requirement
	Updates      []Update
}

// A Requirement is something that must be true of the table before the updates.
type Requirement interface{ check(*document) error }

// An Update is one change. It is a value of one of this package's types, never a pointer to one.
type Update interface{ apply(*document) error }

// Require adds requirements.
func (t *Transaction) Require(requirements ...Requirement) {
	t.Requirements = append(t.Requirements, requirements...)
}

// Add adds updates.
func (t *Transaction) Add(updates ...Update) { t.Updates = append(t.Updates, updates...) }

// Creates reports whether the table must not exist yet.
func (t *Transaction) Creates() bool {
	return slices.Contains(t.Requirements, Requirement(AssertCreate{}))
}

// IsEmpty reports whether there are no updates.
func (t *Transaction) IsEmpty() bool { return len(t.Updates) == 0 }

// All returns the updates of one type.
func All[U Update](t *Transaction) (found []U) {
	for _, u := range t.Updates {
		if match, ok := u.(U); ok {
			found = append(found, match)
		}
	}
	return found
}

// A vocabulary has the protocol's names for some types.
type vocabulary[T any] struct {
	// member holds the name, in the JSON.
	member string
	types  map[string]T
}

var requirements = vocabulary[Requirement]{"type", map[string]Requirement{
	"assert-create":                     AssertCreate{},
	"assert-table-uuid":                 AssertUUID{},
	"assert-ref-snapshot-id":            AssertRef{},
	"assert-last-assigned-field-id":     AssertLastFieldID{},
	"assert-current-schema-id":          AssertSchema{},
	"assert-last-assigned-partition-id": AssertLastPartitionID{},
	"assert-default-spec-id":            AssertSpec{},
	"assert-default-sort-order-id":      AssertSortOrder{},
}}

// actions lacks our own updates, so that they are neither sent to a catalog nor taken from an engine.
var actions = vocabulary[Update]{"action", map[string]Update{
	"assign-uuid":                 AssignUUID{},
	"upgrade-format-version":      UpgradeFormatVersion{},
	"set-location":                SetLocation{},
	"set-properties":              SetProperties{},
	"remove-properties":           RemoveProperties{},
	"add-schema":                  AddSchema{},
	"set-current-schema":          SetCurrentSchema{},
	"remove-schemas":              RemoveSchemas{},
	"add-spec":                    AddSpec{},
	"set-default-spec":            SetDefaultSpec{},
	"remove-partition-specs":      RemoveSpecs{},
	"add-sort-order":              AddSortOrder{},
	"set-default-sort-order":      SetDefaultSortOrder{},
	"add-snapshot":                AddSnapshot{},
	"remove-snapshots":            RemoveSnapshots{},
	"set-snapshot-ref":            SetRef{},
	"remove-snapshot-ref":         RemoveRef{},
	"set-statistics":              SetStatistics{},
	"remove-statistics":           RemoveStatistics{},
	"set-partition-statistics":    SetPartitionStatistics{},
	"remove-partition-statistics": RemovePartitionStatistics{},
	"add-encryption-key":          AddKey{},
	"remove-encryption-key":       RemoveKey{},
}}

// Encode returns each requirement and update as JSON. It refuses an update that the protocol lacks.
func (t *Transaction) Encode() (encodedRequirements, encodedUpdates []any, err error) {
	encodedRequirements, err = requirements.encode(t.Requirements)
	if err != nil {
		return nil, nil, err
	}
	encodedUpdates, err = actions.encode(t.Updates)
	return encodedRequirements, encodedUpdates, err
}

// MarshalJSON refuses an update that the protocol lacks.
func (t *Transaction) MarshalJSON() ([]byte, error) {
	required, updates, err := t.Encode()
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string]any{"requirements": required, "updates": updates})
}

// UnmarshalJSON fails with ErrInvalid.
func (t *Transaction) UnmarshalJSON(data []byte) (err error) {
	var request struct{ Requirements, Updates []json.RawMessage }
	if err := json.Unmarshal(data, &request); err != nil {
		return Invalidf("%v", err)
	}
	t.Requirements, err = requirements.decode(request.Requirements)
	if err != nil {
		return err
	}
	t.Updates, err = actions.decode(request.Updates)
	return err
}

func (v vocabulary[T]) encode(items []T) ([]any, error) {
	names := map[reflect.Type]string{}
	for name, example := range v.types {
		names[reflect.TypeOf(example)] = name
	}
	encoded := []any{}
	for _, item := range items {
		name, found := names[reflect.TypeOf(item)]
		if !found {
			return nil, fmt.Errorf("a REST catalog has no way to %v", item)
		}
		data, err := json.Marshal(item)
		if err != nil {
			return nil, Invalidf("%s: %v", name, err)
		}
		object, err := tablemeta.ParseObject(data)
		if err != nil {
			return nil, err
		}
		object.Set(v.member, name)
		encoded = append(encoded, object)
	}
	return encoded, nil
}

func (v vocabulary[T]) decode(encoded []json.RawMessage) (items []T, _ error) {
	for _, data := range encoded {
		object, err := tablemeta.ParseObject(data)
		if err != nil {
			return nil, Invalidf("%v", err)
		}
		name := object.Text(v.member)
		example, found := v.types[name]
		if !found {
			return nil, Invalidf("icefs knows no %s %.80q", v.member, name)
		}
		item := reflect.New(reflect.TypeOf(example))
		if err := json.Unmarshal(data, item.Interface()); err != nil {
			return nil, Invalidf("%s: %v", name, err)
		}
		if member := missingMember(object, item.Elem().Type()); member != "" {
			return nil, Invalidf("%s lacks %s", name, member)
		}
		items = append(items, item.Elem().Interface().(T))
	}
	return items, nil
}

// missingMember keeps an absent number from passing for 0. Only pointers and fields marked omitempty are optional.
func missingMember(object *tablemeta.Object, of reflect.Type) string {
	for i := range of.NumField() {
		field := of.Field(i)
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if options == "" && field.Type.Kind() != reflect.Pointer && !object.Has(name) {
			return name
		}
	}
	return ""
}
