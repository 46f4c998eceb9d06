package verify

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
)

// errorsIn returns the errors of a plain table on disk, each as its code and message.
func errorsIn(t *testing.T, folder string, options Options) (found []string) {
	t.Helper()
	var local store.Dialer
	opened, err := table.Open(t.Context(), table.Options{Name: folder, Dialer: &local})
	require.NoError(t, err)
	defer func() { opened.Close(); _ = local.Close() }()
	_, err = Run(t.Context(), opened, options, func(f Finding) error {
		if f.Severity == Error {
			found = append(found, fmt.Sprintf("%s: %s", f.Code, f.Message))
		}
		return nil
	})
	require.NoError(t, err)
	return found
}

func TestTablesThatOtherWritersGotWrong(t *testing.T) {
	for name, want := range map[string]string{
		"two_vectors": "^invalid: .*2 deletion vectors", "delete_in_new_spec": "^invalid: .*under spec 1", "clock_behind_log": "^invalid: .*clock",
		"padded_bound": "^wrong-statistics: .*below its lower bound", "cut_summary": `^wrong-statistics: .*"customer" has a value above`,
	} {
		options := Options{Quick: true}
		if strings.Contains(want, string(WrongStatistics)) {
			options = Options{Rows: true}
		}
		if found := errorsIn(t, filepath.Join(testlake.Dir(), "../reported", name), options); assert.Len(t, found, 1, name) {
			assert.Regexp(t, want, found[0])
		}
	}
}

func TestJavasStatisticsHold(t *testing.T) {
	for _, name := range testlake.Names() {
		for _, finding := range findingsOf(t, openTable(t, testlake.Load(t, name), nil), Options{Rows: true}) {
			assert.NotContains(t, []Code{WrongStatistics, Invalid, Unsupported, Corrupt, Unreadable}, finding.Code, "%s: %s", name, finding.Message)
		}
	}
}

// A smallTable has one file, whose ids are 10, 11, 12 and 13, and whose scores are -0, 2.5, NaN and null.
type smallTable struct {
	data      []byte
	file      manifest.DataFile
	summary   manifest.Summary
	scoreType string
	specID    int
	extraRows int64
	// others has the content of more files, which the manifest describes as it does the first.
	others [][]byte
}

func longBytes(n uint64) []byte { return binary.LittleEndian.AppendUint64(nil, n) }

func newSmallTable(t *testing.T) *smallTable {
	t.Helper()
	withID := func(id string) arrow.Metadata { return arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{id}) }
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64, Metadata: withID("1")},
		{Name: "score", Type: arrow.PrimitiveTypes.Float32, Nullable: true, Metadata: withID("2")},
	}, nil))
	builder.Field(0).(*array.Int64Builder).AppendValues([]int64{10, 11, 12, 13}, nil)
	builder.Field(1).(*array.Float32Builder).AppendValues([]float32{float32(math.Copysign(0, -1)), 2.5, float32(math.NaN()), 0}, []bool{true, true, true, false})
	var data bytes.Buffer
	rows := array.NewTableFromRecords(builder.Schema(), []arrow.RecordBatch{builder.NewRecordBatch()})
	require.NoError(t, pqarrow.WriteTable(rows, &data, 2, nil, pqarrow.DefaultWriterProps()))
	return &smallTable{
		data: data.Bytes(), scoreType: "double", summary: manifest.Summary{Lower: longBytes(10), Upper: longBytes(10)},
		file: manifest.DataFile{
			Location: "s3://b/t/f.parquet", Partition: [][]byte{longBytes(10)}, Records: 4, Size: int64(data.Len()),
			Values: map[int]int64{1: 4, 2: 4}, Nulls: map[int]int64{1: 0, 2: 1}, NaNs: map[int]int64{2: 1},
			Lower: map[int][]byte{1: longBytes(10), 2: make([]byte, 4)}, // a float's +0, from before the column was promoted
			Upper: map[int][]byte{1: longBytes(99), 2: longBytes(math.Float64bits(2.5))},
		},
	}
}

func (s *smallTable) write(t *testing.T) (folder string) {
	t.Helper()
	var entries, list bytes.Buffer
	spec := []manifest.PartitionField{{ID: 1000, Name: "tens", Type: &column.Type{Kind: column.Long}}}
	folder = t.TempDir()
	files := []manifest.DataFile{s.file}
	for i, data := range s.others {
		name, file := fmt.Sprint("g", i, ".parquet"), s.file
		file.Location = "s3://b/t/" + name
		files = append(files, file)
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), data, 0o600))
	}
	listed, err := manifest.WriteAdded(&entries, nil, spec, 1, files)
	require.NoError(t, err)
	listed.Location, listed.Length, listed.SpecID = []byte("s3://b/t/m.avro"), int64(entries.Len()), s.specID
	listed.SequenceNumber, listed.Partitions = 1, []manifest.Summary{s.summary}
	listed.Rows[manifest.Added] += s.extraRows
	require.NoError(t, manifest.WriteList(&list, nil, []manifest.File{listed}))
	metadata := fmt.Appendf(nil, `{"format-version":2,"table-uuid":"u","location":"s3://b/t","last-sequence-number":1,"last-updated-ms":1,
		"last-column-id":2,"last-partition-id":1000,"current-schema-id":0,"default-spec-id":0,"default-sort-order-id":0,"current-snapshot-id":1,
		"schemas":[{"type":"struct","schema-id":0,"fields":[{"id":1,"name":"id","required":true,"type":"long"},{"id":2,"name":"score","required":false,"type":%q}]}],
		"partition-specs":[{"spec-id":0,"fields":[{"field-id":1000,"name":"tens","source-id":1,"transform":"truncate[10]"}]}],
		"sort-orders":[{"order-id":0,"fields":[]}],"snapshots":[{"snapshot-id":1,"sequence-number":1,"timestamp-ms":1,"manifest-list":"s3://b/t/l.avro"}]}`, s.scoreType)
	require.NoError(t, os.Mkdir(filepath.Join(folder, "metadata"), 0o700))
	for name, content := range map[string][]byte{"f.parquet": s.data, "m.avro": entries.Bytes(), "l.avro": list.Bytes(), "metadata/v1.metadata.json": metadata} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), content, 0o600))
	}
	return folder
}

func TestEachWrongStatistic(t *testing.T) {
	assert.Empty(t, errorsIn(t, newSmallTable(t).write(t), Options{Rows: true}))
	for want, change := range map[string]func(*smallTable){
		"it has 4 rows, not 5":                     func(s *smallTable) { s.file.Records = 5 },
		`value count of column "id" is 4, not 3`:   func(s *smallTable) { s.file.Values[1] = 3 },
		`null count of column "score" is 1, not 0`: func(s *smallTable) { s.file.Nulls[2] = 0 },
		`NaN count of column "score" is 1, not 0`:  func(s *smallTable) { s.file.NaNs[2] = 0 },
		`"id" has a value below its lower`:         func(s *smallTable) { s.file.Lower[1] = longBytes(11) },
		`"id" has a value above its upper`:         func(s *smallTable) { s.file.Upper[1] = longBytes(12) },
		`a bound of column "id" is not of its`:     func(s *smallTable) { s.file.Upper[1] = []byte{99} },
		`value of the partition field "tens"`:      func(s *smallTable) { s.file.Partition[0], s.summary.Upper = longBytes(20), longBytes(20) },
		`a row does not have`:                      func(s *smallTable) { s.file.Partition[0], s.summary.ContainsNull = nil, true },
		`"tens" has a value below its lower`:       func(s *smallTable) { s.summary.Lower = longBytes(20) },
		"its summary has no bounds":                func(s *smallTable) { s.summary = manifest.Summary{ContainsNull: true} },
		"added_rows_count is 4, not 5":             func(s *smallTable) { s.extraRows = 1 },
	} {
		s := newSmallTable(t)
		change(s)
		folder := s.write(t)
		assert.Empty(t, errorsIn(t, folder, Options{}), "without Rows")
		if found := errorsIn(t, folder, Options{Rows: true}); assert.Len(t, found, 1, want) {
			assert.Regexp(t, "^wrong-statistics: .*"+want, found[0])
		}
	}
}

func TestWhatRowsRefusesIsReported(t *testing.T) {
	for want, change := range map[string]func(*smallTable){
		"^invalid: .*cannot be read as the schema's": func(s *smallTable) { s.scoreType = "string" },
		"^invalid: its partition spec, 7":            func(s *smallTable) { s.specID = 7 },
		"^unsupported: .*codec 3": func(s *smallTable) { // in the footer, a column's codec follows its path
			s.data = bytes.ReplaceAll(s.data, []byte("\x05score\x15\x00"), []byte("\x05score\x15\x06"))
		},
	} {
		s := newSmallTable(t)
		change(s)
		if found := errorsIn(t, s.write(t), Options{}); assert.Len(t, found, 1, want) {
			assert.Regexp(t, want, found[0])
		}
	}
}
