// Package javaform rewrites table metadata as Iceberg for Java does: for the hash
// that a Hive metastore keeps, and to compare a file with a REST catalog's answer.
package javaform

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

	"icefs/internal/table/tablemeta"
)

const (
	mainBranch = "main"
	noSnapshot = -1
)

// Of returns what Iceberg for Java 1.12 writes for this metadata once it
// has parsed it. A Hive metastore keeps the hash of those bytes.
//
// sure is false if Java may write something else, or lacks a member that it
// needs. Never record the hash of such a form: a wrong one makes the table unloadable.
func Of(m *tablemeta.Metadata) (form []byte, sure bool, err error) {
	tree, err := tablemeta.ParseTree(m.Raw)
	if err != nil {
		return nil, false, err
	}
	var j former
	form = tablemeta.AppendTree(make([]byte, 0, len(m.Raw)), j.table(tree, m.FormatVersion))
	return form, !j.unsure && !bytes.ContainsRune(form, utf8.RuneError), nil
}

// A former rebuilds each part of the metadata as Java does.
type former struct{ unsure bool }

func (j *former) doubtIf(doubtful bool) { j.unsure = j.unsure || doubtful }

// pick keeps the named members in that order, but no nulls. A name that ends in "?" is optional.
//
// It also keeps a member that differs from one of them only in case. Java would
// ignore it and encoding/json would not, so it must not escape the hash.
func (j *former) pick(o *object, members string) *object {
	picked := new(object)
	names := o.Keys()
	for member := range strings.FieldsSeq(members) {
		name, optional := strings.CutSuffix(member, "?")
		j.doubtIf(o.Value(name) == nil && !optional)
		for _, other := range names {
			if other == name && o.Value(name) != nil || other != name && strings.EqualFold(other, name) {
				picked.Put(other, o.Value(other))
				j.doubtIf(other != name)
			}
		}
	}
	return picked
}

// each rebuilds the objects in a list.
func (j *former) each(o *object, name string, rebuild func(*object) *object) {
	list := listOf(o, name)
	for i, item := range list {
		list[i] = rebuild(asObject(item))
	}
}

func (j *former) picker(members string) func(*object) *object {
	return func(o *object) *object { return j.pick(o, members) }
}

// textMap returns a member that Java reads as a map of strings.
func (j *former) textMap(o *object, name string) *object {
	texts := asObject(o.Value(name))
	for _, name := range texts.Keys() {
		_, isText := texts.Value(name).(string)
		j.doubtIf(!isText)
	}
	return texts
}

func jsonNumber(n int) json.Number { return json.Number(strconv.Itoa(n)) }

func objectOf(name string, value any, more ...any) *object {
	o := new(object)
	o.Put(name, value)
	for pair := range slices.Chunk(more, 2) {
		o.Put(pair[0].(string), pair[1])
	}
	return o
}

func (j *former) table(o *object, version int) *object {
	j.doubtIf(version > 3)
	editText(o, "location", func(location string) string {
		for strings.HasSuffix(location, "/") && !strings.HasSuffix(location, "://") {
			location = location[:len(location)-1]
		}
		return location
	})
	j.schemasAndSpecs(o, version)
	fill(o, "properties", j.textMap(o, "properties"))
	j.refs(o)
	for _, name := range []string{"snapshots", "statistics", "partition-statistics", "snapshot-log", "metadata-log"} {
		fill(o, name, []any{})
	}
	if len(listOf(o, "encryption-keys")) == 0 {
		o.Delete("encryption-keys")
	}
	j.each(o, "encryption-keys", j.key)
	j.each(o, "snapshots", j.snapshot)
	j.each(o, "statistics", j.statistics)
	j.each(o, "partition-statistics", j.picker("snapshot-id statistics-path file-size-in-bytes"))
	j.each(o, "snapshot-log", j.picker("timestamp-ms snapshot-id"))
	j.each(o, "metadata-log", j.picker("timestamp-ms metadata-file"))

	// These are written even when they are null.
	uuid, current := o.Value("table-uuid"), o.Value("current-snapshot-id")
	fill(o, "table-uuid", "")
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
	o.Put("table-uuid", uuid)
	if current == jsonNumber(noSnapshot) && version > 2 {
		o.Put("current-snapshot-id", nil)
	}
	return o
}

func (j *former) refs(table *object) {
	refs := asObject(table.Value("refs"))
	// Java would not take the current snapshot from main, but icefs does.
	j.doubtIf(table.Value("current-snapshot-id") == nil && refs.Value(mainBranch) != nil)
	fill(table, "current-snapshot-id", jsonNumber(noSnapshot))
	if current := table.Value("current-snapshot-id"); table.Value("refs") == nil && current != jsonNumber(noSnapshot) {
		refs.Put(mainBranch, objectOf("snapshot-id", current, "type", "branch"))
	}
	for _, name := range refs.Keys() {
		ref := j.pick(asObject(refs.Value(name)), "snapshot-id type min-snapshots-to-keep? max-snapshot-age-ms? max-ref-age-ms?")
		editText(ref, "type", strings.ToLower)
		refs.Put(name, ref)
	}
	table.Put("refs", refs)
}

func (j *former) snapshot(o *object) *object {
	if o.Value("sequence-number") == jsonNumber(0) {
		o.Delete("sequence-number")
	}
	if given := j.textMap(o, "summary"); len(given.Keys()) == 0 {
		o.Delete("summary")
	} else {
		summary := objectOf("operation", "overwrite")
		for _, name := range given.Keys() {
			summary.Put(name, given.Value(name))
		}
		o.Put("summary", summary)
	}
	if o.Value("first-row-id") == nil {
		o.Delete("added-rows")
	}
	files := "manifest-list schema-id? first-row-id? added-rows?"
	if o.Value("manifest-list") == nil {
		files = "manifests schema-id?"
		j.doubtIf(o.Value("key-id") != nil)
	}
	// Java drops a key that stands in the snapshot itself. icefs would use it, so it must not escape the hash.
	j.doubtIf(o.Value("encryption-key") != nil || o.Value("key-metadata") != nil)
	return j.pick(o, "sequence-number? snapshot-id parent-snapshot-id? timestamp-ms summary? "+files+" key-id? encryption-key? key-metadata?")
}

func (j *former) statistics(o *object) *object {
	j.each(o, "blob-metadata", func(blob *object) *object {
		if len(j.textMap(blob, "properties").Keys()) == 0 {
			blob.Delete("properties")
		}
		return j.pick(blob, "type snapshot-id sequence-number fields properties?")
	})
	return j.pick(o, "snapshot-id statistics-path file-size-in-bytes file-footer-size-in-bytes blob-metadata")
}

func (j *former) key(o *object) *object {
	editText(o, "encrypted-key-metadata", func(text string) string {
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
		if err != nil {
			j.unsure = true
			return text
		}
		return base64.StdEncoding.EncodeToString(data)
	})
	if properties := j.textMap(o, "properties"); len(properties.Keys()) == 0 {
		o.Delete("properties")
	} else {
		j.sortAsHashMap(properties)
	}
	return j.pick(o, "key-id encrypted-key-metadata encrypted-by-id? properties?")
}

// sortAsHashMap gives members the order of a new java.util.HashMap after putAll.
func (j *former) sortAsHashMap(o *object) {
	names := o.Keys()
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
	o.SortKeys(func(a, b string) int { return cmp.Compare(buckets[a], buckets[b]) })
}
