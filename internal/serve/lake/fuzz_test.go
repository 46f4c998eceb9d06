package lake

import (
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/inspect/javaload"
	"icefs/internal/serve/restcatalog"
	"icefs/internal/table/javaform"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
)

// A request to create a table is refused as invalid, or gives one that Java loads.
func FuzzNewTable(f *testing.F) {
	f.Add([]byte(newTable(false).Schema), []byte(nil), []byte(nil))
	f.Add([]byte(`{"type":"struct","identifier-field-ids":[7],"fields":[{"id":7,"name":"a","type":"int","required":true},
		{"id":0,"name":"m","required":false,"type":{"type":"map","key-id":1,"key":"string","value-id":2,"value-required":false,"value":{"type":"list","element-id":3,"element":"date","element-required":true}}}]}`),
		[]byte(`{"fields":[{"name":"p","transform":"bucket[4]","source-id":7}]}`),
		[]byte(`{"fields":[{"transform":"identity","source-id":7,"direction":"asc","null-order":"nulls-last"}]}`))
	f.Fuzz(func(t *testing.T, schema, spec, order []byte) {
		layout, err := freshLayout(restcatalog.NewTable{Schema: schema, Spec: spec, SortOrder: order})
		var tx *update.Transaction
		if err == nil {
			tx, err = checkedCreation(layout)
		}
		if err != nil {
			require.ErrorIs(t, err, update.ErrInvalid)
			return
		}
		tx.Add(update.SetLocation{Location: "/t"})
		data, err := tx.Apply(nil, "", 1)
		require.NoError(t, err)
		meta, err := tablemeta.Parse(data)
		require.NoError(t, err)
		require.Empty(t, javaload.Refusals(meta))
		_, _, err = javaform.Of(meta)
		require.NoError(t, err)
		_, err = model.New(meta).Current()
		require.NoError(t, err)
	})
}
