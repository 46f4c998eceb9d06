package design

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/table/model"
)

// What is typed is refused as wrong usage, or gives fields with names of their own and transforms that suit their columns.
func FuzzPartitioning(f *testing.F) {
	for _, typed := range []string{"region, day(ts), bucket(8, id)", "(truncate[3](`a,b`), HOURS(\"ts\"))", "bucket(home.zip, 4),", "'it''s', tags.element"} {
		f.Add(typed)
	}
	schema, err := model.ParseSchema([]byte(`{"fields":[{"id":1,"name":"id","type":"long"},{"id":2,"name":"region","type":"string"},
		{"id":3,"name":"ts","type":"timestamp"},{"id":4,"name":"ts_day","type":"date"},{"id":5,"name":"a,b","type":"string"},{"id":6,"name":"it's","type":"double"},
		{"id":7,"name":"home","type":{"type":"struct","fields":[{"id":9,"name":"zip","type":"int"}]}},{"id":8,"name":"tags","type":{"type":"list","element-id":10,"element":"int"}}]}`))
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, typed string) {
		terms, err := ParsePartitioning(typed)
		var encoded json.RawMessage
		if err == nil {
			encoded, err = Spec(schema, terms)
		}
		if err != nil {
			require.ErrorAs(t, err, new(fault.UsageError))
			return
		}
		var spec struct{ Fields []specField }
		require.NoError(t, json.Unmarshal(encoded, &spec))
		names := map[string]bool{}
		for _, field := range spec.Fields {
			require.False(t, names[field.Name], field.Name)
			names[field.Name] = true
			require.True(t, column.ParseTransform(field.Transform).Accepts(schema.Type(field.SourceID)), field)
		}
	})
}
