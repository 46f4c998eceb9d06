package jsonview

import (
	"bytes"
	"cmp"
	"encoding/json"
	"log/slog"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"icefs/internal/format/avrofile"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/testlake"
	"icefs/kms"
	"icefs/metaindex"
)

type line = map[string]any

// A lake is a Java-written table, opened.
type lake struct {
	*testlake.Table
	opened *table.Table
}

func open(t testing.TB, java *testlake.Table) lake {
	keys, err := kms.OpenKeyFile(java.KeyFile)
	require.NoError(t, err)
	dialer := &store.Dialer{}
	opened, err := table.Open(t.Context(), table.Options{
		Name: java.Metadata, Dialer: dialer, KMS: keys, Log: slog.New(slog.DiscardHandler),
		Mappings: []store.Mapping{{Recorded: testlake.Bucket, Actual: java.Lake + "/"}},
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		opened.Close()
		_ = dialer.Close()
	})
	return lake{java, opened}
}

func (l lake) file(t testing.TB, location string) metaindex.File {
	file, err := l.opened.Files().Lookup(t.Context(), l.Path(location))
	require.NoError(t, err)
	require.True(t, Supports(file), location)
	return file
}

func (l lake) text(t testing.TB, location string, showKeys bool) []byte {
	var out bytes.Buffer
	require.NoError(t, Write(t.Context(), &out, l.opened, l.file(t, location), showKeys), location)
	return out.Bytes()
}

func (l lake) lines(t testing.TB, location string) []line {
	return parseLines(t, l.text(t, location, false))
}

// parseLines also checks that every line is whole and safe in a terminal.
func parseLines(t testing.TB, text []byte) (lines []line) {
	require.True(t, utf8.Valid(text))
	require.False(t, bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\n' || r >= 0x7f && r <= 0x9f }))
	for raw := range bytes.Lines(text) {
		require.True(t, bytes.HasSuffix(raw, []byte("}\n")) && json.Valid(raw), "%s", raw)
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.UseNumber()
		var parsed line
		require.NoError(t, decoder.Decode(&parsed))
		lines = append(lines, parsed)
	}
	return lines
}

func integer(t testing.TB, value any) int64 {
	require.IsType(t, json.Number(""), value)
	n, err := value.(json.Number).Int64()
	require.NoError(t, err)
	return n
}

// encode joins Avro values: an int is a long, a string has its length first, and bytes are as given.
func encode(values ...any) (data []byte) {
	for _, value := range values {
		switch value := value.(type) {
		case int:
			data = avrofile.AppendLong(data, int64(value))
		case string:
			data = avrofile.AppendBytes(data, value)
		default:
			data = append(data, value.([]byte)...)
		}
	}
	return data
}

// container holds records with the given fields, and ownSchema as a manifest's header does.
func container(t testing.TB, fields, ownSchema string, records ...[]byte) []byte {
	var file bytes.Buffer
	writer, err := avrofile.NewWriter(&file, []avrofile.Property{
		{Key: "avro.schema", Value: []byte(`{"type":"record","name":"r","fields":[` + fields + `]}`)},
		{Key: "schema", Value: []byte(ownSchema)},
	}, avrofile.Uncompressed)
	require.NoError(t, err)
	for _, record := range records {
		require.NoError(t, writer.Append(record))
	}
	require.NoError(t, writer.Flush())
	return file.Bytes()
}

func render(t testing.TB, file []byte, kind metaindex.Kind, meta *tablemeta.Metadata) (string, error) {
	var text bytes.Buffer
	out := newOutput(t.Context(), &text)
	tableModel := func() *model.Model { return model.New(cmp.Or(meta, new(tablemeta.Metadata))) }
	err := out.finish(writeRecords(out, bytes.NewReader(file), kind, sync.OnceValue(tableModel), false))
	return text.String(), err
}
