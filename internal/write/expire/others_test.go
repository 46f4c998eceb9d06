package expire

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/testlake"
)

func TestAPlainOrphanGoesOnlyWithTheTablesColumns(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "plain_v1")
	own := string(testlake.ReadFile(t, f.Stored(f.Live("data")[0].Location)))
	f.write("data/own.parquet", own)
	f.write("data/theirs.parquet", strings.ReplaceAll(own, "\x02id", "\x02no"))
	f.write("data/encrypted.parquet", "PARE and a footer PARE")
	f.age()
	said := f.expire(withOrphans)
	assert.NoFileExists(t, f.at("data/own.parquet"))
	for _, name := range []string{"data/theirs.parquet", "data/encrypted.parquet"} {
		assert.FileExists(t, f.at(name))
		assert.Contains(t, said, name)
	}
}

func TestAnExpiredFileThatACloneNeedsStays(t *testing.T) {
	t.Parallel()
	f := inFolder(t, "plain_v1")
	f.options.Mappings = []store.Mapping{store.NewMapping(testlake.Bucket, f.Lake)}
	clone, document := filepath.Join(f.Lake, "warehouse/clone"), f.ReadMetadata(t)
	document["table-uuid"], document["location"], document["metadata-log"] = "655c9ba5-d2ee-401c-89fa-8e375b5caf54", testlake.Bucket+"warehouse/clone", []any{}
	require.NoError(t, os.MkdirAll(filepath.Join(clone, "metadata"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(clone, "metadata/v1.metadata.json"), tablemeta.JSON(document), 0o600))
	assert.Contains(t, f.expire(onlyHeads), clone)
	assert.FileExists(t, f.at(f.onlyOld("data")))
	assert.FileExists(t, f.at(f.onlyOld("manifest-list")))
}
