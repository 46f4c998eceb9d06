package update

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"icefs/internal/table/tablemeta"
)

type (
	// AssertCreate requires that the table does not exist.
	AssertCreate struct{}
	// AssertUUID requires that the table has not been replaced by another.
	AssertUUID struct {
		UUID string `json:"uuid"`
	}
	// AssertRef requires that a branch or tag is at a snapshot or, for nil, that it does not exist.
	AssertRef struct {
		Name       string `json:"ref"`
		SnapshotID *int64 `json:"snapshot-id"`
	}
	// AssertLastFieldID requires that no column has been added.
	AssertLastFieldID struct {
		ID int `json:"last-assigned-field-id"`
	}
	// AssertSchema requires a current schema.
	AssertSchema struct {
		ID int `json:"current-schema-id"`
	}
	// AssertLastPartitionID requires that no partition field has been added.
	AssertLastPartitionID struct {
		ID int `json:"last-assigned-partition-id"`
	}
	// AssertSpec requires a default partition spec.
	AssertSpec struct {
		ID int `json:"default-spec-id"`
	}
	// AssertSortOrder requires a default sort order.
	AssertSortOrder struct {
		ID int `json:"default-sort-order-id"`
	}
)

// RefUnmoved requires that a ref is as meta has it, or lacks it.
func RefUnmoved(meta *tablemeta.Metadata, name string) AssertRef {
	if ref, found := meta.Refs[name]; found {
		return AssertRef{name, &ref.SnapshotID}
	}
	return AssertRef{Name: name}
}

// RefsUnmoved is the nearest that the protocol comes to requiring that nothing has changed since meta.
func RefsUnmoved(meta *tablemeta.Metadata) []Requirement {
	unmoved := []Requirement{RefUnmoved(meta, Main)}
	for _, name := range slices.Sorted(maps.Keys(meta.Refs)) {
		if name != Main {
			unmoved = append(unmoved, RefUnmoved(meta, name))
		}
	}
	return unmoved
}

func (AssertCreate) check(d *document) error {
	if !d.isNew {
		return Unmetf("it exists already")
	}
	return nil
}

func (r AssertUUID) check(d *document) error {
	if !strings.EqualFold(r.UUID, d.base.UUID) {
		return Unmetf("its table-uuid is %.80q, not %.80q", d.base.UUID, r.UUID)
	}
	return nil
}

func (r AssertRef) check(d *document) error {
	if actual := RefUnmoved(d.base, r.Name); actual.state() != r.state() {
		return Unmetf("the ref %.200q is %s, not %s", r.Name, actual.state(), r.state())
	}
	return nil
}

func (r AssertRef) state() string {
	if r.SnapshotID == nil {
		return "absent"
	}
	return fmt.Sprint("at snapshot ", *r.SnapshotID)
}

func (r AssertLastFieldID) check(d *document) error     { return d.require(lastColumnID, r.ID) }
func (r AssertSchema) check(d *document) error          { return d.require(schemas.chosen, r.ID) }
func (r AssertLastPartitionID) check(d *document) error { return d.require(lastPartitionID, r.ID) }
func (r AssertSpec) check(d *document) error            { return d.require(specs.chosen, r.ID) }
func (r AssertSortOrder) check(d *document) error       { return d.require(sortOrders.chosen, r.ID) }

func (d *document) require(member string, want int) error {
	if actual := d.Long(member); actual != int64(want) {
		return Unmetf("its %s is %d, not %d", member, actual, want)
	}
	return nil
}
