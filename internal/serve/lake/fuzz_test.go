package lake

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/inspect/javaload"
	"icefs/internal/serve/restcatalog"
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
		var data []byte
		if err == nil {
			tx := update.Transaction{Requirements: []update.Requirement{update.AssertCreate{}}}
			tx.Add(update.UpgradeFormatVersion{Version: 3}, update.SetLocation{Location: "/t"})
			tx.Add(layout...)
			data, err = tx.Apply(nil, "", 1)
		}
		if errors.Is(err, update.ErrInvalid) {
			return
		}
		require.NoError(t, err)
		meta, err := tablemeta.Parse(data)
		require.NoError(t, err)
		require.Empty(t, javaload.Refusals(meta))
	})
}
