package main

import (
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"time"

	"icefs/internal/tree"
)

// serveMetrics serves a mount's .icefs/metrics at /metrics, and nothing else of it.
func serveMetrics(address string, files fs.FS) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics-addr: %w: name a free HOST:PORT, such as 127.0.0.1:9464", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		data, err := fs.ReadFile(files, tree.SpecialDir+"/metrics")
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = w.Write(data)
	})
	const timeout = 30 * time.Second
	server := &http.Server{Handler: routes, ReadTimeout: timeout, WriteTimeout: timeout}
	go func() { _ = server.Serve(listener) }() // it ends only when the server is closed
	return server, nil
}
