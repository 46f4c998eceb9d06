package main

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hamba/avro/v2/ocf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
	"icefs/keymeta"
)

// secretsOf gathers the master key, the KEKs and the key of every file of a sound table, and says what each is.
func secretsOf(t *testing.T, tb *testlake.Table) map[string]string {
	t.Helper()
	var wrappers map[string][]byte
	require.NoError(t, json.Unmarshal(testlake.ReadFile(t, tb.KeyFile), &wrappers))
	secrets := map[string]string{string(wrappers[testlake.MasterKeyID]): "master key"}
	add := func(role string, keyMetadata []byte) {
		parsed, err := keymeta.Parse(keyMetadata)
		require.NoError(t, err)
		secrets[string(parsed.Key)] = role
	}
	var entries []keymeta.Entry
	encoded, _ := json.Marshal(tb.ReadMetadata(t)["encryption-keys"])
	require.NoError(t, json.Unmarshal(encoded, &entries))
	timestamps := map[string]string{}
	for _, wantKEK := range []bool{true, false} {
		for _, entry := range entries {
			if (entry.EncryptedByID == testlake.MasterKeyID) != wantKEK {
				continue
			}
			block, err := aes.NewCipher(wrappers[entry.EncryptedByID])
			require.NoError(t, err)
			gcm, _ := cipher.NewGCMWithRandomNonce(block)
			sealed, _ := base64.StdEncoding.DecodeString(entry.EncryptedKeyMetadata)
			plain, err := gcm.Open(nil, nil, sealed, []byte(timestamps[entry.EncryptedByID]))
			require.NoError(t, err)
			if wantKEK {
				wrappers[entry.KeyID], timestamps[entry.KeyID], secrets[string(plain)] = plain, entry.Properties["KEY_TIMESTAMP"], "KEK"
			} else {
				add("list key", plain)
			}
		}
	}
	encrypted := 0
	for _, file := range tb.Files {
		encrypted += min(file.KeyLength, 1)
		if !strings.HasPrefix(file.Kind, "manifest") {
			continue
		}
		records, err := ocf.NewDecoder(strings.NewReader(runIcefs(t, 0, tableArgs("cat", tb, file.Location)...).stdout))
		require.NoError(t, err)
		for records.HasNext() {
			var record struct {
				Key  *[]byte `avro:"key_metadata"`
				File struct {
					Key *[]byte `avro:"key_metadata"`
				} `avro:"data_file"`
			}
			require.NoError(t, records.Decode(&record))
			if record.Key != nil {
				add("manifest key", *record.Key)
			} else {
				add("data key", *record.File.Key)
			}
		}
	}
	require.GreaterOrEqual(t, len(secrets), encrypted+len(wrappers))
	return secrets
}

// spellingsOf returns the ways in which a key could show, alone or inside other bytes.
func spellingsOf(key string) []string {
	spellings := []string{key, fmt.Sprintf("%x", key), fmt.Sprintf("%X", key), strings.Trim(fmt.Sprintf("%d", []byte(key)), "[]"), strings.Trim(fmt.Sprintf("%q", key), `"`)}
	for before := range 3 {
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			// Keep only the characters that no neighbouring byte has a part in.
			text := encoding.EncodeToString(append(make([]byte, before), key...))
			spellings = append(spellings, text[(8*before+5)/6:8*(before+len(key))/6])
		}
	}
	return spellings
}

func leakedSecrets(secrets map[string]string, output string) (roles []string) {
	for key, role := range secrets {
		if slices.ContainsFunc(spellingsOf(key), func(s string) bool { return strings.Contains(output, s) }) {
			roles = append(roles, role)
		}
	}
	slices.Sort(roles)
	return slices.Compact(roles)
}

func TestNoOutputHoldsAKey(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"deletes sound", "deletes damaged", "history sound", "history damaged"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tb := testlake.Copy(t, strings.Fields(name)[0])
			secrets := secretsOf(t, tb)
			if strings.HasSuffix(name, "damaged") {
				testlake.Flip(t, tb.Stored(tb.Live("manifest")[0].Location), 100)
				testlake.Flip(t, tb.Stored(tb.Live("data")[0].Location), -20)
				require.NoError(t, os.Truncate(tb.Stored(tb.Live("data")[1].Location), 200))
				editChainOf(t, tb, 0, func(kek, listKey map[string]any) { listKey["encrypted-key-metadata"] = kek["encrypted-key-metadata"] })
			}
			commands := [][]string{{"log", "--deep"}, {"log", "--json", "--history"}, {"ls", "--hash"}, {"ls", "--json"}, {"verify"}, {"verify", "--json"}}
			views := []string{"cat", ".icefs/status.json", ".icefs/files.jsonl", ".icefs/current/INCOMPLETE.txt"}
			for _, file := range tb.Files {
				views = append(views, ".icefs/json/"+tb.Path(file.Location)+".jsonl")
			}
			for _, file := range slices.Concat(tb.Live("data")[:2], tb.Live("manifest")[:1], []testlake.File{fileAddedBy(t, tb, 0, "manifest-list")}) {
				commands = append(commands, []string{"explain", file.Location})
			}
			for _, command := range append(commands, views) {
				result := runIcefs(t, anyExit, tableArgs(command[0], tb, append(command[1:], "-v")...)...)
				require.LessOrEqual(t, result.code, exitFailed, result.stderr)
				assert.Empty(t, leakedSecrets(secrets, result.stdout+result.stderr), command)
			}

			m := mountForeground(t, tb.Folder, append(tb.Flags(), "-v")...)
			var shown strings.Builder
			for _, file := range tb.Files {
				// The read is for what it logs. An external file is gone if its manifest is damaged.
				if path := tb.Path(file.Location); !os.IsNotExist(m.readError(path)) {
					fmt.Fprintln(&shown, m.attributesOf(path))
				}
			}
			for _, path := range append(m.filesBeneath(".icefs/json"), ".icefs/files.jsonl", ".icefs/status.json") {
				data, _ := os.ReadFile(m.path(path))
				shown.Write(data)
			}
			m.unmount()
			assert.Contains(t, shown.String(), "<redacted>")
			assert.Empty(t, leakedSecrets(secrets, shown.String()+m.stdout.String()+m.stderr.String()))
		})
	}
}

func TestShowKeysMakesTheSearchHit(t *testing.T) {
	t.Parallel()
	tb := testlake.Load(t, "parquet_basic")
	secrets := secretsOf(t, tb)
	for kind, role := range map[string]string{"manifest-list": "manifest key", "manifest": "data key"} {
		view := ".icefs/json/" + tb.Path(tb.Live(kind)[0].Location) + ".jsonl"
		assert.Equal(t, []string{role}, leakedSecrets(secrets, runIcefs(t, 0, tableArgs("cat", tb, view, "--show-keys")...).stdout))
	}
	for key, role := range secrets {
		for _, before := range []string{"", "a", "ab"} {
			assert.Equal(t, []string{role}, leakedSecrets(secrets, base64.StdEncoding.EncodeToString([]byte(before+key+"z"))))
		}
	}
}
