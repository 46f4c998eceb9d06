// Package javaload says why Iceberg for Java would not load a metadata file that icefs reads.
// Refs to snapshots that are gone are left to tablemeta's Inconsistencies.
package javaload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"icefs/internal/table/tablemeta"
)

// A Refusal is one reason.
type Refusal struct {
	// OfForm says that a field is absent or written otherwise than Java wants, as some writers do
	// and other readers allow. Otherwise the file contradicts itself.
	OfForm bool
	Reason string
}

// maxRefusals keeps a fault that each snapshot repeats from hiding the other findings.
const maxRefusals = 10

type checker struct {
	meta          *tablemeta.Metadata
	refusals      []Refusal
	ofForm, other int
}

func (c *checker) malformed(format string, args ...any) {
	c.ofForm++
	if c.ofForm <= maxRefusals {
		c.refusals = append(c.refusals, Refusal{true, fmt.Sprintf(format, args...)})
	}
}

func (c *checker) contradictory(format string, args ...any) {
	c.other++
	if c.other <= maxRefusals {
		c.refusals = append(c.refusals, Refusal{false, fmt.Sprintf(format, args...)})
	}
}

// Refusals returns the first few reasons of each sort.
func Refusals(meta *tablemeta.Metadata) []Refusal {
	c := &checker{meta: meta}
	members := meta.Members()
	root := object{c: c, members: map[string]any{}}
	for name, member := range members {
		if (name == "schemas" || name == "encryption-keys") && member[0] == '[' { // they can be huge together, and are decoded one by one
			root.members[name] = []any{}
		} else {
			root.members[name] = decode(member)
		}
	}
	c.checkRoot(root)
	c.checkSnapshots(root)
	c.checkLog(root, "snapshot-log", fields{"timestamp-ms": long, "snapshot-id": long})
	c.checkLog(root, "metadata-log", fields{"timestamp-ms": long, "metadata-file": text})
	c.checkRefs(root)
	c.checkKeys(root, members["encryption-keys"])
	c.checkStatistics(root)
	current := c.checkSchemas(root)
	c.checkSpecs(root, current)
	c.checkSortOrders(root, current)
	return c.refusals
}

func (c *checker) checkRoot(root object) {
	wanted := fields{
		"last-updated-ms": long, "last-column-id": integer, "current-snapshot-id": long | orNull, "properties": textMap | orAbsent,
		"snapshots": list | orAbsent, "refs": dictionary | orAbsent, "encryption-keys": list | orAbsent,
		"statistics": list | orAbsent, "partition-statistics": list | orAbsent,
	}
	if c.meta.FormatVersion > 1 {
		maps.Copy(wanted, fields{"table-uuid": text, "last-sequence-number": long, "last-partition-id": integer})
	}
	if c.meta.FormatVersion > 2 {
		wanted["next-row-id"] = long
	}
	for _, names := range [][3]string{
		{"schemas", "current-schema-id", "schema"}, {"partition-specs", "default-spec-id", "partition-spec"}, {"sort-orders", "default-sort-order-id"},
	} {
		switch all, chosen, lone := names[0], names[1], names[2]; {
		case c.meta.FormatVersion > 1 || root.has(all):
			wanted[all], wanted[chosen] = list, integer
		case lone != "":
			wanted[lone] = anything
		}
	}
	root.expect(wanted)
}

// unique returns a function that reports an id that it is given twice.
func unique[ID comparable](c *checker, what string) func(ID) {
	seen := map[ID]bool{}
	return func(id ID) {
		if seen[id] {
			c.contradictory("two %s %.100q", what, fmt.Sprint(id))
		}
		seen[id] = true
	}
}

func (c *checker) checkSnapshots(root object) {
	last, hasLast := root.number("last-sequence-number")
	if c.meta.FormatVersion == 1 {
		last, hasLast = 0, true
	}
	addID := unique[int64](c, "snapshots have the id")
	for _, s := range c.meta.Snapshots {
		addID(s.ID)
		if hasLast && s.SequenceNumber > last {
			c.contradictory("snapshot %d has the sequence number %d, but the table's last one is %d", s.ID, s.SequenceNumber, last)
		}
	}
	for _, s := range root.objects("snapshots") {
		s.expect(fields{
			"timestamp-ms": long, "sequence-number": long | orAbsent, "parent-snapshot-id": long | orAbsent, "summary": textMap | orAbsent,
			"manifest-list": text | orAbsent, "schema-id": integer | orNull, "first-row-id": long | orNull, "added-rows": long | orNull,
		})
		first, hasFirst := s.number("first-row-id")
		switch added, hasAdded := s.number("added-rows"); {
		case first < 0 || added < 0:
			c.contradictory("%s has a negative first-row-id or added-rows", s.path)
		case hasFirst && !hasAdded:
			c.malformed("%s has a first-row-id, but no added-rows", s.path)
		}
	}
}

// checkLog allows the minute by which Java lets writers' clocks differ.
func (c *checker) checkLog(root object, name string, wanted fields) {
	const skewMS = 60_000
	var previous int64
	entries := root.objects(name)
	for i, entry := range entries {
		entry.expect(wanted)
		at, _ := entry.number("timestamp-ms")
		if i > 0 && at < previous-skewMS {
			c.contradictory("%s is %d seconds older than the entry before it: a writer's clock was wrong", entry.path, (previous-at)/1000)
		}
		previous = at
	}
	if updated, found := root.number("last-updated-ms"); found && len(entries) > 0 && updated < previous-skewMS {
		c.contradictory("last-updated-ms is %d seconds before the end of %s: a writer's clock was wrong", (previous-updated)/1000, name)
	}
}

func (c *checker) checkRefs(root object) {
	refs, _ := root.members["refs"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		ref := root.child(fmt.Sprintf("refs[%.100q]", name), refs[name])
		ref.expect(fields{
			"snapshot-id": long, "type": text, "min-snapshots-to-keep": integer | orNull, "max-snapshot-age-ms": long | orNull, "max-ref-age-ms": long | orNull,
		})
		ref.expectWord("type", "branch", "tag")
		for _, setting := range []string{"min-snapshots-to-keep", "max-snapshot-age-ms", "max-ref-age-ms"} {
			switch value, found := ref.number(setting); {
			case found && value <= 0:
				c.malformed("%s is not above 0", ref.pathOf(setting))
			case found && setting != "max-ref-age-ms" && strings.EqualFold(ref.text("type"), "tag"):
				c.malformed("%s is a tag, and has %s", ref.path, setting)
			}
		}
	}
	if _, hasCurrent := root.number("current-snapshot-id"); !hasCurrent && refs["main"] != nil {
		c.malformed("it has the branch main, but no current-snapshot-id")
	}
}

func (c *checker) checkKeys(root object, keys json.RawMessage) {
	stored := tablemeta.Items(keys) // checkRoot reports one that is no list
	for i, parsed := range c.meta.Keys[:min(len(c.meta.Keys), len(stored))] {
		if parsed.KeyID != "" && parsed.EncryptedKeyMetadata != "" && !bytes.Contains(stored[i], []byte(`"properties"`)) {
			continue // parsing has checked its types, and there can be hundreds of thousands
		}
		key := root.child(fmt.Sprintf("encryption-keys[%d]", i), decode(stored[i]))
		key.expect(fields{"key-id": text, "encrypted-key-metadata": text, "encrypted-by-id": text | orNull, "properties": textMap | orAbsent})
	}
	hasKeyID := func(s tablemeta.Snapshot) bool { return s.Key.KeyID != "" }
	if c.meta.MasterKeyID() == "" && slices.ContainsFunc(c.meta.Snapshots, hasKeyID) {
		c.malformed("its snapshots are encrypted, but it lacks the property encryption.key-id, without which Java does not decrypt")
	}
}

func (c *checker) checkStatistics(root object) {
	for _, file := range slices.Concat(root.objects("statistics"), root.objects("partition-statistics")) {
		file.expect(fields{"snapshot-id": long, "statistics-path": text, "file-size-in-bytes": long})
		if !strings.HasPrefix(file.path, "statistics") {
			continue
		}
		file.expect(fields{"file-footer-size-in-bytes": long, "blob-metadata": list})
		for _, blob := range file.objects("blob-metadata") {
			blob.expect(fields{"type": text, "snapshot-id": long, "sequence-number": long, "fields": list, "properties": textMap | orAbsent})
		}
	}
}
