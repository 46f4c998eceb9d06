package load

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newTableOf returns an empty table with these columns, partitioned by those with the ids in sources.
func newTableOf(t *testing.T, columns string, sources ...int) (*fixture, *bytes.Buffer) {
	t.Helper()
	f := newFolderFixture(t, "empty", func(document object) {
		partition := []object{}
		for i, source := range sources {
			partition = append(partition, object{"name": fmt.Sprint("p", i), "transform": "identity", "source-id": source, "field-id": 1000 + i})
		}
		document["current-schema-id"], document["default-spec-id"] = 0, 0
		document["schemas"] = []object{{"type": "struct", "schema-id": 0, "fields": parsed[any](t, []byte("["+columns+"]"))}}
		document["partition-specs"] = []object{{"spec-id": 0, "fields": partition}}
	})
	warnings := new(bytes.Buffer)
	f.options.Log = slog.New(slog.NewTextHandler(warnings, nil))
	return f, warnings
}

const (
	people = `{"id":1,"name":"name","type":"string","required":false}, {"id":2,"name":"user id","type":"long","required":false},
		{"id":3,"name":"home","required":false,"type":{"type":"struct","fields":[
			{"id":4,"name":"city","type":"string","required":false}, {"id":5,"name":"zip","type":"string","required":false}]}}`
	// As pandas records df.rename_axis("user id").
	rangeIndex = `{"index_columns": [{"kind": "range", "name": "user id", "start": 0, "stop": 1, "step": 1}], "column_indexes": []}`
)

// namesFile has one column, name, with one row.
func namesFile(t *testing.T, annotation schema.LogicalType, pandas string) string {
	t.Helper()
	name := schema.Must(schema.NewPrimitiveNodeLogical("name", parquet.Repetitions.Required, annotation, parquet.Types.ByteArray, -1, -1))
	var data bytes.Buffer
	writer := file.NewParquetWriter(&data, schema.MustGroup(schema.NewGroupNode("schema", parquet.Repetitions.Required, schema.FieldList{name}, -1)))
	require.NoError(t, writer.AppendKeyValueMetadata("pandas", pandas))
	group, err := writer.AppendRowGroupChecked()
	require.NoError(t, err)
	column, err := group.NextColumn()
	require.NoError(t, err)
	_, err = column.(*file.ByteArrayColumnChunkWriter).WriteBatch([]parquet.ByteArray{[]byte(`"Ann"`)}, nil, nil)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return tempFile(t, data.Bytes())
}

func onlyNames(t *testing.T) string {
	t.Helper()
	return namesFile(t, schema.StringLogicalType{}, `{"index_columns": [{"kind": "range", "name": null}]}`)
}

func withoutZip(t *testing.T) string {
	t.Helper()
	return parquetFile(t, []arrow.Field{field("home", arrow.StructOf(field("city", arrow.BinaryTypes.String)))}, `[{"home":{"city":"Oslo"}}]`)
}

func movedInto(t *testing.T, folder, path string) string {
	t.Helper()
	moved := filepath.Join(t.TempDir(), folder, "part-0.parquet")
	require.NoError(t, os.MkdirAll(filepath.Dir(moved), 0o700))
	require.NoError(t, os.Rename(path, moved))
	return moved
}

func TestAbsentColumnsAreNamed(t *testing.T) {
	f, warnings := newTableOf(t, people)
	first, nested := movedInto(t, "run=7", onlyNames(t)), withoutZip(t)
	f.append(underMasterKey, first, nested, onlyNames(t))
	assert.Contains(t, warnings.String(), first+` and 1 other file: null will stand for 2 absent columns: \"user id\", \"home\"`)
	assert.Contains(t, warnings.String(), nested+`: null will stand for 3 absent columns: \"home.zip\", \"name\", \"user id\"`)
}

func TestAnAbsentPartitionSourceIsRefused(t *testing.T) {
	f, _ := newTableOf(t, people, 2)
	f.refuse(underMasterKey, `"user id" is missing, and the table is partitioned by it`, onlyNames(t))
	f, _ = newTableOf(t, people, 5)
	f.refuse(underMasterKey, `"home.zip" is missing, and the table is partitioned by it`, onlyNames(t))
	f.refuse(underMasterKey, `"home.zip" is missing, and the table is partitioned by it`, withoutZip(t))
}

func TestAnAbsentColumnHasItsWriteDefault(t *testing.T) {
	for defaults, want := range map[string]string{`"initial-default":3`: "null", `"write-default":0`: "0", `"initial-default":1,"write-default":2`: "2"} {
		f, warnings := newTableOf(t, people+`,{"id":6,"name":"visits","type":"int","required":false,`+defaults+`}`)
		f.append(underMasterKey, onlyNames(t))
		assert.Contains(t, f.rows()[0], `"visits":`+want)
		assert.Contains(t, warnings.String(), "visits")
	}
}

// ann is the row of onlyNames, with a user id.
func ann(id string) string { return `{"name":"\"Ann\"","user id":` + id + `,"home":null}` }

func TestAColumnComesFromAFolderName(t *testing.T) {
	for folder, want := range map[string]string{
		"user id=7": "7", "user%20id=7/day=1": "7", "USER ID=7.0": "7", "user id=1/user id=-2": "-2", "user id=__HIVE_DEFAULT_PARTITION__": "null", "name=Bo/user id=3": "3",
	} {
		f, _ := newTableOf(t, people, 2)
		t.Chdir(filepath.Dir(movedInto(t, folder, onlyNames(t))))
		f.append(underMasterKey, "part-0.parquet")
		assert.Equal(t, []string{ann(want)}, f.rows(), folder)
	}
	f, _ := newTableOf(t, people)
	f.refuse(underMasterKey, `comes from the folder "user id=x"`, movedInto(t, "user id=x", onlyNames(t)))
}

func TestANamedRangeIndex(t *testing.T) {
	indexed := namesFile(t, schema.StringLogicalType{}, rangeIndex)
	f, _ := newTableOf(t, people)
	f.refuse(underMasterKey, `"user id" is a range index of other rows`, namesFile(t, schema.StringLogicalType{}, strings.Replace(rangeIndex, `"stop": 1`, `"stop": 9`, 1)))
	f.append(underMasterKey, indexed)
	assert.Equal(t, []string{ann("0")}, f.rows())
	f, warnings := newTableOf(t, `{"id":1,"name":"name","type":"string","required":false}`)
	f.append(underMasterKey, indexed)
	assert.Contains(t, warnings.String(), `range index \"user id\" is not a column of the table`)
}

func TestJSONAndEnumAreStampedAsString(t *testing.T) {
	for _, annotation := range []schema.LogicalType{schema.JSONLogicalType{}, schema.EnumLogicalType{}} {
		f, _ := newTableOf(t, people)
		f.append(underMasterKey, namesFile(t, annotation, "{}"))
		after := f.open()
		added := dataFiles(t, after, manifests(t, after)[0])[0]
		assert.Equal(t, `"Ann"`, string(added.LowerBoundValues()[1]))
		stored, err := file.NewParquetReader(bytes.NewReader(plaintext(t, after, added.FilePath())))
		require.NoError(t, err)
		column := stored.MetaData().Schema.Column(0)
		assert.Equal(t, schema.StringLogicalType{}, column.LogicalType())
		assert.EqualValues(t, schema.ConvertedTypes.UTF8, *stored.MetaData().FileMetaData.Schema[1].ConvertedType)
	}
}
