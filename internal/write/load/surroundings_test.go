package load

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

// folderWith returns a folder of these files, each newer than the one before. NAME:TEXT has that text, and any other has a row.
func folderWith(t *testing.T, names ...string) string {
	t.Helper()
	folder, rows := t.TempDir(), testlake.ReadFile(t, onlyNames(t))
	for i, name := range names {
		content := rows
		name, text, hasText := strings.Cut(name, ":")
		if hasText {
			content = []byte(text)
		}
		path := filepath.Join(folder, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, content, 0o600))
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Unix(int64(1e9+i), 0)))
	}
	return folder
}

func TestFilesThatAreNotSimplyTheirRows(t *testing.T) {
	const part = "out/user id=7/a.parquet"
	f, _ := newTableOf(t, people)
	for _, c := range []struct {
		says  string
		files []string // the input is the last
	}{
		{"a Delta table", []string{"out/_delta_log/0.json", part}},
		{"a Hudi table", []string{"out/.hoodie/hoodie.properties", part}},
		{"a Paimon table", []string{"out/schema/schema-0", "out/user id=7/bucket-0/a.parquet"}},
		{"a Spark stream", []string{"out/_spark_metadata/0", part}},
		{"an Iceberg table", []string{"out/metadata/00001-a.metadata.json", "out/data/user id=7/a.parquet"}},
		{"a Hive ACID table", []string{"out/delta_0000002_0000002_0000/000000_0"}},
		{"a DuckLake table", []string{"out/ducklake-01970000-aaaa-7bbb-8ccc-0123456789ab.parquet"}},
		{"running or has failed", []string{"out/_temporary/0/a", part}},
		{"running or has failed", []string{"out/_SUCCESS", "out/_temporary/0/a", part}},
		{"never committed it", []string{"out/_started_12", "out/part-00000-tid-12-a.parquet"}},
		{"has overwritten it", []string{`out/_committed_13:{"added":[],"removed":["part-00000-tid-12-a.parquet"]}`, "out/part-00000-tid-12-a.parquet"}},
	} {
		top := folderWith(t, c.files...)
		input, link := filepath.Join(top, c.files[len(c.files)-1]), filepath.Join(t.TempDir(), "link.parquet")
		require.NoError(t, os.Symlink(input, link))
		for _, named := range []string{top, filepath.Dir(input), input, link} {
			f.refuse(underMasterKey, c.says, named)
		}
	}
	f.refuse(underMasterKey, "no job has committed", filepath.Join(folderWith(t, "_temporary/0/a.parquet"), "_temporary/0"))

	own := filepath.Join(f.Folder, "new.parquet")
	require.NoError(t, os.Rename(onlyNames(t), own))
	f.refuse(underMasterKey, "an Iceberg table", own)
}

func TestFilesThatOnlyLieNearSuchOnes(t *testing.T) {
	f, _ := newTableOf(t, people)
	top := folderWith(t, "metadata/notes.json", "schema/orders.sql", "_temporary/0/a", "delta/_delta_log/0.json",
		"in/base_20260101/a.parquet", "in/job/a.parquet", "in/job/_SUCCESS", "in/job/_temporary/0/a",
		"in/bricks/_started_12", `in/bricks/_committed_12:{"removed":["other"]}`, "in/bricks/part-00000-tid-12-a.parquet")
	assert.EqualValues(t, 3, f.append(underMasterKey, filepath.Join(top, "in")).Rows)
}

func TestFoldersAboveEndAtTheRoot(t *testing.T) {
	assert.Equal(t, []string{"/a", "/"}, foldersAbove("/a/b"))
	assert.Equal(t, []string{"s3://lake/a", "s3://lake"}, foldersAbove("s3://lake/a/b"))
	assert.Equal(t, []string{"hdfs:///a"}, foldersAbove("hdfs:///a/b"))
}

func TestTheFoldersAboveAnInputInS3(t *testing.T) {
	f, server, proxy := newS3Fixture(t)
	options, folder := underMasterKey, folderWith(t, "sink/_spark_metadata/0")
	options.Dialer = f.options.Dialer
	for _, name := range []string{"sink/k=1", "drop"} {
		require.NoError(t, os.Mkdir(filepath.Join(folder, name), 0o700))
		require.NoError(t, os.Rename(threeRows(t), filepath.Join(folder, name, "a.parquet")))
	}
	server.Upload(t, folder, "s3://lake/in")
	f.refuse(options, "a Spark stream", "s3://lake/in/sink/k=1/a.parquet")
	f.refuse(options, "an Iceberg table", s3Folder+"/data")

	proxy.Inject(testserver.On("HEAD", "_delta_log"), testserver.Always, testserver.S3Error(500, "InternalError"))
	f.refuse(options, "cannot tell", "s3://lake/in/drop")
	proxy.Heal()
	proxy.Inject(testserver.On("HEAD", "_delta_log"), testserver.Always, testserver.S3Error(403, "AccessDenied"))
	assert.EqualValues(t, 3, f.append(options, "s3://lake/in/drop").Rows)
}

const someUUID = "655c9ba5-d2ee-401c-89fa-8e375b5caf54"

func TestFoldersThatMayNotBeListed(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may list every folder")
	}
	f, _ := newTableOf(t, people)
	for says, files := range map[string][]string{
		"is an Iceberg table":     {"t/metadata/version-hint.text", "t/a.parquet"},
		"may be an Iceberg table": {"t/metadata/00001-a.metadata.json", "t/data/a.parquet"},
		"":                        {"t/metadata/notes", "t/drop/a.parquet"},
	} {
		top := folderWith(t, files...)
		for _, folder := range []string{filepath.Join(top, "t/metadata"), filepath.Join(top, "t"), top} {
			require.NoError(t, os.Chmod(folder, 0o100))
			t.Cleanup(func() { _ = os.Chmod(folder, 0o700) })
		}
		if input := filepath.Join(top, files[1]); says == "" {
			assert.EqualValues(t, 1, f.append(underMasterKey, input).Rows)
		} else {
			f.refuse(underMasterKey, says, input)
		}
	}
}

func TestCredentialsThatReachOnlyTheInput(t *testing.T) {
	const spark = "part-00000-" + someUUID + "-c000.snappy.parquet"
	f, server, proxy := newS3Fixture(t)
	options, folder := underMasterKey, folderWith(t, "job/_SUCCESS", "known/_delta_log/00000000000000000000.json")
	options.Dialer = f.options.Dialer
	cases := map[string]string{
		"known/a.parquet": "is a Delta table", "delta/k=1/" + spark: "may be a Delta table",
		"ice/data/k=1/00000-0-" + someUUID + "-00001.parquet":          "may be an Iceberg table",
		"hudi/2026/" + someUUID + "-0_1-2-3_20260101120000000.parquet": "may be a Hudi table",
		"paimon/bucket-0/data-" + someUUID + "-0.parquet":              "may be a Paimon table",
		"job/k=1/" + spark: "", "drop/a.parquet": "",
	}
	for name := range cases {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o700))
		require.NoError(t, os.Rename(threeRows(t), filepath.Join(folder, name)))
	}
	server.Upload(t, folder, "s3://lake/in")
	isDenied := func(r testserver.Request) bool {
		isReadable := strings.HasSuffix(r.Path, ".parquet") || strings.HasSuffix(r.Path, "job/_SUCCESS") || strings.Contains(r.Path, "known/_delta_log/0")
		return strings.Contains(r.Path, "/in/") && !isReadable
	}
	proxy.Inject(isDenied, testserver.Always, testserver.S3Error(403, "AccessDenied"))
	for name, says := range cases {
		if says == "" {
			assert.EqualValues(t, 3, f.append(options, "s3://lake/in/"+name).Rows)
		} else {
			f.refuse(options, says, "s3://lake/in/"+name)
		}
	}
}
