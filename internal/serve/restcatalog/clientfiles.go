package restcatalog

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"icefs/internal/table/tablemeta"
)

// The names of the files that ClientFiles returns.
const (
	SettingsFile = "catalog.json"
	AttachFile   = "attach.sql"
)

// ClientFiles returns the files with which engines connect, by name. They hold the token.
func (s *Server) ClientFiles() map[string][]byte {
	var attach []byte
	if s.isBehindProxy() {
		// DuckDB would send the token there, and a secret can only name another proxy. It is not always made, since DuckDB's shell prints its result.
		attach = fmt.Appendf(attach, "create or replace secret icefs (type http, scope '%s', http_proxy '%[1]s');\n", s.URI())
	}
	// DuckDB installs and loads its extensions for this by itself. LOAD would fail where one is not installed.
	attach = fmt.Appendf(attach, "attach '' as lake (type iceberg, endpoint '%s', token '%s');\n", s.URI(), s.token)
	return map[string][]byte{
		SettingsFile: fmt.Appendf(nil, "%s\n", tablemeta.JSON(map[string]string{"type": "rest", "uri": s.URI(), "token": s.token})),
		AttachFile:   attach,
	}
}

// isBehindProxy reports whether the environment has DuckDB use a proxy even for the catalog. Go's own rule exempts loopback.
func (s *Server) isBehindProxy() bool {
	proxy := cmp.Or(os.Getenv("HTTP_PROXY"), os.Getenv("http_proxy"), os.Getenv("ALL_PROXY"), os.Getenv("all_proxy"))
	exempt := strings.ReplaceAll(cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY")), " ", "")
	host := s.listener.Addr().(*net.TCPAddr).IP.String()
	return proxy != "" && exempt != "*" && !slices.Contains(strings.Split(exempt, ","), host)
}
