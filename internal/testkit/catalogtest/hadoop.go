package catalogtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testserver"
)

// The principals that the servers behind Kerberos have.
const (
	HDFSPrincipal = "hdfs/localhost@" + testserver.Realm
	HivePrincipal = "hive/localhost@" + testserver.Realm
	WebPrincipal  = "HTTP/localhost@" + testserver.Realm
)

// RealHDFS runs a cluster with blocks of 1 MiB and listings of three names a page, until the
// test ends. If kdc is not nil, it is behind Kerberos. confDir is a HADOOP_CONF_DIR for it.
func RealHDFS(t testing.TB, kdc *testserver.KDC) (cluster *Server, confDir string) {
	t.Helper()
	settings, environment := []string{"dfs.blocksize=1048576", "dfs.ls.limit=3"}, []string(nil)
	if kdc != nil {
		settings = append(settings, "hadoop.security.authentication=kerberos", "hadoop.rpc.protection=privacy",
			"dfs.block.access.token.enable=true", "dfs.data.transfer.protection=privacy", "ignore.secure.ports.for.testing=true",
			"dfs.namenode.kerberos.principal="+HDFSPrincipal, "dfs.namenode.keytab.file="+kdc.Keytab,
			"dfs.datanode.kerberos.principal="+HDFSPrincipal, "dfs.datanode.keytab.file="+kdc.Keytab,
			"dfs.web.authentication.kerberos.principal="+WebPrincipal)
		environment = []string{kdc.JavaOptions()}
	}
	cluster, confDir = startServer(t, "hdfs", "hdfs://", environment, settings...), t.TempDir()
	cluster.Ask(t, "port")
	settings = append(settings, "fs.defaultFS=hdfs://pair", "dfs.nameservices=pair", "dfs.ha.namenodes.pair=a",
		"dfs.namenode.rpc-address.pair.a="+strings.TrimPrefix(cluster.URI, "hdfs://"))
	var site strings.Builder
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		fmt.Fprintf(&site, "<property><name>%s</name><value>\n  %s\n</value></property>\n", name, value)
	}
	require.NoError(t, os.WriteFile(filepath.Join(confDir, "core-site.xml"), []byte("<configuration>\n"+site.String()+"</configuration>\n"), 0o600))
	return cluster, confDir
}

// HiveBehindKerberos is RealHive for a metastore that takes only SASL.
func HiveBehindKerberos(t testing.TB, kdc *testserver.KDC) *Server {
	t.Helper()
	m := startServer(t, "hive", "thrift://", []string{kdc.JavaOptions()}, HivePrincipal, kdc.Keytab)
	m.Append(t)
	return m
}
