package kms

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unicode/utf16"

	"github.com/apache/iceberg-go/encryption"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A master key, and a KEK that Iceberg for Java wrapped with it.
const (
	javaMasterKey  = "pQO4UUN1EjCmC04X4CfaeCRiR8pSrF+lt13C//EaUh0="
	javaWrappedKEK = "yWWNMaKxEP3zW5t0AGdpuvsoN/NbERaclJqEZi3bOF9S3m7EjfYgwYJLoSs="
	javaKeyFile    = `{"master": "` + javaMasterKey + `"}`
)

func keyFileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keys.json")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func unwrapJavaKEK(t *testing.T, path string) error {
	t.Helper()
	client, err := OpenKeyFile(path)
	require.NoError(t, err)
	wrapped, err := base64.StdEncoding.DecodeString(javaWrappedKEK)
	require.NoError(t, err)
	_, err = client.UnwrapKey(t.Context(), "master", wrapped)
	return err
}

func keysIn(t *testing.T, path string) []masterKey {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	keys, err := parseKeyFile(path, text)
	require.NoError(t, err)
	return keys
}

func TestKeyFilesAsPeopleTypeThem(t *testing.T) {
	inUTF16 := func(order binary.ByteOrder) string {
		data, _ := binary.Append(nil, order, utf16.Encode([]rune("\uFEFF"+javaKeyFile+"\r\n")))
		return string(data)
	}
	for name, text := range map[string]string{
		"plain":       javaKeyFile,
		"BOM":         "\uFEFF" + javaKeyFile,
		"UTF-16LE":    inUTF16(binary.LittleEndian),
		"UTF-16BE":    inUTF16(binary.BigEndian),
		"white space": "\r\n {\r\n\t\"master\" : \" " + javaMasterKey + "\\n\"\r\n}\r\n",
		"unpadded":    strings.ReplaceAll(javaKeyFile, "=", ""),
		"URL base64":  strings.NewReplacer("+", "-", "/", "_").Replace(javaKeyFile),
	} {
		t.Run(name, func(t *testing.T) { assert.NoError(t, unwrapJavaKEK(t, keyFileWith(t, text))) })
	}
}

func TestKeyFileFromAPipe(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = r.Close() }()
	_, err = w.WriteString(javaKeyFile)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	assert.NoError(t, unwrapJavaKEK(t, fmt.Sprint("/dev/fd/", r.Fd())))
}

func TestBadKeyFiles(t *testing.T) {
	for _, c := range []struct{ text, says string }{
		{" \n", "is empty"},
		{"KEY", "line 1, column 1"},
		{"{\n\"a\": KEY}", "line 2, column 6"},
		{`{"a": "KEY"`, "not valid JSON"},
		{`{"a": "KEY"} {"b": "KEY"}`, "not valid JSON"},
		{`"KEY"`, "not a JSON object"},
		{`null`, "not a JSON object"},
		{`{"a": ["KEY"]}`, `"a" is not a string`},
		{`{"a": 1e999}`, `"a" is not a string`},
		{`{"a": "KEY!"}`, `"a" is not base64`},
		{`{"a": "AAAAKEY"}`, `"a" decodes to 35 bytes`},
		{`{"a": "KEY", "\u0061": "KEY"}`, `"a" twice`},
		{`{"KEY": "master"}`, "looks like a key"},
		{strings.Repeat(" ", 1<<20) + "{}", "larger than"},
	} {
		path := keyFileWith(t, strings.ReplaceAll(c.text, "KEY", javaMasterKey))
		_, err := OpenKeyFile(path)
		require.ErrorContains(t, err, c.says)
		assert.ErrorContains(t, err, path)
		assert.NotContains(t, err.Error(), javaMasterKey[:6])
		assert.NotContains(t, err.Error(), "'p'")
	}
	_, err := OpenKeyFile(filepath.Join(t.TempDir(), "none"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = OpenKeyFile(keyFileWith(t, `{"a": ""}`))
	assert.ErrorIs(t, err, encryption.ErrInvalidKeyLength)
}

func TestRefusals(t *testing.T) {
	err := unwrapJavaKEK(t, keyFileWith(t, "{}"))
	assert.ErrorIs(t, err, encryption.ErrUnknownKeyID)
	assert.ErrorContains(t, err, "it has no keys")
	err = unwrapJavaKEK(t, keyFileWith(t, fmt.Sprintf(`{"b": %q, "a": %[1]q}`, javaMasterKey)))
	assert.ErrorContains(t, err, `no key "master" (it has "a", "b")`)
	err = unwrapJavaKEK(t, keyFileWith(t, strings.Replace(javaKeyFile, "pQ", "Qp", 1)))
	assert.ErrorIs(t, err, encryption.ErrAuthenticationFailed)
	assert.ErrorContains(t, err, `"master" in `)

	client, err := OpenKeyFile(keyFileWith(t, javaKeyFile))
	require.NoError(t, err)
	_, err = client.UnwrapKey(t.Context(), "master", make([]byte, 27))
	assert.ErrorIs(t, err, encryption.ErrCiphertextTooShort)
	_, _, err = client.GenerateKey(t.Context(), "master", -1)
	assert.ErrorIs(t, err, encryption.ErrInvalidKeyLength)
}

func TestIcebergGoUnwrapsOurKeys(t *testing.T) {
	path := keyFileWith(t, javaKeyFile)
	ours, err := OpenKeyFile(path)
	require.NoError(t, err)
	key, wrapped, err := ours.GenerateKey(t.Context(), "master", 24)
	require.NoError(t, err)
	theirs := encryption.NewInMemoryKeyManagementClient()
	require.NoError(t, theirs.AddKey("master", keysIn(t, path)[0].bytes))
	got, err := theirs.UnwrapKey(t.Context(), "master", wrapped)
	require.NoError(t, err)
	assert.Len(t, got, 24)
	assert.Equal(t, key, got)
}

func TestAddKeyKeepsTheOthers(t *testing.T) {
	path := keyFileWith(t, "\uFEFF"+javaKeyFile)
	require.NoError(t, AddKey(path, `a "new" key`))
	assert.NoError(t, unwrapJavaKEK(t, path))
	keys := keysIn(t, path)
	require.Len(t, keys, 2)
	assert.Equal(t, `a "new" key`, keys[1].id)
	assert.Len(t, keys[1].bytes, 32)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())

	assert.NoError(t, AddKey(keyFileWith(t, ""), "into a file from mktemp"))
}

func TestAddKeyChangesNothingWhenItRefuses(t *testing.T) {
	for _, c := range []struct{ text, id, says string }{
		{javaKeyFile, "master", "never replaced"},
		{javaKeyFile, "", "is empty"},
		{javaKeyFile, "\xff", "not UTF-8"},
		{javaKeyFile, strings.Repeat("x", 1<<20), "would grow"},
		{javaKeyFile + ",", "new", "not valid JSON"},
	} {
		path := keyFileWith(t, c.text)
		assert.ErrorContains(t, AddKey(path, c.id), c.says)
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, c.text, string(after))
	}
	assert.ErrorIs(t, AddKey(keyFileWith(t, javaKeyFile), "master"), fs.ErrExist)
	fifo := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	assert.ErrorContains(t, AddKey(fifo, "new"), "not a regular file")
}

func TestConcurrentAddKeyThroughASymlink(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("vault", 0o700))
	require.NoError(t, os.Symlink("vault/keys.json", "link"))
	require.NoError(t, AddKey("link", "first")) // the link dangles
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() { assert.NoError(t, AddKey([]string{"link", "vault/keys.json"}[i%2], fmt.Sprint(i))) })
	}
	writers.Wait()
	distinct := map[string]bool{}
	for _, key := range keysIn(t, "vault/keys.json") {
		distinct[string(key.bytes)] = true
	}
	assert.Len(t, distinct, 17)
	_, err := os.Readlink("link")
	assert.NoError(t, err)
	entries, err := os.ReadDir("vault")
	require.NoError(t, err)
	assert.Len(t, entries, 1)

	require.NoError(t, os.Symlink("loop", "loop"))
	assert.ErrorIs(t, AddKey("loop", "new"), syscall.ELOOP)
}
