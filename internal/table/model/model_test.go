package model

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/column"
	"icefs/internal/table/tablemeta"
)

func TestAFieldThroughItsSchemas(t *testing.T) {
	m := New(&tablemeta.Metadata{
		CurrentSchemaID: 2, Snapshots: []tablemeta.Snapshot{{ID: 77, SchemaID: new(2)}},
		Schemas: []json.RawMessage{
			[]byte(`{"schema-id":0,"fields":[{"id":1,"name":"n","type":"int"},{"id":2,"name":"note","type":"string"}]}`),
			[]byte(`{"schema-id":1,"fields":7}`),
			[]byte(`{"schema-id":2,"fields":[{"id":1,"name":"count","type":"long"},{"id":3,"name":"note","type":{"type":"list","element-id":4,"element":"hologram"}}]}`),
		},
	})
	current, err := m.Current()
	require.NoError(t, err)
	assert.Nil(t, m.Schema(1))
	assert.Equal(t, []string{"count", "n"}, m.Field(1).Names)
	assert.Equal(t, column.Long, m.Widest(m.Schema(0).Type(1)).Kind)
	assert.True(t, m.Field(2).Dropped)
	assert.Equal(t, `"hologram"`, m.Field(4).UnknownType)
	element, _ := current.Column(4)
	assert.Equal(t, "note.element", element.Name)
	for addedBy, want := range map[int64]int{77: 3, 78: 2} {
		id, _ := m.IDOf(RootID, "note", addedBy)
		assert.Equal(t, want, id)
	}
}

func TestTheFirstSpecOfAnIDCountsAndAMalformedOneCostsOnlyItself(t *testing.T) {
	m := New(&tablemeta.Metadata{Raw: []byte(`{"default-spec-id":1,"partition-specs":[{"spec-id":0,"fields":"x"},
		{"spec-id":1,"fields":[{"name":"first","transform":"zorder","source-ids":[1,2]}]},
		{"spec-id":1,"fields":[{"name":"second","transform":"identity","source-id":1}]}]}`)})
	assert.Nil(t, m.Spec(0))
	field := m.DefaultSpec().Fields[0]
	assert.Equal(t, "first", field.Name)
	assert.Equal(t, 1000, field.ID)
	assert.True(t, field.SaysNothing())
}
