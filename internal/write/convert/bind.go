// Package convert gives a Parquet file's rows the columns and types of a table, without changing any value.
package convert

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/parquetrows"
	"icefs/internal/write/datafile"
)

// A Binding says where each of a table's columns comes from, for one file. It is safe for concurrent use.
type Binding struct {
	File *parquetrows.File
	// Warnings name what will be null, has its default or is left out.
	Warnings []string

	// addsValues is set if the file alone would not give readers the right rows.
	addsValues bool
	layout     *datafile.Layout
	root       *link
}

// A link joins a part of the table's schema with its source.
type link struct {
	path     string
	from, to *column.Type
	// supply stands in for a column that the file lacks. first is the batch's position in the file.
	supply func(first int64, count int) *column.Vector
	// rule is nil if the values need neither a change nor a check.
	rule rule
	// keepsValues is set if the rule only checks.
	keepsValues bool
	children    []*link
}

type binder struct {
	*Binding
	zone  *time.Location
	names map[*column.Type]*nameIndex
	outside
	nulls, defaults []string
	misfits         []error
}

// Bind matches a file's columns with the table's by name. location is the file's own, for the NAME=VALUE
// folders in it, and zone may be nil. The error has a line for each column that does not fit.
func Bind(layout *datafile.Layout, file *parquetrows.File, location string, zone *time.Location) (*Binding, error) {
	b := &binder{Binding: &Binding{File: file, layout: layout}, names: map[*column.Type]*nameIndex{}, zone: zone, outside: outsideOf(file, location)}
	b.root = b.link("", file.Type(), layout.Row)
	b.leaveOldCalendar(b.root, file.Footer.Calendar())
	b.warnOfGaps()
	return b.Binding, errors.Join(b.misfits...)
}

func (b *binder) misfit(path, format string, args ...any) {
	b.misfits = append(b.misfits, fmt.Errorf("the column %.200q %s", path, fmt.Sprintf(format, args...)))
}

func pathOf(parent, child string) string {
	if parent == "" {
		return child
	}
	return parent + "." + child
}

func (b *binder) link(path string, from, to *column.Type) *link {
	l := &link{path: path, from: from, to: to}
	switch {
	case from.Kind != to.Kind || !to.Kind.IsNested():
		l.rule = ruleFor(from, to, b.zone).then(within(b.layout.Limit(to)))
		l.keepsValues = hasSameValues(from, to)
	case to.Kind == column.Struct:
		l.children = b.members(path, from, to)
	default:
		for i, child := range to.Children {
			l.children = append(l.children, b.link(pathOf(path, child.Name), from.Children[i], child))
		}
	}
	return l
}

// unnamedIndex is what pandas calls row labels that have no name.
var unnamedIndex = regexp.MustCompile(`^__index_level_\d+__$`)

// lineageIDs are those of the columns that `rows --lineage` adds.
var lineageIDs = []int{manifest.FileColumn, manifest.PosColumn, manifest.RowIDColumn, manifest.LastUpdatedColumn}

func (b *binder) members(path string, from, to *column.Type) []*link {
	links := make([]*link, len(to.Children))
	for _, stored := range from.Children {
		name := pathOf(path, stored.Name)
		candidates := b.named(to, stored.Name)
		switch {
		case len(candidates) == 0 && unnamedIndex.MatchString(name):
		case len(candidates) == 0 && path == "" && slices.Contains(lineageIDs, stored.ID):
			b.Warnings = append(b.Warnings, fmt.Sprintf("%.200q says where each row once was, and is left out", name))
		case len(candidates) == 0:
			b.misfit(name, "is not in the table: drop or rename it, or add it to the table first")
		case len(candidates) > 1:
			b.misfit(name, "could be %.200q or %.200q: spell it as the table does", to.Children[candidates[0]].Name, to.Children[candidates[1]].Name)
		case links[candidates[0]] != nil:
			b.misfit(name, "occurs twice, also as %.200q: drop one", links[candidates[0]].from.Name)
		default:
			field := to.Children[candidates[0]]
			if stored.ID >= 0 && stored.ID != field.ID {
				b.misfit(name, "has the field id %d, but %d in the table: check that the file is meant for this table, and write it without ids", stored.ID, field.ID)
			}
			links[candidates[0]] = b.link(pathOf(path, field.Name), stored, field)
		}
	}
	for i, field := range to.Children {
		if links[i] == nil {
			links[i] = b.absent(pathOf(path, field.Name), field)
		}
	}
	return links
}
