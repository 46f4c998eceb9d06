package kms

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"unicode/utf8"

	"icefs/internal/base/text"
)

const (
	masterKeyLength = 32
	maxSymlinks     = 40
)

// AddKey adds a random 32-byte master key to the key file at path, or at the
// end of that symlink, and creates the file if there is none. The file is
// replaced atomically, has mode 0600, and is on disk when AddKey returns.
// If it already has keyID, it is left alone and the error wraps fs.ErrExist.
func AddKey(path, keyID string) error {
	if keyID == "" || !utf8.ValidString(keyID) {
		return fmt.Errorf("key file %s: the key id %q is empty or not UTF-8: choose another", path, keyID)
	}
	target, err := followLinks(path)
	if err != nil {
		return fmt.Errorf("key file %s: %w", path, err)
	}
	// The lock is on the folder, because the file is replaced and may not exist yet.
	folder, err := os.Open(filepath.Dir(target))
	if err != nil {
		return fmt.Errorf("key file %s: %w", path, err)
	}
	defer func() { _ = folder.Close() }()
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("key file %s: lock its folder: %w", path, err)
	}

	keys, old, err := existingKeys(path)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(keys, func(key masterKey) bool { return key.id == keyID }) {
		return keyExistsError(fmt.Sprintf("key file %s already has the key %q, which is never replaced: choose another id", path, keyID))
	}
	key := masterKey{keyID, make([]byte, masterKeyLength)}
	_, _ = rand.Read(key.bytes) // it never fails
	content := formatKeyFile(append(keys, key))
	if len(content) > text.MaxTypedSize {
		return fmt.Errorf("key file %s would grow past %d bytes: use another file", path, text.MaxTypedSize)
	}
	if err = replaceKeyFile(target, content, old); err == nil {
		err = folder.Sync()
	}
	if err != nil {
		return fmt.Errorf("write key file %s: %w", path, err)
	}
	return nil
}

type keyExistsError string

func (e keyExistsError) Error() string { return string(e) }
func (e keyExistsError) Unwrap() error { return fs.ErrExist }

// followLinks is filepath.EvalSymlinks for a file that need not exist.
func followLinks(path string) (string, error) {
	for range maxSymlinks {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		link, err := os.Readlink(path)
		if err != nil {
			return path, nil // not a link; opening it reports any other trouble
		}
		path = link
		if !filepath.IsAbs(link) {
			path = dir + "/" + link // not cleaned: ".." may follow another link
		}
	}
	return "", syscall.ELOOP
}

// existingKeys takes a missing or empty file for one without keys.
func existingKeys(path string) ([]masterKey, fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil, nil
	case err != nil:
		return nil, nil, fmt.Errorf("key file: %w", err)
	case !info.Mode().IsRegular():
		return nil, nil, fmt.Errorf("key file %s is not a regular file: name a file to keep the key in", path)
	}
	content, err := readKeyFile(path)
	if err != nil || len(bytes.TrimSpace(content)) == 0 {
		return nil, info, err
	}
	keys, err := parseKeyFile(path, content)
	return keys, info, err
}

func formatKeyFile(keys []masterKey) []byte {
	content, separator := []byte("{"), ""
	for _, key := range keys {
		id, _ := json.Marshal(key.id) // strings and bytes always encode
		value, _ := json.Marshal(key.bytes)
		content = fmt.Appendf(content, "%s\n  %s: %s", separator, id, value)
		separator = ","
	}
	return append(content, "\n}\n"...)
}

// replaceKeyFile renames a synced file over path. old, if not nil, describes the file that it replaces.
func replaceKeyFile(path string, content []byte, old fs.FileInfo) (err error) {
	temp, err := os.CreateTemp(filepath.Dir(path), ".icefs-keygen-*")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = temp.Close()
			_ = os.Remove(temp.Name())
		}
	}()
	if old != nil {
		// Otherwise a keygen under sudo would lock the owner out.
		if stat, ok := old.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
			if err := temp.Chown(int(stat.Uid), int(stat.Gid)); err != nil {
				return fmt.Errorf("it belongs to another user, who should add the key: %w", err)
			}
		}
	}
	if err := temp.Chmod(0o600); err != nil { // whatever the umask
		return err
	}
	if _, err := temp.Write(content); err != nil {
		return err
	}
	if err := errors.Join(temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
