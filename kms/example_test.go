package kms_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"icefs/kms"
)

func ExampleOpenKeyFile() {
	dir, err := os.MkdirTemp("", "keys")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "keys.json")

	if err := kms.AddKey(path, "orders"); err != nil {
		log.Fatal(err)
	}
	client, err := kms.OpenKeyFile(path)
	if err != nil {
		log.Fatal(err)
	}
	wrapped, err := client.WrapKey(context.Background(), "orders", []byte("an example's key"))
	if err != nil {
		log.Fatal(err)
	}
	key, err := client.UnwrapKey(context.Background(), "orders", wrapped)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, wrapped in %d bytes\n", key, len(wrapped))
	// Output: an example's key, wrapped in 44 bytes
}
