// Package demo embeds the encrypted table of "icefs demo", which Apache Iceberg for Java wrote
// (interop/java/WriteDemo.java).
//
// The table "orders" has the columns id, customer, region, item, amount and ordered_at, and is
// partitioned by region. Its snapshots are two appends of 300 rows (the second has the tag
// "before-erasure"), deletion vectors for the 10 rows of "customer-0042", and one more append.
package demo

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

//go:embed lake
var embedded embed.FS

// Unpack writes the table to dir/orders and its master key to dir/keys.json, and returns those
// paths. dir must exist. If either name is taken, or a write fails, dir is left as it was.
func Unpack(dir string) (table, keyFile string, err error) {
	table, keyFile = filepath.Join(dir, "orders"), filepath.Join(dir, "keys.json")
	err = unpack(table, keyFile)
	if errors.Is(err, fs.ErrExist) {
		return "", "", fmt.Errorf("unpack the demo table: %w; remove it, or choose an empty folder", err)
	}
	if err != nil {
		return "", "", fmt.Errorf("unpack the demo table: %w", err)
	}
	return table, keyFile, nil
}

// AllowCommits makes an unpacked table one that takes commits in its folder. Java wrote it for a catalog.
func AllowCommits(table string) error {
	const latest = "00005-057781e8-d1a0-4006-b3f5-79e1d6802703.metadata.json"
	metadata := filepath.Join(table, "metadata")
	if err := os.Rename(filepath.Join(metadata, latest), filepath.Join(metadata, "v5.metadata.json")); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(metadata, "version-hint.text"), []byte("5"), 0o644)
}

func unpack(table, keyFile string) error {
	orders, err := fs.Sub(embedded, "lake/orders")
	if err != nil {
		return err
	}
	// Mkdir claims the name, so that the clean-up removes only what was written here.
	if err := os.Mkdir(table, 0o755); err != nil {
		return err
	}
	if err = os.CopyFS(table, orders); err == nil {
		err = writeKeys(keyFile)
	}
	if err != nil {
		_ = os.RemoveAll(table)
	}
	return err
}

func writeKeys(path string) error {
	keys, err := embedded.ReadFile("lake/keys.json")
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(keys)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}
