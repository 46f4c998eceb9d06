package datafile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/parquetrows"
	"icefs/internal/table/model"
	"icefs/keymeta"
	"icefs/parquetcrypt"
)

func schemaOf(t *testing.T, types ...string) *model.Schema {
	var fields []string
	for i, declared := range types {
		if declared[0] != '{' {
			declared = `"` + declared + `"`
		}
		fields = append(fields, fmt.Sprintf(`{"id":%d,"name":"c%[1]d","type":%s}`, i+1, declared))
	}
	schema, err := model.ParseSchema([]byte(`{"fields":[` + strings.Join(fields, ",") + `]}`))
	require.NoError(t, err)
	return schema
}

// A disk holds files in memory.
type disk struct {
	encrypts bool
	files    sync.Map
}

func (d *disk) create(_ context.Context, folder string, number int, fill func(io.Writer, *keymeta.Metadata) error) (string, int64, error) {
	var key *keymeta.Metadata
	if d.encrypts {
		fresh, _ := keymeta.Generate(16)
		key = &fresh
	}
	var stored bytes.Buffer
	err := fill(&stored, key)
	location := fmt.Sprint(folder, "/", number)
	if _, exists := d.files.LoadOrStore(location, stored.Bytes()); exists {
		err = errors.New("it exists")
	}
	return location, int64(stored.Len()), err
}

// read returns a file's rows as JSON, and has arrow-go confirm its footer.
func (d *disk) read(t *testing.T, f manifest.DataFile) (lines []string) {
	stored, _ := d.files.Load(f.Location)
	src := io.NewSectionReader(bytes.NewReader(stored.([]byte)), 0, f.Size)
	properties := arrowpq.NewReaderProperties(nil)
	plain := src
	if d.encrypts {
		assert.NotContains(t, string(stored.([]byte)), "parquet-go")
		key, err := keymeta.Parse(f.KeyMetadata)
		require.NoError(t, err)
		assert.Equal(t, f.Size, key.FileLength)
		view, err := parquetcrypt.NewReader(src, f.Size, parquetcrypt.Options{Key: key.Key, AADPrefix: key.AADPrefix})
		require.NoError(t, err)
		plain = io.NewSectionReader(view, 0, view.Size())
		properties.FileDecryptProps = arrowpq.NewFileDecryptionProperties(arrowpq.WithFooterKey(string(key.Key)), arrowpq.WithDecryptAadPrefix(string(key.AADPrefix)))
	}
	other, err := file.NewParquetReader(src, file.WithReadProps(properties))
	require.NoError(t, err)
	assert.Equal(t, f.Records, other.NumRows())
	require.Len(t, f.SplitOffsets, other.NumRowGroups())
	for i, offset := range f.SplitOffsets {
		assert.Equal(t, offset, other.MetaData().RowGroup(i).FileOffset())
	}
	rows, err := parquetrows.Open(plain, plain.Size(), parquetrows.Options{})
	require.NoError(t, err)
	require.NoError(t, rows.Read(rows.Type(), func(count int, root *column.Vector) error {
		for i := range count {
			line, err := column.JSON(rows.Type())(nil, root, i)
			require.NoError(t, err)
			lines = append(lines, string(line))
		}
		return nil
	}))
	return lines
}

func writeRows(t *testing.T, l *Layout, options Options, rows []column.Value) ([]manifest.DataFile, error) {
	w := l.NewWriter(options)
	defer w.Close()
	return w.Write(t.Context(), func(add func(*column.Vector, []int32) error) error {
		for _, row := range rows {
			batch := column.NewVector(l.Row)
			row.AppendTo(batch, l.Row)
			if err := add(batch, AllRows(1)); err != nil {
				return err
			}
		}
		return nil
	})
}

func itemsOf(items ...column.Value) column.Value { return column.Value{Present: true, Items: items} }

func TestEveryTypeSurvivesWriting(t *testing.T) {
	n, text := column.IntValue(-7), func(s string) column.Value { return column.BytesValue([]byte(s)) }
	schema := schemaOf(t, "boolean", "int", "long", "float", "double", "date", "time", "timestamptz_ns", "decimal(9, 2)", "decimal(38, 0)",
		"string", "uuid", "fixed[2]", "binary", "variant", "geometry",
		`{"type":"struct","fields":[{"id":101,"name":"x","type":"int","required":true}]}`,
		`{"type":"map","key-id":102,"value-id":103,"key":"string","value":{"type":"list","element-id":104,"element":"long"}}`, "unknown")
	full := itemsOf(column.IntValue(1), n, n, column.Value{Present: true, Float: 0.5}, column.Value{Present: true, Float: math.NaN()}, n, column.IntValue(7), n, text("\xff"), text("\x01\x00"),
		text(""), text("0123456789abcdef"), text("ab"), text("\x00"), text("\x01\x00\x00\x0c\x2a"), text("shape"),
		itemsOf(n), itemsOf(text("k"), itemsOf(n, column.Value{})), column.Value{}, column.IntValue(5), column.IntValue(2))
	empty := itemsOf(make([]column.Value, len(full.Items))...)
	layout, err := NewLayout(schema, &model.Spec{}, nil, map[string]string{"write.parquet.row-group-size-bytes": "1"}, LineageColumns...)
	require.NoError(t, err)
	var want []string
	for _, row := range []column.Value{empty, full, empty} {
		line, err := row.AppendJSON(nil, layout.Row)
		require.NoError(t, err)
		want = append(want, strings.Replace(string(line), `"c19":null,`, "", 1))
	}
	for _, d := range []*disk{{}, {encrypts: true}} {
		files, err := writeRows(t, layout, Options{Create: d.create}, []column.Value{empty, full, empty})
		require.NoError(t, err)
		require.Len(t, files, 1)
		f := files[0]
		assert.Equal(t, want, d.read(t, f))
		assert.Len(t, f.SplitOffsets, 3)
		bounds := map[int][]byte{101: column.Encode(schema.Type(101), n), manifest.RowIDColumn: {5, 0, 0, 0, 0, 0, 0, 0}, manifest.LastUpdatedColumn: {2, 0, 0, 0, 0, 0, 0, 0}}
		for _, id := range []int{1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14} {
			bounds[id] = column.Encode(schema.Type(id), full.Items[id-1])
		}
		assert.Equal(t, bounds, f.Lower)
		assert.Equal(t, bounds, f.Upper)
		assert.Equal(t, map[int]int64{4: 0, 5: 1}, f.NaNs)
		assert.Len(t, f.Nulls, 19)
		for id, nulls := range f.Nulls {
			assert.Equal(t, [2]int64{3, 2}, [2]int64{f.Values[id], nulls}, id)
		}
	}
}

func TestFilesHaveTheTargetSizeAndOnePartition(t *testing.T) {
	const target = 40_000
	spec := &model.Spec{Fields: []*model.PartitionField{{ID: 1000, Name: "p", Declared: "truncate[10]", SourceID: 1}}}
	layout, err := NewLayout(schemaOf(t, "int", "long"), spec, nil, map[string]string{"write.target-file-size-bytes": fmt.Sprint(target)})
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	var rows []column.Value
	want := map[string][]string{}
	for i := range 30_000 {
		rows = append(rows, itemsOf(column.IntValue(int64(i%20)), column.IntValue(random.Int64N(1<<52))))
		folder := fmt.Sprint("p=", i%20/10*10)
		want[folder] = append(want[folder], fmt.Sprintf(`{"c1":%d,"c2":%d}`, i%20, rows[i].Items[1].Int))
	}
	d := &disk{encrypts: true}
	files, err := writeRows(t, layout, Options{Create: d.create, Memory: 300_000}, rows) // so that some rows wait on disk
	require.NoError(t, err)
	got := map[string][]string{}
	for i, f := range files {
		folder := layout.PartitionPath(f.Partition)
		got[folder] = append(got[folder], d.read(t, f)...)
		if isLast := len(got[folder]) == len(want[folder]); !isLast {
			assert.InEpsilon(t, target, f.Size, 0.2, i)
		}
	}
	assert.Greater(t, len(files), 4)
	assert.Equal(t, want, got)

	failure := errors.New("no room")
	failing := func(context.Context, string, int, func(io.Writer, *keymeta.Metadata) error) (string, int64, error) {
		return "", 0, failure
	}
	_, err = writeRows(t, layout, Options{Create: failing}, rows)
	assert.ErrorIs(t, err, failure)

	w := layout.NewWriter(Options{Create: d.create})
	_, err = w.Write(t.Context(), func(func(*column.Vector, []int32) error) error { return failure })
	assert.ErrorIs(t, err, failure)
}

func TestRowsWaitEncrypted(t *testing.T) {
	const secret = "confidential-remark"
	var s stash
	defer s.close()
	piece, err := s.put([]byte(secret))
	require.NoError(t, err)
	stored := make([]byte, piece.length)
	_, err = s.file.ReadAt(stored, piece.offset)
	require.NoError(t, err)
	assert.NotContains(t, string(stored), secret)
	assert.NoFileExists(t, s.file.Name())
}
