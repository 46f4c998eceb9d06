package avrorows

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hamba/avro/v2/ocf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
)

type row = map[string]any

// container has hamba/avro write a block for each row.
func container(t testing.TB, fields string, rows ...row) []byte {
	var file bytes.Buffer
	encoder, err := ocf.NewEncoder(`{"type":"record","name":"r","fields":[`+fields+`]}`, &file, ocf.WithBlockLength(1), ocf.WithSchemaMarshaler(ocf.FullSchemaMarshaler))
	require.NoError(t, err)
	for _, row := range rows {
		require.NoError(t, encoder.Encode(row))
	}
	require.NoError(t, encoder.Close())
	return file.Bytes()
}

func groupJSON(group column.Group, want *column.Type) (text []byte, err error) {
	appendRow := column.JSON(want)
	err = group.Read(want, func(rows int, root *column.Vector) (err error) {
		for row := 0; row < rows && err == nil; row++ {
			text, err = appendRow(text, root, row)
		}
		return err
	})
	return text, err
}

const nestedFields = `{"name":"a_x20b","iceberg-field-name":"a b","field-id":1,"type":["null",{"type":"record","name":"s","fields":[
		{"name":"n","type":{"type":"long","logicalType":"timestamp-nanos","adjust-to-utc":true}},{"name":"l","type":{"type":"array","element-id":5,"items":["null","double"]}}]}]},
	{"name":"m","type":{"type":"map","key-id":6,"value-id":7,"values":"boolean"}},
	{"name":"p","type":{"type":"array","logicalType":"map","items":{"type":"record","name":"kv","fields":[{"name":"key","type":"int"},{"name":"value","type":"float"}]}}},
	{"name":"v","field-id":4,"type":{"type":"record","name":"v","fields":[{"name":"metadata","type":"bytes"},{"name":"value","type":"bytes"}]}}`

func nestedFile(t testing.TB) []byte {
	seven := row{"metadata": []byte{1, 0}, "value": []byte{0x0c, 7}}
	return container(t, nestedFields,
		row{"a_x20b": row{"s": row{"n": int64(1), "l": []any{nil, 1.5}}}, "m": row{"k": true}, "p": []row{{"key": 3, "value": float32(0.1)}}, "v": seven},
		row{"a_x20b": nil, "m": row{}, "p": []row{}, "v": seven})
}

func TestNestedRowsAndChosenColumns(t *testing.T) {
	data := nestedFile(t)
	f, err := Open(bytes.NewReader(data), int64(len(data)), Options{IsVariant: func(id int, _ []string) bool { return id == 4 }})
	require.NoError(t, err)
	columns := f.Type().Children
	assert.Equal(t, []int{5, 6, 7}, []int{columns[0].Children[1].Children[0].ID, columns[1].Children[0].ID, columns[1].Children[1].ID})
	list := *columns[0]
	list.Children = list.Children[1:]
	for want, text := range map[*column.Type]string{
		f.Type(): `{"a b":{"n":"1970-01-01T00:00:00.000000001+00:00","l":[null,1.5]},"m":{"k":true},"p":{"3":0.1},"v":7}{"a b":null,"m":{},"p":{},"v":7}`,
		{Kind: column.Struct, Children: []*column.Type{columns[3], &list}}: `{"v":7,"a b":{"l":[null,1.5]}}{"v":7,"a b":null}`,
	} {
		var got []byte
		for group := range f.Groups() {
			more, err := groupJSON(group, want)
			require.NoError(t, err)
			got = append(got, more...)
		}
		assert.Equal(t, text, string(got))
	}
}

// A holedFile fails to read the MiBs that it lists, as an AGS1 file with damaged blocks does.
type holedFile struct {
	*bytes.Reader
	holes []int64
	err   error
}

func (f holedFile) ReadAt(p []byte, offset int64) (int, error) {
	if slices.Contains(f.holes, offset>>20) {
		return 0, f.err
	}
	return f.Reader.ReadAt(p, offset)
}

func TestDamageCostsOnlyItsBlocks(t *testing.T) {
	var rows []row
	for i := range 10 {
		rows = append(rows, row{"n": i, "filler": make([]byte, 600<<10)})
	}
	data := container(t, `{"name":"n","type":"int"},{"name":"filler","type":"bytes"}`, rows...)
	flipped := slices.Clone(data)
	flipped[len(flipped)-(600<<10)-16-12] ^= 1 // the last sync marker but one
	damage := fault.New(fault.Corrupt, "damaged")
	for want, c := range map[string]struct {
		src  holedFile
		rows int64
	}{
		"0=0 1+3 4=4 5=5 6=6 7=7 8=8 9=9":        {holedFile{bytes.NewReader(data), []int64{1}, damage}, 10},
		"0=0 1+-1 -1=4 -1=5 -1=6 -1=7 -1=8 -1=9": {holedFile{bytes.NewReader(data), []int64{1}, damage}, 0},
		"0=0 1+-1 -1=4 -1=5 -1+-1 9=9":           {holedFile{bytes.NewReader(data), []int64{1, 4}, damage}, 10},
		"0=0 1+9":                                {holedFile{bytes.NewReader(data), []int64{1}, errors.New("the store is down")}, 10},
		"0=0 1=1 2=2 3=3 4=4 5=5 6=6 7=7 8+2":    {holedFile{Reader: bytes.NewReader(flipped)}, 10},
	} {
		f, err := Open(c.src, int64(len(data)), Options{Rows: c.rows})
		require.NoError(t, err)
		var got []string // POSITION=VALUE for a row, and POSITION+ROWS for a loss
		for group := range f.Groups() {
			if text, err := groupJSON(group, &column.Type{Kind: column.Struct, Children: f.Type().Children[:1]}); err != nil {
				got = append(got, fmt.Sprintf("%d+%d", group.First, group.Rows))
			} else {
				got = append(got, fmt.Sprintf("%d=%s", group.First, bytes.Trim(text, `{"n:}`)))
			}
		}
		assert.Equal(t, want, strings.Join(got, " "))
	}
}

func FuzzRows(f *testing.F) {
	sound := nestedFile(f)
	for i := len(sound) - 90; i < len(sound); i++ {
		damaged := slices.Clone(sound)
		damaged[i] ^= 1 << (i % 8)
		f.Add(damaged)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Open(bytes.NewReader(data), int64(len(data)), Options{})
		if err != nil {
			return
		}
		for group := range file.Groups() {
			if _, err := groupJSON(group, file.Type()); err != nil {
				require.Contains(t, []fault.Status{fault.Corrupt, fault.Unsupported}, fault.Of(err), err)
			}
		}
	})
}
