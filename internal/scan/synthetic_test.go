package scan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
)

type object = map[string]any

// A synthetic is a plain table that a test puts together, file by file.
type synthetic struct {
	t         *testing.T
	dir       string
	metadata  object
	manifests []manifest.File
	snapshots []object
	written   int
}

// newSynthetic takes the fields of each schema and of each spec as JSON. The last schema is the current one.
func newSynthetic(t *testing.T, schemas []string, specs ...string) *synthetic {
	s := &synthetic{t: t, dir: t.TempDir()}
	numbered := func(idKey string, all []string) (objects []object) {
		for id, fields := range all {
			objects = append(objects, object{idKey: id, "type": "struct", "fields": json.RawMessage("[" + fields + "]")})
		}
		return objects
	}
	s.metadata = object{
		"format-version": 2, "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1", "location": s.dir, "last-updated-ms": 1,
		"schemas": numbered("schema-id", schemas), "current-schema-id": len(schemas) - 1, "partition-specs": numbered("spec-id", append([]string{""}, specs...)),
	}
	return s
}

func (s *synthetic) store(name string, data []byte) string {
	s.written++
	path := filepath.Join(s.dir, fmt.Sprintf(name, s.written))
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(s.t, os.WriteFile(path, data, 0o644))
	return path
}

// stored is a column of a Parquet file. A negative id is left out.
func stored(id int, name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true, Metadata: arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{fmt.Sprint(id)})}
}

// An inUnit is a partition value with one of the logical types of entrySchema.
type inUnit struct{ branch, ticks int64 }

const timestampMillis, timestampNanos, timeMillis = 4, 5, 6

// An entry is a file, with what its manifest says of it.
type entry struct {
	content     manifest.Content
	location    string
	size, rows  int64
	partition   []any // nil, int32, float32, inUnit or []byte
	equalityIDs []int
	// counts are those of values, nulls and NaNs, and bounds the lower and the upper ones.
	counts [3]map[int]int64
	bounds [2]map[int][]byte
}

// parquet writes rows, given as a JSON array, in row groups of three.
func (s *synthetic) parquet(rows string, columns ...arrow.Field) entry {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(columns, nil), strings.NewReader(rows))
	require.NoError(s.t, err, rows)
	var file bytes.Buffer
	require.NoError(s.t, pqarrow.WriteTable(array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch}), &file, 3, nil, pqarrow.DefaultWriterProps()))
	return entry{location: s.store("data/%d.parquet", file.Bytes()), size: int64(file.Len()), rows: batch.NumRows()}
}

func (s *synthetic) positionDeletes(rows string) entry {
	e := s.parquet(rows, stored(manifest.DeletePathColumn, "file_path", arrow.BinaryTypes.String), stored(manifest.DeletePosColumn, "pos", arrow.PrimitiveTypes.Int64))
	e.content = manifest.PositionDeletes
	return e
}

func (s *synthetic) equalityDeletes(rows string, ids []int, columns ...arrow.Field) entry {
	e := s.parquet(rows, columns...)
	e.content, e.equalityIDs = manifest.EqualityDeletes, ids
	return e
}

func entrySchema(partitionFields int) string {
	field := func(name, avroType string) string { return fmt.Sprintf(`{"name":%q,"type":%s}`, name, avroType) }
	record := func(name string, fields ...string) string {
		return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
	}
	pairs := func(name, values string) string {
		return field(name, `{"type":"array","items":`+record(name, field("key", `"int"`), field("value", values))+`}`)
	}
	var partition []string
	for i := range partitionFields {
		partition = append(partition, field(fmt.Sprint("p", i), `["null","int","float","bytes",{"type":"long","logicalType":"timestamp-millis"},{"type":"long","logicalType":"timestamp-nanos"},{"type":"int","logicalType":"time-millis"}]`))
	}
	return record("entry", field("status", `"int"`), field("data_file", record("file",
		field("content", `"int"`), field("file_path", `"string"`), field("file_format", `"string"`), field("record_count", `"long"`),
		field("file_size_in_bytes", `"long"`), field("partition", record("partition", partition...)), field("equality_ids", `{"type":"array","items":"int"}`),
		pairs("value_counts", `"long"`), pairs("null_value_counts", `"long"`), pairs("nan_value_counts", `"long"`),
		pairs("lower_bounds", `"bytes"`), pairs("upper_bounds", `"bytes"`))))
}

func (e entry) encode() []byte {
	long, text := avrofile.AppendLong, avrofile.AppendBytes[string]
	r := long(long(text(text(long(long(nil, int64(manifest.Added)), int64(e.content)), e.location), "PARQUET"), e.rows), e.size)
	for _, v := range e.partition {
		switch v := v.(type) {
		case nil:
			r = long(r, 0)
		case int32:
			r = long(long(r, 1), int64(v))
		case inUnit:
			r = long(long(r, v.branch), v.ticks)
		case float32:
			r = append(long(r, 2), singleValue(v)...)
		default:
			r = text(long(r, 3), string(singleValue(v)))
		}
	}
	for _, id := range e.equalityIDs {
		r = long(long(r, 1), int64(id))
	}
	for _, counts := range e.counts {
		r = long(r, 0)
		for id, count := range counts {
			r = long(long(long(r, 1), int64(id)), count)
		}
	}
	for _, bounds := range e.bounds {
		r = long(r, 0)
		for id, bound := range bounds {
			r = text(long(long(r, 1), int64(id)), string(bound))
		}
	}
	return long(r, 0)
}

// add puts entries, all of data or all of deletes, in a manifest of the next commit, and returns its location.
func (s *synthetic) add(specID int, summaries []manifest.Summary, entries ...entry) string {
	var file bytes.Buffer
	w, err := avrofile.NewWriter(&file, manifest.Header("avro.schema", entrySchema(len(entries[0].partition))), avrofile.Uncompressed)
	require.NoError(s.t, err)
	next := int64(len(s.snapshots) + 1)
	m := manifest.File{SpecID: specID, Deletes: entries[0].content != manifest.Data, SequenceNumber: next, AddedBy: next, Partitions: summaries, FirstRowID: manifest.Absent}
	for _, e := range entries {
		require.NoError(s.t, w.Append(e.encode()))
		m.Files[manifest.Added], m.Rows[manifest.Added] = m.Files[manifest.Added]+1, m.Rows[manifest.Added]+e.rows
	}
	require.NoError(s.t, w.Flush())
	m.Location, m.Length = []byte(s.store("metadata/%d-m0.avro", file.Bytes())), int64(file.Len())
	s.manifests = append(s.manifests, m)
	return string(m.Location)
}

// commit makes a snapshot whose id and sequence number count from 1.
func (s *synthetic) commit() {
	var list bytes.Buffer
	require.NoError(s.t, manifest.WriteList(&list, nil, s.manifests))
	id := len(s.snapshots) + 1
	s.snapshots = append(s.snapshots, object{
		"snapshot-id": id, "parent-snapshot-id": id - 1, "sequence-number": id, "timestamp-ms": id, "manifest-list": s.store("metadata/snap-%d.avro", list.Bytes()),
	})
}

func (s *synthetic) open() *table.Table {
	s.metadata["snapshots"], s.metadata["current-snapshot-id"] = s.snapshots, len(s.snapshots)
	text, err := json.Marshal(s.metadata)
	require.NoError(s.t, err)
	return openWith(s.t, table.Options{Name: s.store("metadata/v%d.metadata.json", text)}, "")
}
