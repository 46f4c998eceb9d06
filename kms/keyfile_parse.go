package kms

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/text"
)

const keyFileForm = `write it as {"KEY_ID": "BASE64_KEY"}`

type masterKey struct {
	id    string
	bytes []byte
}

// readKeyFile returns a key file as UTF-8, without a byte order mark.
func readKeyFile(path string) ([]byte, error) {
	data, err := text.ReadTyped(path)
	if err != nil {
		return nil, fmt.Errorf("key file: %w", err)
	}
	return data, nil
}

// parseKeyFile returns the keys in the file's order. It passes on no error of
// the JSON package, because those quote their input.
func parseKeyFile(path string, text []byte) ([]masterKey, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, fmt.Errorf("key file %s is empty: %s, or add a key with icefs keygen", path, keyFileForm)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		before := text[:max(0, syntax.Offset-1)]
		return nil, fmt.Errorf("key file %s is not valid JSON at line %d, column %d: %s",
			path, 1+bytes.Count(before, []byte("\n")), len(before)-bytes.LastIndexByte(before, '\n'), keyFileForm)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return nil, fmt.Errorf("key file %s is not a JSON object: %s", path, keyFileForm)
	}
	var keys []masterKey
	seen := map[string]bool{}
	for decoder.More() {
		name, _ := decoder.Token() // the text is known to be valid
		id, _ := name.(string)
		if seen[id] {
			return nil, fmt.Errorf("key file %s has the id %s twice: keep the right key, and give the other another id", path, showKeyID(id))
		}
		seen[id] = true
		value, _ := decoder.Token()
		encoded, ok := value.(string)
		if !ok {
			return nil, fmt.Errorf("key file %s: the value of %s is not a string: %s", path, showKeyID(id), keyFileForm)
		}
		key, ok := decodeKey(encoded)
		if !ok {
			return nil, fmt.Errorf("key file %s: the value of %s is not base64: %s", path, showKeyID(id), keyFileForm)
		}
		if !isAESKeyLength(len(key)) {
			return nil, fmt.Errorf("key file %s: %w: the value of %s decodes to %d bytes: give 16, 24 or 32 bytes, in base64 and not in hex",
				path, encryption.ErrInvalidKeyLength, showKeyID(id), len(key))
		}
		keys = append(keys, masterKey{id, key})
	}
	return keys, nil
}

var fromURLAlphabet = strings.NewReplacer("-", "+", "_", "/")

// decodeKey takes either base64 alphabet, with or without padding.
func decodeKey(text string) ([]byte, bool) {
	key, err := base64.RawStdEncoding.DecodeString(fromURLAlphabet.Replace(strings.TrimRight(strings.TrimSpace(text), "=")))
	return key, err == nil
}

func isAESKeyLength(n int) bool { return n == 16 || n == 24 || n == 32 }

// showKeyID quotes an id from the file, unless it looks like a key that was
// typed on the wrong side of the colon. Names seldom mix the cases as base64 does.
func showKeyID(id string) string {
	key, ok := decodeKey(id)
	if ok && isAESKeyLength(len(key)) && id != strings.ToLower(id) && id != strings.ToUpper(id) {
		return "an id that looks like a key"
	}
	return strconv.Quote(id)
}
