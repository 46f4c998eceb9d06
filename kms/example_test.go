package kms_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/apache/iceberg-go/encryption"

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

func ExampleOpen() {
	// With "aws", "gcp", "azure" or "vault", the same calls go to that service.
	client, err := kms.Open(context.Background(), map[string]string{
		"encryption.kms-type": "exec",
		"kms.exec.command":    "false", // a program that refuses everything
	})
	if err != nil {
		log.Fatal(err)
	}
	_, err = client.UnwrapKey(context.Background(), "orders", []byte("a wrapped key"))
	fmt.Println("failed:", err != nil)
	fmt.Println("for good:", errors.Is(err, encryption.ErrAuthenticationFailed) || errors.Is(err, encryption.ErrUnknownKeyID))
	// Output:
	// failed: true
	// for good: false
}
