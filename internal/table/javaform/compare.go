package javaform

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"icefs/internal/table/tablemeta"
)

// Differences names the members in which m means something else than what a
// REST catalog answered. A server writes its answer anew, so order and formatting
// do not count, and neither does what servers are known to add or leave out.
func Differences(m, answer *tablemeta.Metadata) (members []string, err error) {
	if bytes.Equal(m.Raw, answer.Raw) {
		return nil, nil
	}
	stored, err := tablemeta.ParseTree(m.Raw)
	if err != nil {
		return nil, err
	}
	answered, err := tablemeta.ParseTree(answer.Raw)
	if err != nil {
		return nil, fmt.Errorf("the catalog's answer cannot be compared: %w", err)
	}
	// Older Java servers answer as if the load were a commit.
	ignored := []string{"last-updated-ms", "metadata-log"}
	for _, name := range []string{"statistics", "partition-statistics", "snapshot-log"} {
		if answered.Value(name) == nil {
			ignored = append(ignored, name)
		}
	}
	ignoredInSnapshots := []string{"added-rows"}
	if len(answer.Keys) == 0 && !slices.ContainsFunc(answer.Snapshots, func(s tablemeta.Snapshot) bool { return !s.Key.IsZero() }) {
		ignored = append(ignored, "encryption-keys") // the server may not know of keys
		ignoredInSnapshots = append(ignoredInSnapshots, "key-id")
	}
	properties := asObject(answered.Value("properties"))
	properties.Delete(slices.DeleteFunc(properties.Keys(), func(name string) bool {
		_, isStored := m.Properties[name]
		return isStored || decidesReading(name)
	})...)
	meaning := func(tree *object, of *tablemeta.Metadata) *object {
		if refs := asObject(tree.Value("refs")); len(refs.Keys()) == 0 {
			tree.Delete("refs")
		}
		tree = new(former).table(tree, of.FormatVersion)
		tree.Delete(ignored...)
		for _, snapshot := range listOf(tree, "snapshots") {
			asObject(snapshot).Delete(ignoredInSnapshots...)
		}
		sortMembers(tree)
		return tree
	}
	stored, answered = meaning(stored, m), meaning(answered, answer)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(stored.Keys(), answered.Keys())))) {
		if !slices.Equal(itemTexts(stored, name), itemTexts(answered, name)) {
			members = append(members, name)
		}
	}
	return members, nil
}

// decidesReading recognises the properties that the stored file must not lack. A server may add others.
func decidesReading(property string) bool {
	return strings.HasPrefix(property, "encryption.") || strings.HasPrefix(property, "schema.") || strings.HasSuffix(property, ".path")
}

func sortMembers(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			sortMembers(item)
		}
	case *object:
		value.SortKeys(strings.Compare)
		slices.SortFunc(listOf(value, "identifier-field-ids"), func(a, b any) int { return bytes.Compare(tablemeta.AppendTree(nil, a), tablemeta.AppendTree(nil, b)) })
		for _, name := range value.Keys() {
			sortMembers(value.Value(name))
		}
	}
}

// itemTexts returns the JSON of a table's member, or of each of its items, in an order that depends only on meaning.
func itemTexts(table *object, name string) (texts []string) {
	items, isList := table.Value(name).([]any)
	if !isList || name == "snapshot-log" {
		items = []any{table.Value(name)}
	}
	for _, item := range items {
		texts = append(texts, string(tablemeta.AppendTree(nil, item)))
	}
	slices.Sort(texts)
	return texts
}
