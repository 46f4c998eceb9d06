package tablemeta

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// Differences names the members in which m means something else than what a
// REST catalog answered. A server writes its answer anew, so order and spelling
// do not count, and neither does what servers are known to add or leave out.
func (m *Metadata) Differences(answer *Metadata) (members []string, err error) {
	if bytes.Equal(m.Raw, answer.Raw) {
		return nil, nil
	}
	stored, err := parseTree(m.Raw)
	if err != nil {
		return nil, err
	}
	answered, err := parseTree(answer.Raw)
	if err != nil {
		return nil, fmt.Errorf("the catalog's answer cannot be compared: %w", err)
	}
	// Older Java servers answer as if the load were a commit.
	ignored := []string{"last-updated-ms", "metadata-log"}
	for _, name := range []string{"statistics", "partition-statistics", "snapshot-log"} {
		if answered.values[name] == nil {
			ignored = append(ignored, name)
		}
	}
	ignoredInSnapshots := []string{"added-rows"}
	if len(answer.Keys) == 0 && !slices.ContainsFunc(answer.Snapshots, func(s Snapshot) bool { return !s.Key.IsZero() }) {
		ignored = append(ignored, "encryption-keys") // the server may not know of keys
		ignoredInSnapshots = append(ignoredInSnapshots, "key-id")
	}
	properties := asObject(answered.values["properties"])
	properties.names = slices.DeleteFunc(properties.names, func(name string) bool {
		_, isStored := m.Properties[name]
		return !isStored && !decidesReading(name)
	})
	meaning := func(tree *treeObject, of *Metadata) *treeObject {
		if refs := asObject(tree.values["refs"]); len(refs.names) == 0 {
			tree.drop("refs")
		}
		tree = new(javaFormer).table(tree, of.FormatVersion)
		tree.drop(ignored...)
		for _, snapshot := range tree.list("snapshots") {
			asObject(snapshot).drop(ignoredInSnapshots...)
		}
		sortMembers(tree)
		return tree
	}
	stored, answered = meaning(stored, m), meaning(answered, answer)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(stored.names, answered.names)))) {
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
	case *treeObject:
		slices.Sort(value.names)
		slices.SortFunc(value.list("identifier-field-ids"), func(a, b any) int { return bytes.Compare(appendTree(nil, a), appendTree(nil, b)) })
		for _, item := range value.values {
			sortMembers(item)
		}
	}
}

// itemTexts returns the JSON of a table's member, or of each of its items, in an order that depends only on meaning.
func itemTexts(table *treeObject, name string) (texts []string) {
	items, isList := table.values[name].([]any)
	if !isList || name == "snapshot-log" {
		items = []any{table.values[name]}
	}
	for _, item := range items {
		texts = append(texts, string(appendTree(nil, item)))
	}
	slices.Sort(texts)
	return texts
}
