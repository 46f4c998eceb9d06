package avrofile

import (
	"testing"

	"github.com/hamba/avro/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const spliceSchema = `{"type":"record","name":"entry","fields":[
	{"name":"before","type":{"type":"map","values":"double"}},
	{"name":"file","type":{"type":"record","name":"file","fields":[
		{"name":"path","type":"string"},
		{"name":"size","type":["null","long"]},
		{"name":"key","type":["bytes","null"]},
		{"name":"offsets","type":{"type":"array","items":"long"}},
		{"name":"bounds","type":{"type":"array","items":{"type":"record","name":"bound","fields":[
			{"name":"key","type":"int"},{"name":"value","type":"bytes"}]}}}]}},
	{"name":"after","type":"string"}]}`

type (
	spliceBound struct {
		Key   int    `avro:"key"`
		Value []byte `avro:"value"`
	}
	spliceFile struct {
		Path    string        `avro:"path"`
		Size    *int64        `avro:"size"`
		Key     *[]byte       `avro:"key"`
		Offsets []int64       `avro:"offsets"`
		Bounds  []spliceBound `avro:"bounds"`
	}
	spliceEntry struct {
		Before map[string]float64 `avro:"before"`
		File   spliceFile         `avro:"file"`
		After  string             `avro:"after"`
	}
)

func spliceSample(t testing.TB) (*Type, []byte) {
	schema, err := ParseSchema([]byte(spliceSchema))
	require.NoError(t, err)
	data, err := avro.Marshal(avro.MustParse(spliceSchema), spliceEntry{
		map[string]float64{"x": 1.5},
		spliceFile{"old", nil, new([]byte("secret")), []int64{4}, []spliceBound{{1, []byte("a")}, {2, []byte("b")}, {3, []byte("c")}}},
		"kept",
	})
	require.NoError(t, err)
	return schema, data
}

func editSample(entry *Fields) {
	entry.Edit("file", func(file *Fields) {
		file.SetBytes("path", []byte("new"))
		file.SetLong("size", 1<<40)
		file.SetNull("key")
		file.SetNull("absent")
		file.SetLongs("offsets", []int64{5, 600})
		file.Filter("bounds", func(bound *Fields) bool {
			if bound.Long("key") == 3 {
				bound.SetBytes("value", []byte("longer"))
			}
			return bound.Long("key") != 2
		})
	})
}

func TestSpliceChangesOnlyWhatItIsToldTo(t *testing.T) {
	schema, data := spliceSample(t)
	d := NewDecoder(data)
	entry := d.Fields(schema)
	assert.Equal(t, data, entry.Append(nil))
	editSample(entry)
	require.NoError(t, d.Err())
	var got spliceEntry
	require.NoError(t, avro.Unmarshal(avro.MustParse(spliceSchema), entry.Append(nil), &got))
	assert.Equal(t, spliceEntry{
		map[string]float64{"x": 1.5},
		spliceFile{"new", new(int64(1 << 40)), nil, []int64{5, 600}, []spliceBound{{1, []byte("a")}, {3, []byte("longer")}}},
		"kept",
	}, got)
}

// An edit that is silently skipped would leave an old location in place.
func TestSpliceReportsEditsItCannotMake(t *testing.T) {
	schema, data := spliceSample(t)
	for name, edit := range map[string]func(*Fields){
		"absent":       func(f *Fields) { f.SetBytes("absent", nil) },
		"wrong type":   func(f *Fields) { f.SetLong("after", 1) },
		"required":     func(f *Fields) { f.SetNull("after") },
		"not a record": func(f *Fields) { f.Edit("after", func(*Fields) {}) },
		"not an array": func(f *Fields) { f.Filter("before", func(*Fields) bool { return true }) },
		"nested":       func(f *Fields) { f.Edit("file", func(f *Fields) { f.Long("path") }) },
	} {
		d := NewDecoder(data)
		edit(d.Fields(schema))
		assert.Error(t, d.Err(), name)
	}
}

func FuzzSplice(f *testing.F) {
	_, sample := spliceSample(f)
	f.Add(spliceSchema, sample)
	f.Add(`["null",`+spliceSchema+`]`, append([]byte{2}, sample...))
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		schema, err := ParseSchema([]byte(text))
		if err != nil {
			return
		}
		d := NewDecoder(data)
		entry := d.Fields(schema)
		if d.Err() == nil {
			require.Equal(t, string(data[:d.pos]), string(entry.Append(nil)), "an untouched record keeps its bytes")
		}
		if editSample(entry); d.Err() != nil {
			return
		}
		edited := entry.Append(nil)
		again := NewDecoder(edited)
		again.Fields(schema).Edit("file", func(file *Fields) { require.Equal(t, "new", string(file.Bytes("path"))) })
		require.NoError(t, again.Err())
		require.Equal(t, len(edited), again.pos)
	})
}
