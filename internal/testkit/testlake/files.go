package testlake

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// ReadFile is os.ReadFile that fails the test on an error.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

// SHA256 returns the digest in hex, as expected.json has it.
func SHA256(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Flip inverts one bit of a file. A negative offset counts from the end.
func Flip(t testing.TB, path string, offset int64) {
	t.Helper()
	data := ReadFile(t, path)
	if offset < 0 {
		offset += int64(len(data))
	}
	data[offset] ^= 1
	overwrite(t, path, data)
}

// Fingerprint maps each regular file under dir, by relative path, to its SHA-256.
func Fingerprint(t testing.TB, dir string) map[string]string {
	t.Helper()
	sums := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			sums[path] = SHA256(ReadFile(t, filepath.Join(dir, path)))
		}
		return err
	}))
	return sums
}

func overwrite(t testing.TB, path string, data []byte) {
	t.Helper()
	if strings.HasPrefix(path, Dir()+string(filepath.Separator)) {
		t.Fatalf("%s is committed test data: change a testlake.Copy instead", path)
	}
	check(t, os.WriteFile(path, data, 0o644))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
