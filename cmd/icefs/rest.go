package main

import (
	"log/slog"

	"icefs/internal/connect"
	"icefs/internal/serve/lake"
	"icefs/internal/serve/restcatalog"
)

// A restEndpoint is a mount's REST catalog. Without --rest-addr it has no server, and does nothing.
type restEndpoint struct{ server *restcatalog.Server }

// listenForEngines comes before the table is opened, so that a bad address fails at once.
func listenForEngines(address string) (restEndpoint, error) {
	if address == "" {
		return restEndpoint{}, nil
	}
	server, err := restcatalog.Listen(address)
	return restEndpoint{server}, err
}

// announceIn adds the files with which engines connect.
func (e restEndpoint) announceIn(volume lake.Volume) lake.Volume {
	if e.server == nil {
		return volume
	}
	return lake.WithRootFiles(volume, e.server.ClientFiles())
}

// start needs opened to be mounted, since the catalog tells engines where their files are.
func (e restEndpoint) start(opened mountable, writable bool, log *slog.Logger) {
	if e.server == nil {
		return
	}
	switch opened := opened.(type) {
	case *connect.Tree:
		e.server.Start(lake.OfTable(opened), writable, log)
	case *connect.Warehouse:
		e.server.Start(lake.OfWarehouse(opened), writable, log)
	}
}

func (e restEndpoint) close() {
	if e.server != nil {
		e.server.Close()
	}
}
