package conf

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// A file gives only known properties, a bounded number of warnings, and the last word to --conf.
func FuzzLoad(f *testing.F) {
	f.Add("# a note\r\nuri = http://h:1/\\\n  \\u00e9\ntoken: 'a'\ns3.endpont b\n")
	f.Add("spark.sql.catalog.c.hadoop.hive.metastore.uris ${env.LAKE_UNSET:-A}\nspark.hadoop.fs.gs.auth.type B\ncatalog-name c")
	f.Add("\xff\xfeu\x00r\x00i\x00=\x00a\x00")
	path := filepath.Join(f.TempDir(), "catalog.properties")
	f.Fuzz(func(t *testing.T, text string) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		properties, warnings, err := Load([]string{path}, []string{"token=typed"}, known)
		if err != nil {
			return
		}
		require.LessOrEqual(t, len(warnings), 2*maxWarnings+1)
		require.Equal(t, "typed", properties["token"])
		for name := range properties {
			require.True(t, isIn(known, name), name)
		}
	})
}
