package conf

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var known = []string{"encryption.kms-type", "s3.endpoint", "s3.secret-access-key", "client.region", "uri", "token", "header."}

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "catalog.properties")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func loadQuietly(t *testing.T, text string, pairs ...string) map[string]string {
	t.Helper()
	properties, warnings, err := Load([]string{fileWith(t, text)}, pairs, known)
	require.NoError(t, err)
	assert.Empty(t, warnings)
	return properties
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "uri=http://h:1/é\ntoken=a b\n"
	inUTF16 := func(order binary.ByteOrder) string {
		data, _ := binary.Append(nil, order, utf16.Encode([]rune("\uFEFF"+plain)))
		return string(data)
	}
	for name, text := range map[string]string{
		"plain":         plain,
		"no last LF":    strings.TrimSpace(plain),
		"CRLF":          strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":            strings.ReplaceAll(plain, "\n", "\r"),
		"BOMs":          "\uFEFF" + strings.ReplaceAll(plain, "\n", "\n\uFEFF"),
		"UTF-16LE":      inUTF16(binary.LittleEndian),
		"UTF-16BE":      inUTF16(binary.BigEndian),
		"Latin-1":       strings.ReplaceAll(plain, "é", "\xe9"),
		"white space":   " \turi   http://h:1/é \t\n\n\ftoken\u00a0:  a b\u00a0\n",
		"comments":      "# a comment \\\n" + plain + "  ! token=no\n",
		"Java's store":  "uri=http\\://h\\:1/\\u00E9\ntoken=a\\ b\n",
		"continuations": "uri=http://\\\r\n   h:1/é\nto\\\n ken = a \\\n  b\\",
		"last counts":   "token=old\n" + plain,
		"spark-defaults": "spark.master yarn\nspark.sql.catalog.prod org.apache.iceberg.spark.SparkCatalog\n" +
			"spark.sql.catalog.spark_catalog org.apache.iceberg.spark.SparkSessionCatalog\nspark.sql.catalogImplementation hive\n" +
			"spark.sql.catalog.prod.io-impl x\nspark.sql.catalog.prod.token-refresh-enabled true\nspark.sql.catalog.prod.cache-enabled false\nspark.sql.catalog.prod.type rest\n" +
			"spark.sql.catalog.prod.uri http://h:1/é\nspark.sql.catalog.prod.token a b\n",
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, map[string]string{"uri": "http://h:1/é", "token": "a b"}, loadQuietly(t, text))
		})
	}
}

func TestValuesStayAsWritten(t *testing.T) {
	for line, want := range map[string]string{
		`token=${HOME} $HOME`:  "${HOME} $HOME",
		`token==a=b:c #d`:      "=a=b:c #d",
		`token=a\\`:            `a\`,
		`token=\t\n\q\u0020`:   "\t\nq ",
		`token=\uD83D\uDE00 😀`: "😀 😀",
		`token`:                "",
	} {
		assert.Equal(t, map[string]string{"token": want, "uri": "u"}, loadQuietly(t, line+"\nuri=u"), line)
	}
	assert.Equal(t, map[string]string{"token": ` a\n=b `}, loadQuietly(t, "", `token= a\n=b `))
	assert.Equal(t, map[string]string{"header.a=b c": "d"}, loadQuietly(t, `header.a\=b\ c d`))
}

func TestLaterSourcesWin(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = r.Close() }()
	_, err = w.WriteString("uri=2\ntoken=2")
	require.NoError(t, err)
	require.NoError(t, w.Close())
	files := []string{fileWith(t, "s3.endpoint=1\nuri=1\ntoken=1"), fmt.Sprint("/dev/fd/", r.Fd())}
	properties, _, err := Load(files, []string{"token=3", "spark.sql.catalog.c.token=4"}, known)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"s3.endpoint": "1", "uri": "2", "token": "4"}, properties)
}

func TestSeveralCatalogs(t *testing.T) {
	const text = "spark.sql.catalog.a.uri=A\nspark.sql.catalog.a.tokn=A\nspark.sql.catalog.b.uri=B\nclient.region=R"
	_, _, err := Load([]string{fileWith(t, text)}, nil, known)
	assert.ErrorContains(t, err, `("a" "b"): choose one with --conf catalog-name=NAME`)
	_, _, err = Load([]string{fileWith(t, text)}, []string{"catalog-name=c"}, known)
	assert.ErrorContains(t, err, `none of the configured catalogs ("a" "b")`)
	assert.Equal(t, map[string]string{"uri": "B", "client.region": "R"}, loadQuietly(t, text, "catalog-name=b"))
}

func TestMisspeltNames(t *testing.T) {
	for name, want := range map[string]string{
		"kms-type":                 "encryption.kms-type",
		"encryption.kms_type":      "encryption.kms-type",
		"ENCRYPTION_KMS_TYPE":      "encryption.kms-type",
		"encrytpion.kms-typ":       "encryption.kms-type",
		"s3.secretAccessKey":       "s3.secret-access-key",
		"s3.region":                "client.region",
		"url":                      "uri",
		"catalog_name":             "catalog-name",
		"headers.X-Trace":          "the prefix header.",
		"spark.sql.catalogs.a.uri": "the prefix spark.sql.catalog.NAME.",
	} {
		_, _, err := Load(nil, []string{name + "=v"}, known)
		assert.ErrorContains(t, err, fmt.Sprintf("%q: did you mean %s?", name, want))

		path := fileWith(t, "\n"+name+"=v")
		properties, warnings, err := Load([]string{path}, nil, known)
		require.NoError(t, err)
		assert.Empty(t, properties)
		assert.Equal(t, []string{fmt.Sprintf("%s, line 2: ignoring the unknown property %q: did you mean %s?", path, name, want)}, warnings)
	}
}

func TestOtherNamesAreWarnings(t *testing.T) {
	properties, warnings, err := Load(nil, []string{"colour=red"}, known)
	require.NoError(t, err)
	assert.Empty(t, properties)
	assert.Equal(t, []string{`--conf: ignoring the unknown property "colour"`}, warnings)

	_, warnings, err = Load([]string{fileWith(t, strings.Repeat("colour=red\n", 25))}, nil, known)
	require.NoError(t, err)
	require.Len(t, warnings, 21)
	assert.Equal(t, "ignoring 5 more unknown properties", warnings[20])
}

func TestSecretsAreNeverEchoed(t *testing.T) {
	for _, line := range []string{
		"tokn=hunter", "colour=hunter", "hunter", "hunter==", "=hunter", "token-hunter", "hunter7Zq9x+/a b", `token=hunter\u12`,
		"catalog-name=hunter", "s3.secret-access-keyhunter", "https://me:hunter@host/?a=b",
	} {
		_, warnings, err := Load([]string{fileWith(t, "spark.sql.catalog.a.token=\n"+line)}, nil, known)
		require.True(t, err != nil || len(warnings) > 0, line)
		assert.NotContains(t, fmt.Sprint(warnings, err), "hunter")
		_, warnings, err = Load(nil, []string{"spark.sql.catalog.a.uri=u", line}, known)
		assert.NotContains(t, fmt.Sprint(warnings, err), "hunter")
	}
}

func TestBadInput(t *testing.T) {
	for text, says := range map[string]string{
		"\n\ntoken=C:\\users":         `line 3: \u needs four`,
		"u\x00r\x00i\x00":             "is not text",
		` {"id": "key"}`:              "--key-file",
		strings.Repeat("\n", 1<<20+1): "larger than",
	} {
		path := fileWith(t, text)
		_, _, err := Load([]string{path}, nil, known)
		assert.ErrorContains(t, err, says)
		assert.ErrorContains(t, err, path)
	}
	_, _, err := Load([]string{filepath.Join(t.TempDir(), "none")}, nil, known)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, _, err = Load(nil, []string{"uri=u", "token"}, known)
	assert.ErrorContains(t, err, "--conf number 2 is not KEY=VALUE")
}

func TestQuotesStayWithAWarning(t *testing.T) {
	properties, warnings, err := Load([]string{fileWith(t, `token="hunter"`)}, nil, known)
	require.NoError(t, err)
	assert.Equal(t, `"hunter"`, properties["token"])
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], `line 1: the quotes around the value of "token"`)
	assert.NotContains(t, warnings[0], "hunter")
}
