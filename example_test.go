package icefs_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"

	iceio "github.com/apache/iceberg-go/io"
	icetable "github.com/apache/iceberg-go/table"

	"icefs"
)

func ExampleOpen() {
	table, err := icefs.Open(context.Background(), "testdata/lake/warehouse/parquet_basic", icefs.Options{KeyFile: "testdata/lake/keys.json"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = table.Close() }()

	names, err := fs.Glob(table.FS(), "data/*.parquet")
	if err != nil {
		log.Fatal(err)
	}
	data, err := fs.ReadFile(table.FS(), names[0])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", data[:4]) // the stored file begins with PARE
	// Output: PAR1
}

func ExampleTable_IO() {
	ctx := context.Background()
	table, err := icefs.Open(ctx, "testdata/lake/warehouse/parquet_basic", icefs.Options{KeyFile: "testdata/lake/keys.json"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = table.Close() }()

	files := func(context.Context) (iceio.IO, error) { return table.IO(), nil }
	plain, err := icetable.NewFromLocation(ctx, []string{"orders"}, table.MetadataLocation(), files, nil)
	if err != nil {
		log.Fatal(err)
	}
	rows, err := plain.Scan(icetable.WithLimit(3)).ToArrowTable(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rows.Release()
	fmt.Println(rows.NumRows(), "rows, whose first column is", rows.Column(0).Name())
	// Output: 3 rows, whose first column is id
}

func ExampleStatusOf() {
	_, err := icefs.Open(context.Background(), "testdata/lake/warehouse/parquet_basic", icefs.Options{})
	switch status := icefs.StatusOf(err); {
	case status.IsDamage():
		fmt.Println("restore it from a backup")
	case status == icefs.StatusUnreadable:
		fmt.Println("try again later")
	case status == icefs.StatusNoKey:
		fmt.Println("find the master key")
	case status == icefs.StatusInDoubt:
		fmt.Println("look into", icefs.Doubts(err))
	}
	// Output: find the master key
}
