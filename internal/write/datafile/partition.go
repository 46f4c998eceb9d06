package datafile

import (
	"fmt"
	"net/url"
	"strings"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/table/model"
)

// A source is where a partition field's values come from.
type source struct {
	model.Column
	transform column.Transform
	// way has the positions that lead through structs to the column. It is nil for a void field.
	way []int
}

func (l *Layout) addPartitionField(field *model.PartitionField) error {
	s := source{transform: column.ParseTransform(field.Declared)}
	var found bool
	s.Column, found = l.Schema.Column(field.SourceID)
	if s.transform.Kind != column.Void {
		s.way = wayTo(l.Row, field.SourceID)
		if s.way == nil || !s.transform.Accepts(s.Type) {
			return fmt.Errorf("icefs cannot compute the field %q, which is %s of column %d: append with an engine", field.Name, field.Declared, field.SourceID)
		}
	} else if !found { // its column was dropped
		s.Type = &column.Type{Kind: column.Int, ID: -1}
	}
	l.sources = append(l.sources, s)
	l.Partition = append(l.Partition, manifest.PartitionField{ID: field.ID, Name: field.Name, Type: s.transform.Result(s.Type)})
	return nil
}

func wayTo(t *column.Type, id int) []int {
	if t.Kind != column.Struct {
		return nil
	}
	for i, child := range t.Children {
		if rest := wayTo(child, id); rest != nil || child.ID == id {
			return append([]int{i}, rest...)
		}
	}
	return nil
}

// PartitionSourceIn returns the column at or beneath path that the table is partitioned by, if any.
func (l *Layout) PartitionSourceIn(path string) string {
	for _, s := range l.sources {
		if s.way != nil && strings.HasPrefix(s.Name+".", path+".") {
			return s.Name
		}
	}
	return ""
}

// javaEscapes makes url.QueryEscape agree with Java's URLEncoder.
var javaEscapes = strings.NewReplacer("~", "%7E", "%2A", "*")

// maxFolderName is what disks allow.
const maxFolderName = 255

// PartitionPath returns the folders of a partition, such as zone=east/day=2026-03-04.
// A name that is too long is cut, since readers take the partition from the manifest.
func (l *Layout) PartitionPath(partition [][]byte) string {
	var folders []string
	for i, field := range l.Partition {
		name := escapeUpTo(field.Name, maxFolderName-1) + "="
		value := l.sources[i].transform.Text(field.Type, column.Decode(field.Type, partition[i]))
		folders = append(folders, name+escapeUpTo(value, maxFolderName-len(name)))
	}
	return strings.Join(folders, "/")
}

func escapeUpTo(text string, limit int) (escaped string) {
	for _, letter := range text {
		longer := escaped + javaEscapes.Replace(url.QueryEscape(string(letter)))
		if len(longer) > limit {
			break
		}
		escaped = longer
	}
	return escaped
}
