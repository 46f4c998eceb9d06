package keymeta_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/keymeta"
)

func Example() {
	ctx := context.Background()
	client := encryption.NewInMemoryKeyManagementClient()
	if err := client.AddKey("master", []byte("an example's key")); err != nil {
		log.Fatal(err)
	}

	// A writer seals a manifest list's key, and records both entries in encryption-keys.
	listKey, err := keymeta.Generate(16)
	if err != nil {
		log.Fatal(err)
	}
	listKey.FileLength = 4096
	writer := keymeta.NewRing(nil, client)
	kek, _, err := writer.KEK(ctx, "master", 16, time.Now())
	if err != nil {
		log.Fatal(err)
	}
	entry, err := writer.Seal(ctx, kek, listKey)
	if err != nil {
		log.Fatal(err)
	}

	// A reader starts from the snapshot's key-id.
	reader := keymeta.NewRing([]keymeta.Entry{kek, entry}, client)
	key, err := reader.Unwrap(ctx, keymeta.Ref{KeyID: entry.KeyID})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(key)
	// Output: 16-byte key, 16-byte AAD prefix, file length 4096
}
