package keymeta

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/apache/iceberg-go/encryption"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const keyField = "\x01\x20" + "0123456789abcdef"

func readJSON(t *testing.T, name string, into any) {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, into))
}

func TestJavaMetadata(t *testing.T) {
	var vectors []struct {
		Key     []byte
		Prefix  []byte `json:"aad_prefix"`
		Encoded []byte `json:"key_metadata"`
		Length  int64  `json:"stored_size"`
	}
	readJSON(t, "java-metadata.json", &vectors)
	require.Len(t, vectors, 5)
	for _, v := range vectors {
		want := Metadata{v.Key, v.Prefix, v.Length}
		assert.Equal(t, v.Encoded, want.Marshal())
		got, err := Parse(v.Encoded)
		require.NoError(t, err)
		clear(v.Encoded)
		assert.Equal(t, want, got)
	}
}

func TestMetadataWithoutLength(t *testing.T) {
	want := Metadata{Key: []byte("0123456789abcdef"), AADPrefix: []byte("p")}
	assert.Equal(t, keyField+"\x02\x02p\x00", string(want.Marshal()))
	for _, data := range []string{keyField + "\x02\x02p\x00", keyField + "\x02\x02p"} {
		got, err := Parse([]byte(data))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestMalformedMetadata(t *testing.T) {
	for data, says := range map[string]string{
		"":                                     "empty",
		"\x02" + keyField[1:] + "\x00\x00":     "version byte",
		"\x01":                                 "cut short",
		keyField[:10]:                          "cut short",
		keyField:                               "cut short",
		keyField + "\x02\x20short":             "cut short",
		keyField + "\x00\x02":                  "cut short",
		keyField + "\x00\x02\x80":              "cut short",
		keyField + "\x04\x00":                  "malformed",
		keyField + "\x00\x04":                  "malformed",
		"\x01\x01":                             "malformed",
		"\x01\xfe\xff\xff\xff\xff\xff\xff\x7f": "malformed",
		keyField + "\x00\x02\x01":              "negative",
		"\x01\x02k\x00\x00":                    "has 1 bytes",
	} {
		_, err := Parse([]byte(data))
		if assert.ErrorIs(t, err, ErrCorrupt, "%q", data) {
			assert.ErrorContains(t, err, says, "%q", data)
		}
	}
}

func TestGenerate(t *testing.T) {
	a, err := Generate(24)
	require.NoError(t, err)
	b, err := Generate(24)
	require.NoError(t, err)
	assert.Len(t, a.Key, 24)
	assert.Len(t, a.AADPrefix, 16)
	assert.NotEqual(t, a.Key, b.Key)
	assert.NotEqual(t, a.AADPrefix, b.AADPrefix)
	_, err = Generate(-1)
	assert.ErrorIs(t, err, encryption.ErrInvalidKeyLength)
}

func TestKeysAreNeverPrinted(t *testing.T) {
	show := func(key string) string {
		m := Metadata{Key: []byte(key)}
		var out bytes.Buffer
		for _, value := range []any{m, &m, []Metadata{m}, Ref{Raw: base64.StdEncoding.EncodeToString(m.Marshal())}} {
			for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
				fmt.Fprintf(&out, verb, value)
			}
		}
		noTime := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		}}
		slog.New(slog.NewJSONHandler(&out, noTime)).Info("opened", "one", m, "many", []Metadata{m})
		return out.String()
	}
	assert.Equal(t, show("0123456789abcdef"), show("another 16 bytes"), "the output depends on the key")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(keyField + "\x02\x02p\x02\x48"))
	f.Add([]byte(keyField + "\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := Parse(data)
		if err != nil {
			require.ErrorIs(t, err, ErrCorrupt)
			return
		}
		again, err := Parse(m.Marshal())
		require.NoError(t, err)
		require.Equal(t, m, again)
	})
}
