package convert

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"icefs/internal/base/text"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/parquet"
	"icefs/internal/format/parquetrows"
	"icefs/internal/format/spell"
)

// hiveNull is null in a folder's name.
const hiveNull = "__HIVE_DEFAULT_PARTITION__"

// outside holds the columns that a file's writer kept outside its rows.
type outside struct {
	folders []folder // innermost first
	index   rangeIndex
}

type folder struct{ name, value string }

// A rangeIndex is an index that pandas stored as three numbers.
type rangeIndex struct {
	Kind, Name        string
	Start, Stop, Step int64
}

func outsideOf(file *parquetrows.File, location string) (o outside) {
	decoded := func(raw string) string {
		if plain, err := url.PathUnescape(raw); err == nil {
			return plain
		}
		return raw // older writers encode nothing
	}
	elements := strings.Split(location, "/")
	for _, element := range slices.Backward(elements[:len(elements)-1]) {
		if name, value, isPair := strings.Cut(element, "="); isPair {
			o.folders = append(o.folders, folder{decoded(name), decoded(value)})
		}
	}
	for _, property := range file.Footer.Properties {
		var pandas struct {
			// Only a lone index can be a range. A stored one is a string, and fails to decode.
			Indexes [1]rangeIndex `json:"index_columns"`
		}
		if property.Key == "pandas" && json.Unmarshal([]byte(property.Value), &pandas) == nil && pandas.Indexes[0].Kind == "range" {
			o.index = pandas.Indexes[0]
		}
	}
	return o
}

// columnNamed returns the path of the table's column that a folder or an index stands for, or "".
func (b *binder) columnNamed(name string) (path string) {
	for rest, parent := name, b.layout.Row; ; {
		if found := b.named(parent, rest); len(found) == 1 {
			return pathOf(path, parent.Children[found[0]].Name)
		}
		head, tail, isNested := strings.Cut(rest, ".")
		found := b.named(parent, head)
		if !isNested || len(found) != 1 {
			return ""
		}
		parent = parent.Children[found[0]]
		path = pathOf(path, parent.Name)
		rest = tail
	}
}

// absent finds values for a column that the file lacks.
func (b *binder) absent(path string, to *column.Type) *link {
	if to.Kind == column.Null {
		return &link{path: path, from: to, to: to, supply: repeat(to, column.Value{})}
	}
	if b.index.Name != "" && b.columnNamed(b.index.Name) == path {
		return b.fromIndex(path, to)
	}
	for _, f := range b.folders {
		if name := b.columnNamed(f.name); name == path {
			return b.fromFolder(path, to, f)
		} else if strings.HasPrefix(name, path+".") && to.Kind == column.Struct {
			return b.constant(path, &column.Type{Kind: column.Struct}, to, column.Value{Present: true})
		}
	}
	value, err := column.ParseDefault(to, to.WriteDefault, func(t *column.Type) string { return t.WriteDefault })
	switch source := b.layout.PartitionSourceIn(path); {
	case err != nil:
		b.misfit(path, "is missing, and its default cannot be read (%v): add it, as %s", err, to)
	case value.Present:
		b.defaults = append(b.defaults, path)
	case source != "":
		b.misfit(source, "is missing, and the table is partitioned by it: add it, even if it is all null")
	case to.Required:
		b.misfit(path, "is missing, and the table requires it: add it, as %s", to)
	default:
		b.nulls = append(b.nulls, path)
	}
	if err != nil {
		value = column.Value{}
	}
	// Where a file lacks a column, readers show its initial default.
	b.addsValues = b.addsValues || value.Present || to.InitialDefault != "" && to.InitialDefault != "null"
	return &link{path: path, from: to, to: to, supply: repeat(to, value)}
}

func repeat(t *column.Type, value column.Value) func(first int64, count int) *column.Vector {
	constant := column.Constant(t, value)
	return func(_ int64, count int) *column.Vector { return constant(count) }
}

func (b *binder) constant(path string, from, to *column.Type, value column.Value) *link {
	b.addsValues = true
	l := b.link(path, from, to)
	l.supply = repeat(from, value)
	return l
}

func (b *binder) fromIndex(path string, to *column.Type) *link {
	index := b.index
	last := index.Start + (b.File.Footer.Rows-1)*index.Step
	// pyarrow copies the whole frame's range into each file of a partitioned folder.
	if beyond := last + index.Step; index.Step == 0 || index.Step > 0 && (last >= index.Stop || beyond < index.Stop) || index.Step < 0 && (last <= index.Stop || beyond > index.Stop) {
		b.misfit(path, "is a range index of other rows than the file's, so its values are lost: write the file with index=True, or after reset_index()")
	}
	l := b.link(path, &column.Type{Kind: column.Long}, to)
	b.addsValues = true
	l.supply = func(first int64, count int) *column.Vector {
		labels := make([]int64, count)
		for i := range labels {
			labels[i] = index.Start + (first+int64(i))*index.Step
		}
		return &column.Vector{Ints: labels}
	}
	return l
}

func (b *binder) fromFolder(path string, to *column.Type, f folder) *link {
	// Older versions of DuckDB spell null as they spell the text NULL.
	mayBeNull := f.value == "NULL" && strings.HasPrefix(string(b.File.Footer.Get(parquet.FileCreatedBy).Bytes()), "DuckDB")
	if mayBeNull && to.Kind == column.String {
		b.misfit(path, "comes from the folder %.200q, by which DuckDB may mean null or that text: rename it to %s=%s for null, or write with WRITE_PARTITION_COLUMNS",
			f.name+"=NULL", f.name, hiveNull)
	}
	if f.value == hiveNull || mayBeNull {
		return b.constant(path, &column.Type{}, to, column.Value{})
	}
	from := folderType(to, f.value)
	value, err := column.ParseValue(from, f.value, time.UTC)
	if err != nil {
		b.misfit(path, "is %s, and comes from the folder %.200q: %v", to, f.name+"="+f.value, err)
	}
	return b.constant(path, from, to, value)
}

// folderType says how to read a folder's value, so that the usual rules decide whether the column can hold it.
func folderType(to *column.Type, value string) *column.Type {
	switch to.Kind {
	case column.Int, column.Long, column.Decimal: // pandas writes 7.0 for a 7 among nulls
		return &column.Type{Kind: column.Decimal, Precision: 76, Scale: max(to.Scale, 1)}
	case column.Date, column.Timestamp:
		inUTC, _ := spell.ParseTime(value, time.UTC)
		elsewhere, _ := spell.ParseTime(value, time.FixedZone("", 3600))
		return &column.Type{Kind: column.Timestamp, Unit: max(to.Unit, spell.Micros), Zoned: inUTC.Equal(elsewhere)}
	case column.Boolean, column.Float, column.Double, column.Time:
		return to
	}
	return &column.Type{Kind: column.String}
}

func (b *binder) warnOfGaps() {
	warn := func(format string, args ...any) { b.Warnings = append(b.Warnings, fmt.Sprintf(format, args...)) }
	list := func(paths []string) string {
		for i, path := range paths {
			paths[i] = strconv.Quote(path)
		}
		return text.Count(len(paths), "absent column") + ": " + strings.Join(paths, ", ")
	}
	if b.nulls != nil {
		warn("null will stand for %s", list(b.nulls))
	}
	if b.defaults != nil {
		warn("the table's default will stand for %s", list(b.defaults))
	}
	if b.index.Name != "" && b.columnNamed(b.index.Name) == "" {
		warn("pandas's range index %.200q is not a column of the table, and is left out", b.index.Name)
	}
	for _, f := range b.folders {
		isPartition := func(field manifest.PartitionField) bool { return field.Name == f.name }
		if b.columnNamed(f.name) == "" && !slices.ContainsFunc(b.layout.Partition, isPartition) {
			warn("%.200q, in a folder's name, is not a column of the table, and is left out", f.name)
		}
	}
}
