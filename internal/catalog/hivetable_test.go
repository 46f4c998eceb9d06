package catalog

import (
	"fmt"
	"testing"

	metastore "github.com/beltran/gohive/hive_metastore"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/table/tablemeta"
)

func TestHiveShowsTheDefinitionsThatChange(t *testing.T) {
	const (
		schema = `{"type":"struct","schema-id":1,"fields":[{"id":1,"name":"id","required":true,"type":"long"}]}`
		spec   = `{"spec-id":1,"fields":[{"name":"id","transform":"identity","source-id":1,"field-id":1000}]}`
		order  = `{"order-id":1,"fields":[{"transform":"identity","source-id":1,"direction":"asc","null-order":"nulls-first"}]}`
	)
	using := func(layoutID int) *tablemeta.Metadata {
		meta, err := tablemeta.ParseDraft(fmt.Appendf(nil, `{"format-version": 3, "current-schema-id": 1, "default-spec-id": %d, "default-sort-order-id": %[1]d,
			"schemas": [{"type": "struct", "schema-id": 0, "fields": []}, %s],
			"partition-specs": [{"spec-id": 0, "fields": []}, %s], "sort-orders": [{"order-id": 0, "fields": []}, %s]}`, layoutID, schema, spec, order))
		require.NoError(t, err)
		return meta
	}
	table := &metastore.Table{Parameters: map[string]string{}, Sd: &metastore.StorageDescriptor{}}
	Change{Base: &tablemeta.Metadata{}, Next: using(1)}.describeDefinitions(table)
	assert.Equal(t, map[string]string{"current-schema": schema, "default-partition-spec": spec, "default-sort-order": order}, table.Parameters)
	assert.Equal(t, []*metastore.FieldSchema{{Name: "id", Type: "bigint"}}, table.Sd.Cols)

	table.Parameters["current-schema"] = "as the engine wrote it"
	Change{Base: using(1), Next: using(0)}.describeDefinitions(table)
	assert.Equal(t, map[string]string{"current-schema": "as the engine wrote it"}, table.Parameters)
}
