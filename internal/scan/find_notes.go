package scan

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"unicode/utf8"

	"icefs/internal/format/spell"
	"icefs/internal/table/tablemeta"
)

// This file searches the text that people put into metadata.json: properties, defaults, names of refs, and notes in summaries.

// minNoteMatch keeps a value such as "eu" or 7 from matching by chance, in text that says nothing of columns.
const minNoteMatch = 6

// enginesOwn matches the properties and the members of a summary that hold settings and counts.
var enginesOwn = regexp.MustCompile(`^(operation$|(write|read|commit|history|encryption|gc|schema|icefs|spark|flink|kafka|partitions)\.|` +
	`(added|removed|deleted|total|changed|manifests|entries|partition|engine|iceberg|app)-|trino_query_id$)`)

// inNotes returns a hit, without a path, for each sought value that one of some texts holds.
func (f *finder) inNotes(kind HitKind, notes []string) (hits []Hit) {
	for _, note := range notes {
		if len(note) < minNoteMatch {
			continue
		}
		search := f.filter.NewTextSearch()
		_, _ = search.Write([]byte(note)) // it never fails
		for _, found := range search.Found() {
			if utf8.RuneCountInString(found.Text) >= minNoteMatch {
				hits = append(hits, Hit{Kind: kind, Value: spell.String(nil, []byte(found.Text))})
			}
		}
	}
	return hits
}

func notesAmong(members map[string]string) (notes []string) {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if !enginesOwn.MatchString(name) {
			notes = append(notes, members[name])
		}
	}
	return notes
}

// columnDefault finds them at any depth of a schema. Within a string, its quotes would be escaped.
var columnDefault = regexp.MustCompile(`"(?:initial|write)-default"\s*:\s*("(?:[^"\\]|\\.)*"|[\d-]+)`)

// settingsOf returns the notes that belong to no snapshot.
func settingsOf(meta *tablemeta.Metadata) []string {
	notes := slices.Concat(notesAmong(meta.Properties), slices.Sorted(maps.Keys(meta.Refs)))
	for _, schema := range meta.Schemas {
		for _, match := range columnDefault.FindAllSubmatch(schema, -1) {
			value := string(match[1])
			_ = json.Unmarshal(match[1], &value) // a number stays as it is
			notes = append(notes, value)
		}
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}
