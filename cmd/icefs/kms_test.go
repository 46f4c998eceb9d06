package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
	"icefs/kms"
)

const transitToken = "token-never-to-be-shown"

// moveKEKs gives each KEK of a copy a master key of its own, wraps it anew, and returns those ids.
func moveKEKs(t *testing.T, tb *testlake.Table, wrap func(kek []byte) []byte) (ids []string) {
	t.Helper()
	keyFile, err := kms.OpenKeyFile(tb.KeyFile)
	require.NoError(t, err)
	document := tb.ReadMetadata(t)
	for _, item := range document["encryption-keys"].([]any) {
		if entry := item.(map[string]any); entry["encrypted-by-id"] == testlake.MasterKeyID {
			wrapped, err := base64.StdEncoding.DecodeString(entry["encrypted-key-metadata"].(string))
			require.NoError(t, err)
			kek, err := keyFile.UnwrapKey(t.Context(), testlake.MasterKeyID, wrapped)
			require.NoError(t, err)
			ids = append(ids, fmt.Sprint("master-", len(ids)))
			entry["encrypted-by-id"], entry["encrypted-key-metadata"] = ids[len(ids)-1], wrap(kek)
		}
	}
	tb.WriteMetadata(t, document)
	return ids
}

// A fakeTransit holds the master keys of a table, and speaks as Vault does.
type fakeTransit struct {
	flags []string
	keys  []string

	mu       sync.Mutex
	unwraps  map[string]int
	refusals map[string]transitRefusal
}

type transitRefusal struct {
	status  int
	message string
}

func newFakeTransit(t *testing.T, tb *testlake.Table) *fakeTransit {
	t.Helper()
	v := &fakeTransit{unwraps: map[string]int{}}
	v.keys = moveKEKs(t, tb, func(kek []byte) []byte { return []byte("vault:v1:" + base64.StdEncoding.EncodeToString(kek)) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Ciphertext string }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
		assert.Equal(t, transitToken, r.Header.Get("X-Vault-Token"))
		v.mu.Lock()
		defer v.mu.Unlock()
		if refusal, refused := v.refusals[path.Base(r.URL.Path)]; refused {
			http.Error(w, fmt.Sprintf(`{"errors": [%q]}`, refusal.message), refusal.status)
			return
		}
		v.unwraps[path.Base(r.URL.Path)]++
		_, _ = fmt.Fprintf(w, `{"data": {"plaintext": %q}}`, strings.TrimPrefix(request.Ciphertext, "vault:v1:"))
	}))
	t.Cleanup(server.Close)
	file := writeTestFile(t, filepath.Join(t.TempDir(), "spark-defaults.conf"),
		"spark.master local\r\nspark.sql.catalog.lake.encryption.kms-type vault \r\nspark.sql.catalog.lake.kms.vault.address "+server.URL)
	v.flags = []string{"--map", testlake.Bucket + "=" + tb.Lake + "/", "--conf-file", file, "--conf", "kms.vault.token=" + transitToken}
	return v
}

// refuse makes these keys fail, and all others work.
func (v *fakeTransit) refuse(refusal transitRefusal, keys ...string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.refusals = map[string]transitRefusal{}
	for _, key := range keys {
		v.refusals[key] = refusal
	}
}

func (v *fakeTransit) counts() map[string]int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return maps.Clone(v.unwraps)
}

// masterKeyOf returns the id at the top of the i-th snapshot's chain.
func masterKeyOf(t *testing.T, tb *testlake.Table, i int) (id string) {
	t.Helper()
	editChainOf(t, tb, i, func(kek, _ map[string]any) { id = kek["encrypted-by-id"].(string) })
	return id
}

func TestKMSIsAskedOnceForEachKEK(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "history")
	vault := newFakeTransit(t, tb)
	m := mountDaemon(t, tb.Folder, vault.flags...)
	var readers sync.WaitGroup
	for _, file := range slices.Repeat(tb.Files, 3) {
		readers.Go(func() {
			data, err := os.ReadFile(m.path(tb.Path(file.Location)))
			if assert.NoError(t, err) {
				assert.NoError(t, testlake.CheckPlaintext(data, file))
			}
		})
	}
	readers.Wait()
	assert.Equal(t, map[string]int{"master-0": 1, "master-1": 1}, vault.counts())
}

func TestKMSFailuresSayWhatToCheck(t *testing.T) {
	t.Parallel()
	for says, refusal := range map[string]transitRefusal{
		"check the token":         {403, "permission denied"},
		"check kms.vault.mount":   {400, "encryption key not found"},
		"does not fit":            {400, "cipher: message authentication failed"},
		"check the KMS's address": {503, "Vault is sealed"},
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Copy(t, "parquet_basic")
			vault := newFakeTransit(t, tb)
			vault.refuse(refusal, vault.keys...)
			said := runIcefs(t, exitKey, append([]string{"verify", tb.Folder}, vault.flags...)...).stderr
			for _, want := range []string{`"master-0"`, "Vault could not unwrap", refusal.message, says} {
				assert.Contains(t, said, want)
			}
		})
	}
	folder := testlake.Load(t, "parquet_basic").Folder
	assert.Contains(t, runIcefs(t, exitKey, "verify", folder, "--conf", "encryption.kms-type=exec").stderr, "set kms.exec.command")
	assert.Contains(t, runIcefs(t, exitUsage, "verify", folder, "--conf", "kms-type=aws").stderr, "did you mean encryption.kms-type?")
}

func TestKMSOutageForAnOlderKEKHeals(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "history")
	vault := newFakeTransit(t, tb)
	current := slices.IndexFunc(tb.Snapshots, func(s testlake.Snapshot) bool { return s.ID == tb.Current.ID })
	older := masterKeyOf(t, tb, 0)
	require.NotEqual(t, masterKeyOf(t, tb, current), older)
	vault.refuse(transitRefusal{503, "Vault is sealed"}, older)

	m := mountForeground(t, tb.Folder, vault.flags...)
	m.assertFiles(tb, tb.Live("data")...)
	list := fileAddedBy(t, tb, 0, "manifest-list")
	assertErrno(t, syscall.EIO, m.readError(tb.Path(list.Location)))
	m.awaitStderr("Vault is sealed")

	vault.refuse(transitRefusal{})
	waitUntil(t, "the older KEK is asked for again", func() bool { return m.readError(tb.Path(list.Location)) == nil })
	m.assertFiles(tb, tb.Files...)
	assert.Equal(t, map[string]int{"master-0": 1, "master-1": 1}, vault.counts())
}

func TestKMSCommandByARelativePathServesADaemon(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "history")
	moveKEKs(t, tb, slices.Clone)
	m := newTestMount(t, tb.Folder, []string{"--map", testlake.Bucket + "=" + tb.Lake + "/", "--conf", "encryption.kms-type=exec", "--conf", "kms.exec.command=./kms"})
	m.Dir = t.TempDir()
	require.NoError(t, os.Chmod(writeTestFile(t, filepath.Join(m.Dir, "kms"), "#!/bin/sh\nexec cat\n"), 0o700))
	m.finish(0)
	m.assertFiles(tb, tb.Files...)
}

func TestKMSSecretsFromConfAreInNoOutput(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "parquet_basic")
	secrets := secretsOf(t, tb)
	secrets[transitToken] = "token"
	vault := newFakeTransit(t, tb)
	flags := append(vault.flags, "-v", "--conf", "s3.secret-access-key="+transitToken, "--conf", "ours.pin="+transitToken)
	run := func(code int, command string, more ...string) {
		t.Helper()
		result := runIcefs(t, code, slices.Concat([]string{command, tb.Folder}, more, flags)...)
		assert.Empty(t, leakedSecrets(secrets, result.stdout+result.stderr), "%s said: %s", command, result.stderr)
	}
	run(0, "log")
	run(0, "ls")
	run(0, "verify")
	run(0, "explain", tb.Live("data")[0].Location)
	run(0, "cat", ".icefs/status.json")
	run(exitUsage, "ls", "--conf", "kms.vault.tokn="+transitToken)
	run(exitUsage, "ls", "--conf", transitToken)
	vault.refuse(transitRefusal{403, "no such token: " + transitToken}, vault.keys...)
	run(exitKey, "verify")
}
