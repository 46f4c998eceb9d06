package tablemeta

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func marshal(t *testing.T, o *Object) string {
	t.Helper()
	text, err := o.MarshalJSON()
	require.NoError(t, err)
	return string(text)
}

func TestObjectKeepsJavasBytes(t *testing.T) {
	data, err := os.ReadFile("testdata/deletes.metadata.json")
	require.NoError(t, err)
	o, err := ParseObject(data)
	require.NoError(t, err)
	var snapshots []*Object
	found, err := o.Get("snapshots", &snapshots)
	require.NoError(t, err)
	require.True(t, found)
	require.NoError(t, o.Set("snapshots", snapshots))
	assert.Equal(t, string(data), marshal(t, o))
}

func TestObjectEdits(t *testing.T) {
	o, err := ParseObject([]byte(`{"z": 0, "id": 9007199254740993, "z": 1.50, "gone": null, "list": [{"b": "<&>", "a": 1}, null]}`))
	require.NoError(t, err)
	var id any
	_, err = o.Get("id", &id)
	require.NoError(t, err)
	var list []*Object
	_, err = o.Get("list", &list)
	require.NoError(t, err)
	for _, element := range list {
		element.Delete("a")
	}
	assert.ErrorContains(t, list[1].Set("a", 1), "null")
	require.NoError(t, o.Set("list", list))
	require.NoError(t, o.Set("id", id))
	require.NoError(t, o.Set("<new>", "a&b"))
	o.Delete("gone", "never there")
	assert.Equal(t, []string{"z", "id", "list", "<new>"}, o.Keys())
	assert.Equal(t, `{"z":1.50,"id":9007199254740993,"list":[{"b":"<&>"},null],"<new>":"a&b"}`, marshal(t, o))

	found, err := o.Get("gone", &id)
	assert.NoError(t, err)
	assert.False(t, found)
	_, err = o.Get("id", new(string))
	assert.ErrorContains(t, err, `field "id"`)
	assert.Equal(t, "{}", marshal(t, new(Object)))
	for _, text := range []string{"", "null", "[]", `{"a":1`, `{} {}`} {
		_, err := ParseObject([]byte(text))
		assert.Error(t, err, text)
	}
}
