package model

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"

	"icefs/internal/table/tablemeta"
)

func TestVariantColumns(t *testing.T) {
	meta := &tablemeta.Metadata{Schemas: []json.RawMessage{[]byte(`{"type":"struct","fields":[{"id":1,"name":"v","type":"variant"},
		{"id":2,"name":"l","type":{"type":"list","element-id":3,"element":"variant"}}]}`)}}
	has := New(meta).IsVariant
	assert.True(t, has(1, []string{"renamed"}))
	assert.True(t, has(3, nil))
	assert.False(t, has(2, []string{"v"}), "an id outranks a name")
	assert.True(t, has(-1, []string{"l", "element"}))
	assert.False(t, has(-1, []string{"l"}))

	meta.Properties = map[string]string{"schema.name-mapping.default": `[{"field-id":1,"names":["old"]}]`}
	has = New(meta).IsVariant
	assert.True(t, has(-1, []string{"old"}))
	assert.False(t, has(-1, []string{"v"}))
}
