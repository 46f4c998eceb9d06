package javaload

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/format/column"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
)

// Any metadata file that parses can be judged, and gives a model whose columns can be found and transformed.
func FuzzRefusalsAndModel(f *testing.F) {
	data, err := os.ReadFile("../../table/tablemeta/testdata/deletes.metadata.json")
	require.NoError(f, err)
	f.Add(data)
	f.Add([]byte(`{"format-version":3,"location":"/t","current-schema-id":1,"schemas":[{"schema-id":0,"fields":[{"id":1,"name":"a","type":"int"}]},
		{"schema-id":1,"fields":[{"id":1,"name":"b","type":"long","initial-default":1},{"id":2,"name":"s","type":{"type":"struct","fields":[{"id":3,"name":"d","type":"decimal(9,2)"}]}}]}],
		"partition-specs":[{"spec-id":0,"fields":[{"name":"p","transform":"bucket[1]","source-id":1},{"name":"q","transform":"truncate[1]","source-id":3}]}],
		"sort-orders":[{"order-id":0,"fields":[{"transform":"day","source-ids":[1]}]}],"properties":{"schema.name-mapping.default":"[{\"field-id\":1,\"names\":[\"a\"]}]"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		meta, err := tablemeta.Parse(data)
		if err != nil {
			return
		}
		require.LessOrEqual(t, len(Refusals(meta)), 2*maxRefusals)
		m := model.New(meta)
		for _, schema := range m.Schemas() {
			columns, _ := schema.Columns()
			for _, c := range columns {
				m.DottedName(m.PathTo(c.Type.ID))
				_, _ = m.InitialDefault(c.Type)
				m.IsVariant(-1, []string{c.Type.Name})
			}
		}
		for spec := range m.Specs() {
			for _, field := range spec.Fields {
				if source := m.Field(field.SourceID); source != nil {
					value := column.Decode(source.Types[0], []byte{1, 0, 0, 0})
					field.Transform.Text(field.Result, field.Apply(source.Types[0], value))
				}
			}
		}
	})
}
