package parquetcrypt_test

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/apache/arrow-go/v18/parquet/file"

	"icefs/parquetcrypt"
)

// A Parquet library that knows nothing of the key can read the view.
func Example() {
	stored, err := os.ReadFile("testdata/java-v2.encrypted")
	if err != nil {
		log.Fatal(err)
	}
	view, err := parquetcrypt.NewReader(bytes.NewReader(stored), int64(len(stored)), parquetcrypt.Options{
		Key:       []byte("0123456789012345"),
		AADPrefix: []byte("icefs-aad-prefix"),
	})
	if err != nil {
		log.Fatal(err)
	}
	plain, err := file.NewParquetReader(io.NewSectionReader(view, 0, view.Size()))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plain.NumRows(), "rows")
	// Output: 6000 rows
}
