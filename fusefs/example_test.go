package fusefs_test

import (
	"context"
	"log"
	"os"

	"icefs/cache"
	"icefs/fusefs"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree"
	"icefs/kms"
)

// This is the core of "icefs mount".
func ExampleMount() {
	const mountpoint = "/mnt/orders"
	keys, err := kms.OpenKeyFile("keys.json")
	if err != nil {
		log.Fatal(err)
	}
	dialer := &store.Dialer{}
	defer func() { _ = dialer.Close() }()
	orders, err := table.Open(context.Background(), table.Options{Name: "warehouse/orders", KMS: keys, Dialer: dialer})
	if err != nil {
		log.Fatal(err)
	}
	defer orders.Close()

	files := tree.New(orders, tree.Options{Cache: cache.New(256 << 20), Mountpoint: mountpoint})
	server, err := fusefs.Mount(mountpoint, files, fusefs.Options{UID: uint32(os.Getuid()), GID: uint32(os.Getgid()), Umask: 0o077})
	if err != nil {
		log.Fatal(err)
	}
	server.Wait() // until someone unmounts it
}
