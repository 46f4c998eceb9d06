package conf

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHadoopSettings(t *testing.T) {
	t.Setenv("LAKE_KEY", "from the environment")
	type properties = map[string]string
	for name, c := range map[string]struct {
		text  string
		pairs []string
		want  properties
	}{
		"Spark's":               {text: "spark.hadoop.hive.metastore.uris A\nspark.hadoop.fs.s3a.endpoint B\nspark.hadoop.io.sort.mb 1", want: properties{"uri": "A", "hadoop.fs.s3a.endpoint": "B"}},
		"Spark's for Hive":      {text: "spark.hive.metastore.uris A", want: properties{"uri": "A"}},
		"the catalog's outrank": {text: "spark.sql.catalog.c.hadoop.hive.metastore.uris A\nspark.hadoop.hive.metastore.uris B", want: properties{"uri": "A"}},
		"Iceberg's outrank":     {text: "spark.sql.catalog.c.uri A\nspark.sql.catalog.c.hadoop.hive.metastore.uris B", want: properties{"uri": "A"}},
		"--conf outranks":       {text: "spark.sql.catalog.c.hadoop.fs.s3a.endpoint B", pairs: []string{"spark.hadoop.fs.s3a.endpoint=A"}, want: properties{"hadoop.fs.s3a.endpoint": "A"}},
		"another catalog's":     {text: "spark.sql.catalog.c.uri A\nspark.sql.catalog.d.hadoop.fs.s3a.endpoint B\ncatalog-name c", want: properties{"uri": "A"}},
		"variables": {
			text: "spark.hadoop.fs.s3a.access.key ${env.LAKE_KEY}\nspark.hadoop.fs.s3a.endpoint ${env.LAKE_UNSET:-A}\nspark.hadoop.fs.s3a.secret.key ${env.LAKE_UNSET}",
			want: properties{"hadoop.fs.s3a.access.key": "from the environment", "hadoop.fs.s3a.endpoint": "A", "hadoop.fs.s3a.secret.key": "${env.LAKE_UNSET}"},
		},
	} {
		got, warnings, err := Load([]string{fileWith(t, c.text)}, c.pairs, []string{"uri", "hadoop.fs.s3a."})
		require.NoError(t, err, name)
		assert.Empty(t, warnings, name)
		assert.Equal(t, c.want, got, name)
	}
}

func TestAHadoopLoginThatIsNotReadGetsAWarning(t *testing.T) {
	_, warnings, err := Load([]string{fileWith(t, "\nspark.hadoop.fs.azure.account.key.lake.dfs.core.windows.net hunter")}, nil, known)
	require.NoError(t, err)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "line 2: ignoring this Hadoop login setting")
	assert.NotContains(t, warnings[0], "hunter")
}
