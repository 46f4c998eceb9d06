package datafile

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/manifest"
)

// A PartitionField is one field of the table's partition spec.
type PartitionField struct {
	ID   int
	Name string
	// Type is that of the field's values.
	Type iceberg.Type

	source     iceberg.NestedField
	sourcePath string
	transform  iceberg.Transform
}

func (l *Layout) readSpec() error {
	var fields []transformed
	if err := json.Unmarshal(l.SpecJSON, &fields); err != nil {
		return err
	}
	for i, field := range fields {
		if len(field.SourceIDs) == 1 {
			field.SourceID = field.SourceIDs[0]
		}
		if field.FieldID == 0 { // version 1 left them implicit
			field.FieldID = iceberg.PartitionDataIDStart + i
		}
		transform, err := iceberg.ParseTransform(field.Transform)
		if err != nil {
			return err
		}
		source, found := l.schema.FindFieldByID(field.SourceID)
		if _, isVoid := transform.(iceberg.VoidTransform); isVoid && !found { // its column was dropped
			source, found = iceberg.NestedField{ID: -1, Type: iceberg.PrimitiveTypes.Int32}, true
		}
		if _, unknown := transform.(iceberg.UnknownTransform); unknown || !found || !transform.CanTransform(source.Type) {
			return fmt.Errorf("icefs cannot compute the field %q, which is %s of column %d: append with an engine", field.Name, field.Transform, field.SourceID)
		}
		path, _ := l.schema.FindColumnName(source.ID)
		l.Partition = append(l.Partition, PartitionField{field.FieldID, field.Name, transform.ResultType(source.Type), source, path, transform})
	}
	return nil
}

func (f *PartitionField) isVoid() bool { return f.transform == iceberg.VoidTransform{} }

// PartitionSourceIn returns the column at or beneath path that the table is partitioned by, if any.
func (l *Layout) PartitionSourceIn(path string) string {
	for _, field := range l.Partition {
		if !field.isVoid() && strings.HasPrefix(field.sourcePath+".", path+".") {
			return field.sourcePath
		}
	}
	return ""
}

func (f *PartitionField) human(v iceberg.Literal) string {
	if v == nil {
		return "null"
	}
	return f.transform.ToHumanStrType(f.Type, v.Any())
}

// javaEscapes makes url.QueryEscape agree with Java's URLEncoder.
var javaEscapes = strings.NewReplacer("~", "%7E", "%2A", "*")

// maxFolderName is what disks allow.
const maxFolderName = 255

// PartitionPath returns the folders of a partition, such as zone=east/day=2026-03-04.
// A name that is too long is cut, since readers take the partition from the manifest.
func (l *Layout) PartitionPath(partition []iceberg.Literal) string {
	var folders []string
	for i, field := range l.Partition {
		name := escapeUpTo(field.Name, maxFolderName-1) + "="
		folders = append(folders, name+escapeUpTo(field.human(partition[i]), maxFolderName-len(name)))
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

// A partitioner finds the one value that a partition field has in a file.
type partitioner struct {
	*PartitionField
	known  bool
	result iceberg.Literal
	// last and its result save transforming a value that repeats.
	last       value
	lastResult iceberg.Literal
	hasLast    bool
}

// apply returns nil for null, and reports whether the value differs from the one before.
func (p *partitioner) apply(v value) (result iceberg.Literal, isNew bool) {
	if p.hasLast && v.compare(p.last) == 0 {
		return p.lastResult, false
	}
	p.last.keep(v)
	p.hasLast, p.lastResult = true, nil
	literal := v.literal(p.source.Type)
	if transformed := p.transform.Apply(iceberg.Optional[iceberg.Literal]{Val: literal, Valid: literal != nil}); transformed.Valid {
		p.lastResult = transformed.Val
	}
	return p.lastResult, true
}

func (p *partitioner) addValue(v value) error {
	if result, isNew := p.apply(v); isNew {
		return p.add(result)
	}
	return nil
}

func (p *partitioner) add(result iceberg.Literal) error {
	if !p.known {
		p.known, p.result = true, result
	} else if (result == nil) != (p.result == nil) || valueOf(result).compare(valueOf(p.result)) != 0 {
		return misfit(p.sourcePath, "puts its rows in more than one partition")
	}
	return nil
}

// partitioners attaches one for each partition field to its column. A void field may have none, and gives null.
func (l *Layout) partitioners(root *match) []*partitioner {
	var all []*partitioner
	for i := range l.Partition {
		p := &partitioner{PartitionField: &l.Partition[i]}
		root.walk(func(c *match) {
			if c.ID == p.source.ID {
				c.partitions = append(c.partitions, p)
			}
		})
		all = append(all, p)
	}
	return all
}

// Summarize returns a Summary for each partition field. It returns nil if one
// has no certain bounds, since readers take absent bounds to mean only nulls.
func (l *Layout) Summarize(partitions [][]iceberg.Literal) []manifest.Summary {
	summaries := make([]manifest.Summary, len(l.Partition))
	for i, field := range l.Partition {
		var t tally
		for _, partition := range partitions {
			if partition[i] == nil {
				t.nulls++
			} else {
				t.add(valueOf(partition[i]))
			}
		}
		if t.ambiguous(field.Type) {
			return nil
		}
		lower, upper := t.bounds(field.Type, modeFull)
		summaries[i] = manifest.Summary{ContainsNull: t.nulls > 0, ContainsNaN: new(t.nans > 0), Lower: lower, Upper: upper}
	}
	return summaries
}
