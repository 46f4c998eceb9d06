package tablemeta

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// JavaForm returns what Iceberg for Java 1.12 writes for this metadata once it
// has parsed it. A Hive metastore keeps the hash of those bytes.
//
// sure is false if Java may write something else, or lacks a member that it
// needs. Never record the hash of such a form: a wrong one makes the table unloadable.
func (m *Metadata) JavaForm() (form []byte, sure bool, err error) {
	tree, err := parseTree(m.Raw)
	if err != nil {
		return nil, false, err
	}
	var j javaFormer
	form = appendTree(make([]byte, 0, len(m.Raw)), j.table(tree, m.FormatVersion))
	return form, !j.unsure && !bytes.ContainsRune(form, utf8.RuneError), nil
}

// A javaFormer rebuilds each part of the metadata as Java does.
type javaFormer struct{ unsure bool }

func (j *javaFormer) doubtIf(doubtful bool) { j.unsure = j.unsure || doubtful }

// pick keeps the named members in that order, but no nulls. A name that ends in "?" is optional.
//
// It also keeps a member that differs from one of them only in case. Java would
// ignore it and encoding/json would not, so it must not escape the hash.
func (j *javaFormer) pick(o *treeObject, members string) *treeObject {
	picked := newTreeObject()
	for member := range strings.FieldsSeq(members) {
		name, optional := strings.CutSuffix(member, "?")
		j.doubtIf(o.values[name] == nil && !optional)
		for _, other := range o.names {
			if other == name && o.values[name] != nil || other != name && strings.EqualFold(other, name) {
				picked.set(other, o.values[other])
				j.doubtIf(other != name)
			}
		}
	}
	return picked
}

// each rebuilds the objects in a list.
func (j *javaFormer) each(o *treeObject, name string, rebuild func(*treeObject) *treeObject) {
	list := o.list(name)
	for i, item := range list {
		list[i] = rebuild(asObject(item))
	}
}

func (j *javaFormer) picker(members string) func(*treeObject) *treeObject {
	return func(o *treeObject) *treeObject { return j.pick(o, members) }
}

// textMap returns a member that Java reads as a map of strings.
func (j *javaFormer) textMap(o *treeObject, name string) *treeObject {
	texts := asObject(o.values[name])
	for _, value := range texts.values {
		_, isText := value.(string)
		j.doubtIf(!isText)
	}
	return texts
}

func jsonNumber(n int) json.Number { return json.Number(strconv.Itoa(n)) }

func objectOf(name string, value any, more ...any) *treeObject {
	o := newTreeObject()
	o.set(name, value)
	for pair := range slices.Chunk(more, 2) {
		o.set(pair[0].(string), pair[1])
	}
	return o
}

func (j *javaFormer) table(o *treeObject, version int) *treeObject {
	j.doubtIf(version > 3)
	o.editText("location", func(location string) string {
		for strings.HasSuffix(location, "/") && !strings.HasSuffix(location, "://") {
			location = location[:len(location)-1]
		}
		return location
	})
	j.layout(o, version)
	o.fill("properties", j.textMap(o, "properties"))
	j.refs(o)
	for _, name := range []string{"snapshots", "statistics", "partition-statistics", "snapshot-log", "metadata-log"} {
		o.fill(name, []any{})
	}
	if len(o.list("encryption-keys")) == 0 {
		o.drop("encryption-keys")
	}
	j.each(o, "encryption-keys", j.key)
	j.each(o, "snapshots", j.snapshot)
	j.each(o, "statistics", j.statistics)
	j.each(o, "partition-statistics", j.picker("snapshot-id statistics-path file-size-in-bytes"))
	j.each(o, "snapshot-log", j.picker("timestamp-ms snapshot-id"))
	j.each(o, "metadata-log", j.picker("timestamp-ms metadata-file"))

	// These are written even when they are null.
	uuid, current := o.values["table-uuid"], o.values["current-snapshot-id"]
	o.fill("table-uuid", "")
	only := func(written bool, member string) string {
		if written {
			return member
		}
		return ""
	}
	o = j.pick(o, "format-version table-uuid location "+only(version > 1, "last-sequence-number")+" last-updated-ms last-column-id "+
		only(version == 1, "schema")+" current-schema-id schemas "+only(version == 1, "partition-spec")+
		" default-spec-id partition-specs last-partition-id default-sort-order-id sort-orders properties current-snapshot-id "+
		only(version > 2, "next-row-id")+" encryption-keys? refs snapshots statistics partition-statistics snapshot-log metadata-log")
	j.doubtIf(uuid == nil && version > 1)
	o.set("table-uuid", uuid)
	if current == jsonNumber(noSnapshot) && version > 2 {
		o.set("current-snapshot-id", nil)
	}
	return o
}

func (j *javaFormer) refs(table *treeObject) {
	refs := asObject(table.values["refs"])
	// Java would not take the current snapshot from main, but icefs does.
	j.doubtIf(table.values["current-snapshot-id"] == nil && refs.values[mainBranch] != nil)
	table.fill("current-snapshot-id", jsonNumber(noSnapshot))
	if current := table.values["current-snapshot-id"]; table.values["refs"] == nil && current != jsonNumber(noSnapshot) {
		refs.set(mainBranch, objectOf("snapshot-id", current, "type", "branch"))
	}
	for name, value := range refs.values {
		ref := j.pick(asObject(value), "snapshot-id type min-snapshots-to-keep? max-snapshot-age-ms? max-ref-age-ms?")
		ref.editText("type", strings.ToLower)
		refs.values[name] = ref
	}
	table.set("refs", refs)
}

func (j *javaFormer) snapshot(o *treeObject) *treeObject {
	if o.values["sequence-number"] == jsonNumber(0) {
		o.drop("sequence-number")
	}
	if given := j.textMap(o, "summary"); len(given.names) == 0 {
		o.drop("summary")
	} else {
		summary := objectOf("operation", "overwrite")
		for _, name := range given.names {
			summary.set(name, given.values[name])
		}
		o.set("summary", summary)
	}
	if o.values["first-row-id"] == nil {
		o.drop("added-rows")
	}
	files := "manifest-list schema-id? first-row-id? added-rows?"
	if o.values["manifest-list"] == nil {
		files = "manifests schema-id?"
		j.doubtIf(o.values["key-id"] != nil)
	}
	// Java drops a key that stands in the snapshot itself. icefs would use it, so it must not escape the hash.
	j.doubtIf(o.values["encryption-key"] != nil || o.values["key-metadata"] != nil)
	return j.pick(o, "sequence-number? snapshot-id parent-snapshot-id? timestamp-ms summary? "+files+" key-id? encryption-key? key-metadata?")
}

func (j *javaFormer) statistics(o *treeObject) *treeObject {
	j.each(o, "blob-metadata", func(blob *treeObject) *treeObject {
		if len(j.textMap(blob, "properties").names) == 0 {
			blob.drop("properties")
		}
		return j.pick(blob, "type snapshot-id sequence-number fields properties?")
	})
	return j.pick(o, "snapshot-id statistics-path file-size-in-bytes file-footer-size-in-bytes blob-metadata")
}

func (j *javaFormer) key(o *treeObject) *treeObject {
	o.editText("encrypted-key-metadata", func(text string) string {
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
		if err != nil {
			j.unsure = true
			return text
		}
		return base64.StdEncoding.EncodeToString(data)
	})
	if properties := j.textMap(o, "properties"); len(properties.names) == 0 {
		o.drop("properties")
	} else {
		j.sortAsHashMap(properties.names)
	}
	return j.pick(o, "key-id encrypted-key-metadata encrypted-by-id? properties?")
}

// sortAsHashMap gives names the order of a new java.util.HashMap after putAll.
func (j *javaFormer) sortAsHashMap(names []string) {
	// Newer JDKs size a map of 3 or 6 differently, and from 9 on a bucket may become a tree.
	j.doubtIf(len(names)%3 == 0 || len(names) > 8)
	mask := uint32(1)<<bits.Len(uint(len(names)*4/3)) - 1
	buckets := map[string]uint32{}
	for _, name := range names {
		var hash uint32
		for _, unit := range utf16.Encode([]rune(name)) {
			hash = 31*hash + uint32(unit)
		}
		buckets[name] = (hash ^ hash>>16) & mask
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(buckets[a], buckets[b]) })
}
