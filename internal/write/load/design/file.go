// Package design works out a new table's schema from plain files, and its partition spec from what the user typed.
package design

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"icefs/internal/format/column"
	"icefs/internal/format/parquetrows"
	"icefs/internal/format/spell"
	"icefs/internal/write/convert"
)

// A File is what one input asks of a table.
type File struct {
	Rows int64
	name string
	// row has the stored columns, and inFolders those that NAME=VALUE folders stand for, both in a table's types.
	row, inFolders *column.Type
}

// Describe reads a file's rows only where the footer does not say which type they need. name is for messages.
func Describe(file *parquetrows.File, name, location string) (File, error) {
	f := File{Rows: file.Footer.Rows, name: name, inFolders: &column.Type{Kind: column.Struct}}
	var err error
	f.row, err = tableType(file.Type(), func(path []*column.Type) (bool, error) { return hasNanoseconds(file, path) }, nil)
	if err != nil {
		return f, err
	}
	// Such columns say where rows were in another table, and append leaves them out.
	f.row.Children = slices.DeleteFunc(f.row.Children, func(t *column.Type) bool { return t.ID >= firstReservedID })
	index, folders := convert.Outside(file, location)
	if index != "" && childNamed(f.row, index) == nil {
		f.row.Children = slices.Insert(f.row.Children, 0, &column.Type{Kind: column.Long, Name: index, ID: -1})
	}
	for _, folder := range folders {
		if childNamed(f.inFolders, folder.Name) == nil {
			f.inFolders.Children = append(f.inFolders.Children, &column.Type{Kind: kindInFolder(folder), Name: folder.Name, ID: -1})
		}
	}
	return f, nil
}

// kindInFolder takes a value for a number or a date only if that is written back the same, so that 007 stays text.
func kindInFolder(folder convert.Folder) column.Kind {
	number, _ := strconv.ParseInt(folder.Value, 10, 64)
	_, notDate := time.Parse(time.DateOnly, folder.Value)
	switch {
	case folder.MayBeNull:
		return column.Null
	case strconv.FormatInt(number, 10) == folder.Value:
		return column.Long
	case notDate == nil:
		return column.Date
	}
	return column.String
}

// tableType returns a copy of a file's type that Iceberg has. path leads to t from the row.
func tableType(t *column.Type, needsNanos func(path []*column.Type) (bool, error), path []*column.Type) (*column.Type, error) {
	own := *t
	own.Children = nil
	isINT96 := t.Declared == parquetrows.INT96
	switch {
	case t.Kind == column.Time:
		own.Unit = spell.Micros
	case t.Kind == column.Timestamp || isINT96:
		// pandas and Spark store nanoseconds whether or not there are any, and few engines read a table's.
		own = column.Type{Kind: column.Timestamp, Name: t.Name, ID: t.ID, Unit: spell.Micros, Zoned: t.Zoned || isINT96}
		if t.Unit != spell.Nanos && !isINT96 {
			break
		}
		needs, err := needsNanos(path)
		if err != nil {
			return nil, err
		}
		if needs {
			own.Unit = spell.Nanos
		}
	}
	for _, child := range t.Children {
		converted, err := tableType(child, needsNanos, append(slices.Clip(path), child))
		if err != nil {
			return nil, err
		}
		own.Children = append(own.Children, converted)
	}
	return &own, nil
}

var errFound = errors.New("found")

// hasNanoseconds reads the top-level column that a path begins with, until the timestamp at its end has a part of a microsecond.
func hasNanoseconds(file *parquetrows.File, path []*column.Type) (bool, error) {
	want := *file.Type()
	want.Children = path[:1]
	leaf := path[len(path)-1]
	visit := func(_ int, root *column.Vector) error {
		values := root.Children[0]
		for _, step := range path[1:] {
			values = values.Children[step.Position]
		}
		if leaf.Kind == column.Timestamp {
			for i, nanos := range values.Ints {
				if nanos%1000 != 0 && !values.IsNull(i) {
					return errFound
				}
			}
			return nil
		}
		for i, stored := range values.Bytes {
			if !values.IsNull(i) && parquetrows.INT96Time(stored).Nanosecond()%1000 != 0 {
				return errFound
			}
		}
		return nil
	}
	for group := range file.Groups() {
		if err := group.Read(&want, visit); errors.Is(err, errFound) {
			return true, nil
		} else if err != nil {
			return false, err
		}
	}
	return false, nil
}
