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
	require.True(t, o.Get("snapshots", &snapshots))
	o.Set("snapshots", snapshots)
	assert.Equal(t, string(data), marshal(t, o))
}

func TestObjectEdits(t *testing.T) {
	o, err := ParseObject([]byte(`{"z": 0, "id": 9007199254740993, "z": 1.50, "gone": null, "list": [{"b": "<&>", "a": 1}, null]}`))
	require.NoError(t, err)
	var id any
	require.True(t, o.Get("id", &id))
	o.Each("list", func(item *Object) { item.Delete("a") })
	o.Append("list", 5)
	o.Set("id", id)
	o.SetDefault("z", 2)
	o.SetDefault("<new>", "a&b")
	assert.False(t, o.Has("gone"))
	o.Delete("gone", "never there")
	assert.Equal(t, []string{"z", "id", "list", "<new>"}, o.Keys())
	assert.Equal(t, `{"z":1.50,"id":9007199254740993,"list":[{"b":"<&>"},5],"<new>":"a&b"}`, marshal(t, o))
	assert.False(t, o.Get("gone", &id))

	o.Set("list", []any{map[string]int{"id": 1}})
	o.Filter("list", func(item *Object) bool { return item.Text("id") != "" })
	_, err = o.MarshalJSON()
	assert.ErrorContains(t, err, `field "id"`, "a failure counts even in an item that was dropped")
	assert.Equal(t, "{}", marshal(t, new(Object)))
	for _, text := range []string{"", "null", "[]", `{"a":1`, `{} {}`} {
		_, err := ParseObject([]byte(text))
		assert.Error(t, err, text)
	}
}

func TestObjectSplitsAroundStringsAndEmptyValues(t *testing.T) {
	const text = `{"a\"]":"\\","e":{},"l":[],"o":{"k":["},\"",{"x":[[]]}],"n":-1e3},"items":[{"s":"\u00e9"}],"t":true}`
	o, err := ParseObject([]byte(text))
	require.NoError(t, err)
	o.Edit("e", func(*Object) {})
	o.Append("l")
	o.Edit("o", func(member *Object) { member.Append("k") })
	o.Append("items")
	o.Each("items", func(item *Object) { assert.Equal(t, "é", item.Text("s")) })
	assert.Equal(t, text, marshal(t, o))
	o.Edit("t", func(*Object) {})
	assert.ErrorContains(t, o.Err(), `field "t" cannot be true`)

	_, err = ParseTree([]byte(`{"a":[{"b":1,"\u0062":2}]}`))
	assert.ErrorContains(t, err, `the member "b" twice`)
}
