package hdfsstore

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPropertiesStandInForHadoopsFiles(t *testing.T) {
	t.Setenv("HADOOP_CONF_DIR", t.TempDir())
	t.Setenv("HADOOP_HOME", "")
	d := New(map[string]string{
		"hadoop.fs.defaultFS": "hdfs://pair", "hadoop.dfs.nameservices": "pair", "hadoop.dfs.ha.namenodes.pair": "a",
		"hadoop.dfs.namenode.rpc-address.pair.a": "127.0.0.1:1",
	})
	for _, location := range []string{"hdfs://pair/t", "hdfs:///t"} {
		s, err := d.Open(t.Context(), location)
		require.NoError(t, err)
		assert.Equal(t, []string{"127.0.0.1:1"}, s.(*folder).cluster.options.Addresses)
	}
}
