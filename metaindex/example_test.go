package metaindex_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"icefs/metaindex"
)

// A bucket is a Source of unencrypted files that were copied from s3://lake/ to a folder.
type bucket string

func (bucket) Path(location string) string { return strings.TrimPrefix(location, "s3://lake/") }

func (b bucket) OpenAvro(_ context.Context, file metaindex.File) (io.ReadCloser, error) {
	return os.Open(filepath.Join(string(b), file.Path))
}

func Example() {
	const lake = "../testdata/lake/"
	// A real caller takes the manifest lists from metadata.json.
	lists, _ := filepath.Glob(lake + "warehouse/plain/metadata/snap-*.avro")
	config := metaindex.Config{Source: bucket(lake), Workers: 4}
	for _, list := range lists {
		location := "s3://lake/" + strings.TrimPrefix(list, lake)
		config.Roots = append(config.Roots, metaindex.File{Location: location, Kind: metaindex.ManifestList, Needed: true})
	}

	index := metaindex.New(config)
	defer index.Close()
	if err := index.Wait(context.Background()); err != nil {
		log.Fatal(err)
	}
	for file := range index.Files("warehouse/plain/data/") {
		if file.Kind == metaindex.Data {
			fmt.Println("a data file in", filepath.Ext(file.Path), "form, named in", filepath.Dir(file.Parent))
			break
		}
	}
	// Output: a data file in .parquet form, named in warehouse/plain/metadata
}
