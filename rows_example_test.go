package icefs_test

import (
	"context"
	"fmt"
	"log"

	"github.com/apache/arrow-go/v18/arrow/array"

	"icefs"
)

func ExampleTable_Rows() {
	ctx := context.Background()
	table, err := icefs.Open(ctx, "testdata/lake/warehouse/parquet_basic", icefs.Options{KeyFile: "testdata/lake/keys.json"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = table.Close() }()

	for record, err := range table.Rows(ctx, icefs.Query{Columns: []string{"id", "name"}, Where: []string{"id=550881"}}) {
		if err != nil {
			log.Fatal(err) // damage, an outage, or a doubt about the rows so far
		}
		ids, names := record.Column(0).(*array.Int64), record.Column(1).(*array.String)
		for i := range ids.Len() {
			fmt.Println(ids.Value(i), names.Value(i))
		}
	}
	// Output: 550881 cedar birch
}
