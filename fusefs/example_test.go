package fusefs_test

import (
	"context"
	"log"

	"icefs"
	"icefs/fusefs"
)

// This is the core of "icefs mount".
func ExampleMount() {
	orders, err := icefs.Open(context.Background(), "warehouse/orders", icefs.Options{KeyFile: "keys.json"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = orders.Close() }()
	server, err := fusefs.Mount("/mnt/orders", orders, fusefs.Options{Umask: 0o077})
	if err != nil {
		log.Fatal(err)
	}
	server.Wait() // until someone unmounts it
}
