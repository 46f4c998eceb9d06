package datafile

import (
	"encoding/json"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/parquet"
)

// An absence is a column of the table that a file lacks.
type absence struct {
	iceberg.NestedField
	path string
}

// absentColumns returns the columns that will be null in a file. It refuses
// the file if null is likely not what its writer or the table's owner meant.
func (l *Layout) absentColumns(root *match, filePath, rangeIndex string) ([]string, error) {
	all := slices.Clone(root.absent)
	root.walk(func(c *match) { all = append(all, c.absent...) })
	var paths []string
	for _, a := range all {
		kind := kindName(a.Type)
		if folder := folderNaming(filePath, a.path); folder != "" {
			return nil, misfit(a.path, "is only in the name of the folder %.200q, which append does not read: write it into the file, as %s "+
				"(in DuckDB, with WRITE_PARTITION_COLUMNS; in pandas, without partition_cols)", folder, kind)
		}
		switch source := l.partitionSourceIn(a.path); {
		case rangeIndex != "" && strings.EqualFold(rangeIndex, a.path):
			return nil, misfit(a.path, "is a range index, which pandas keeps only in its metadata: write the file with index=True, or after reset_index()")
		case source != "":
			return nil, misfit(source, "is missing, and the table is partitioned by it: add it, even if it is all null")
		case a.InitialDefault != nil || a.WriteDefault != nil: // Java would show the default, but find no row by it
			return nil, misfit(a.path, "is missing, and has a default that append does not fill in: add it, as %s", kind)
		case a.Required:
			return nil, misfit(a.path, "is missing, and the table requires it: add it, as %s", kind)
		}
		paths = append(paths, a.path)
	}
	return paths, nil
}

// partitionSourceIn returns the column at or beneath path that the table is partitioned by, if any.
func (l *Layout) partitionSourceIn(path string) string {
	for _, field := range l.Partition {
		_, isVoid := field.transform.(iceberg.VoidTransform)
		if !isVoid && strings.HasPrefix(field.sourcePath+".", path+".") {
			return field.sourcePath
		}
	}
	return ""
}

// folderNaming returns the NAME=VALUE folder above a file that stands for a column, if any.
func folderNaming(filePath, column string) string {
	for folder := range strings.SplitSeq(filepath.Dir(filePath), string(filepath.Separator)) {
		name, _, hasValue := strings.Cut(folder, "=")
		decoded, _ := url.QueryUnescape(name) // pyarrow does not encode names, and DuckDB does
		if hasValue && (strings.EqualFold(name, column) || strings.EqualFold(decoded, column)) {
			return folder
		}
	}
	return ""
}

// rangeIndexName returns the name of an index that pandas stored as a start and a step, if it has one.
func rangeIndexName(properties []parquet.Property) string {
	for _, property := range properties {
		var pandas struct {
			// Only a lone index can be a range. A stored one is a string, and fails to decode.
			Indexes [1]struct{ Kind, Name string } `json:"index_columns"`
		}
		if property.Key == "pandas" && json.Unmarshal([]byte(property.Value), &pandas) == nil && pandas.Indexes[0].Kind == "range" {
			return pandas.Indexes[0].Name
		}
	}
	return ""
}
