package jsonview

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/keymeta"
	"icefs/metaindex"
)

func TestEveryFileAgreesWithJava(t *testing.T) {
	for _, name := range testlake.Names() {
		t.Run(name, func(t *testing.T) {
			l := open(t, testlake.Load(t, name))
			for _, file := range l.Files {
				lines := l.lines(t, file.Location)
				if file.RecordCount > 0 {
					assert.Len(t, lines, int(file.RecordCount), file.Location)
				}
				if file.IDSHA256 != "" {
					var ids []int64
					for i, row := range lines {
						require.Equal(t, int64(i), integer(t, row["_pos"]))
						ids = append(ids, integer(t, row["id"]))
					}
					assert.Equal(t, file.IDSHA256, testlake.IDDigest(ids), file.Location)
				}
				for _, vector := range file.Vectors {
					i := slices.IndexFunc(lines, func(blob line) bool { return integer(t, blob["offset"]) == vector.ContentOffset })
					require.GreaterOrEqual(t, i, 0)
					assert.Equal(t, vector.ReferencedDataFile, lines[i]["referenced_data_file"])
					assert.Len(t, lines[i]["positions"], int(vector.Cardinality))
				}
			}
		})
	}
}

// testdata/NAME.jsonl is a sample of the lines of `interop/java/run ReadTable` for that table.
func TestRowsAreJavas(t *testing.T) {
	for _, name := range []string{"parquet_rich", "avro_data", "types_v3"} {
		t.Run(name, func(t *testing.T) {
			l := open(t, testlake.Load(t, name))
			rows := map[any]line{}
			for _, file := range l.Live("data") {
				for _, row := range l.lines(t, file.Location) {
					if value, found := row["category"]; found {
						row["kind"] = value // its name now, which Java uses
					}
					rows[row["id"]] = row
				}
			}
			javaRows := parseLines(t, testlake.ReadFile(t, "testdata/"+name+".jsonl"))
			require.NotEmpty(t, javaRows)
			for _, want := range javaRows {
				got := rows[want["id"]]
				for column, value := range want {
					if _, found := got[column]; found || !slices.Contains([]string{"comment", "grade", "copies", "nothing"}, column) { // not in every file
						require.Equal(t, neutral(t, value), neutral(t, got[column]), "%s of row %s", column, want["id"])
					}
				}
			}
		})
	}
}

var (
	javaVariantObject = regexp.MustCompile(`count: Variant\(type=INT32, value=(\d+)\), tree: Variant\(type=STRING, value=(\pL+)\)`)
	javaVariantString = regexp.MustCompile(`value=Variant\(type=STRING, value=(\pL+)\)`)
)

// neutral removes differences of spelling: Java drops zeros from times, and describes variants.
func neutral(t *testing.T, value any) any {
	switch value := value.(type) {
	case line:
		for key, member := range value {
			value[key] = neutral(t, member)
		}
	case []any:
		for i, item := range value {
			value[i] = neutral(t, item)
		}
	case json.Number:
		if n, err := value.Int64(); err == nil {
			return n
		}
		n, err := value.Float64()
		require.NoError(t, err)
		return n
	case string:
		if match := javaVariantObject.FindStringSubmatch(value); match != nil {
			return line{"count": neutral(t, json.Number(match[1])), "tree": match[2]}
		} else if match := javaVariantString.FindStringSubmatch(value); match != nil {
			return match[1]
		}
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.TimeOnly} {
			if parsed, err := time.Parse(layout, value); err == nil {
				return layout + parsed.Format(time.RFC3339Nano)
			}
		}
	}
	return value
}

// Java wrote the bounds and partitions in one form and the rows in another, so each checks the other.
func TestBoundsAndPartitionsAreValuesOfTheRows(t *testing.T) {
	l := open(t, testlake.Load(t, "parquet_rich"))
	checked := map[string]bool{}
	for _, listed := range l.lines(t, l.Live("manifest-list")[0].Location) {
		assert.IsType(t, "", listed["added_snapshot_id"])
		partitions := map[any][]any{}
		for _, entry := range l.lines(t, listed["manifest_path"].(string)) {
			assert.IsType(t, "", entry["snapshot_id"])
			file := entry["data_file"].(line)
			for name, value := range file["partition"].(line) {
				partitions[name] = append(partitions[name], value)
			}
			rows := l.lines(t, file["file_path"].(string))
			assert.Equal(t, int64(len(rows)), integer(t, file["value_counts"].(line)["id"]))
			for _, side := range []string{"lower_bounds", "upper_bounds"} {
				for _, column := range []string{"id", "ts", "uid", "price", "balance", "quantity", "place.lat"} {
					bound := file[side].(line)[column]
					checked[column] = checked[column] || bound != nil
					assert.True(t, slices.ContainsFunc(rows, func(row line) bool {
						if parent, child, isNested := strings.Cut(column, "."); isNested {
							row, _ = row[parent].(line)
							return row[child] == bound
						}
						return row[column] == bound
					}), "%s of %s is %v", side, column, bound)
				}
			}
		}
		for _, summary := range listed["partitions"].([]any) {
			summary := summary.(line)
			assert.Subset(t, partitions[summary["name"]], []any{summary["lower_bound"], summary["upper_bound"]})
			checked[summary["name"].(string)] = true
		}
	}
	for _, name := range []string{"id", "ts", "uid", "price", "balance", "quantity", "place.lat", "region", "ts_day"} {
		assert.True(t, checked[name], name)
	}
}

func TestKeysAreHiddenUnlessAskedFor(t *testing.T) {
	l := open(t, testlake.Copy(t, "parquet_basic"))
	for kind, holder := range map[string]func(line) line{
		"manifest-list": func(record line) line { return record },
		"manifest":      func(record line) line { return record["data_file"].(line) },
	} {
		location := l.Live(kind)[0].Location
		assert.Equal(t, "<redacted>", holder(l.lines(t, location)[0])["key_metadata"])
		encoded := holder(parseLines(t, l.text(t, location, true))[0])["key_metadata"]
		key, err := base64.StdEncoding.DecodeString(encoded.(string))
		require.NoError(t, err)
		_, err = keymeta.Parse(key)
		require.NoError(t, err)

		plain, err := l.opened.Files().OpenFile(t.Context(), l.file(t, location))
		require.NoError(t, err)
		data, err := io.ReadAll(plain.Stream())
		require.NoError(t, errors.Join(err, plain.Close()))
		orphan := l.Expected.Location + "/metadata/orphan-" + kind + ".avro"
		require.NoError(t, os.WriteFile(l.Stored(orphan), data, 0o600))
		assert.Equal(t, string(l.text(t, location, false)), string(l.text(t, orphan, false)))
	}
}

func TestStatistics(t *testing.T) {
	l := open(t, testlake.Load(t, "deletes"))
	var ids []any
	for _, file := range l.Files {
		if file.Kind == "statistics" {
			first := l.lines(t, file.Location)[0]
			ids = append(ids, first[map[string]string{"puffin": "snapshot_id", "parquet": "last_updated_snapshot_id"}[file.Format]])
		}
	}
	var known []any
	for _, snapshot := range l.Expected.Snapshots {
		known = append(known, fmt.Sprint(snapshot.ID))
	}
	assert.Len(t, ids, 2)
	assert.Subset(t, known, ids)
}

type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) { return len(p), f(p) }

func TestWriteStopsEarly(t *testing.T) {
	l := open(t, testlake.Copy(t, "avro_data"))
	location := l.Live("data")[0].Location
	file, whole := l.file(t, location), l.text(t, location, false)

	writes := 0
	err := Write(t.Context(), writerFunc(func([]byte) error { writes++; return io.ErrClosedPipe }), l.opened, file, false)
	assert.Equal(t, io.ErrClosedPipe, err)
	ctx, cancel := context.WithCancel(t.Context())
	err = Write(ctx, writerFunc(func([]byte) error { writes++; cancel(); return nil }), l.opened, file, false)
	assert.Equal(t, context.Canceled, err)
	assert.Equal(t, 2, writes)

	testlake.Flip(t, l.Stored(location), -100)
	var partial []byte
	err = Write(t.Context(), writerFunc(func(p []byte) error {
		assert.True(t, p[len(p)-1] == '\n' && len(p) < 2*flushSize)
		partial = append(partial, p...)
		return nil
	}), l.opened, file, false)
	assert.Equal(t, fault.Corrupt, fault.Of(err))
	assert.True(t, len(partial) > 0 && bytes.HasPrefix(whole, partial))
}

func TestFormats(t *testing.T) {
	for file, want := range map[metaindex.File]metaindex.Format{
		{Path: "v1.metadata.json", Kind: metaindex.Metadata}: metaindex.UnknownFormat,
		{Path: "a.orc", Kind: metaindex.Data}:                metaindex.UnknownFormat,
		{Path: "a.orc", Kind: metaindex.Statistics}:          metaindex.UnknownFormat,
		{Path: "a.txt"}:                       metaindex.UnknownFormat,
		{Path: "a.parquet"}:                   metaindex.Parquet,
		{Path: "a.avro"}:                      metaindex.Avro,
		{Path: "a.puffin"}:                    metaindex.Puffin,
		{Path: "a.stats"}:                     metaindex.Puffin,
		{Path: "a", Kind: metaindex.Manifest}: metaindex.Avro,
		{Path: "a", Kind: metaindex.Data, IsParquet: true}: metaindex.Parquet,
		{Path: "a", Kind: metaindex.DeletionVector}:        metaindex.Puffin,
		{Path: "a", Kind: metaindex.Statistics}:            metaindex.Puffin,
		{Path: "a.avro", Kind: metaindex.Statistics}:       metaindex.Avro,
	} {
		assert.Equal(t, want != metaindex.UnknownFormat, Supports(file), "%s of kind %s", file.Path, file.Kind)
		if Supports(file) {
			assert.Equal(t, want, table.FormatOf(file), "%s of kind %s", file.Path, file.Kind)
		}
	}
}
