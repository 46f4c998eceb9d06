package convert

import (
	"path"
	"slices"
	"strings"

	"icefs/internal/format/parquet"
	"icefs/internal/format/parquetrows"
)

// A Folder is one named NAME=VALUE.
type Folder struct {
	Name, Value string
	MayBeNull   bool
}

// Outside returns the columns that a file's writer kept outside its rows: the name of pandas's
// range index, or "", and the NAME=VALUE folders directly above the file, outermost first.
func Outside(file *parquetrows.File, location string) (index string, folders []Folder) {
	o := outsideOf(file, location)
	isDuckDB := strings.HasPrefix(string(file.Footer.Get(parquet.FileCreatedBy).Bytes()), "DuckDB")
	for _, f := range o.folders {
		location = path.Dir(location)
		if !strings.Contains(path.Base(location), "=") {
			break
		}
		folders = append(folders, Folder{f.name, f.value, f.value == hiveNull || isDuckDB && f.value == "NULL"})
	}
	slices.Reverse(folders)
	return o.index.Name, folders
}
