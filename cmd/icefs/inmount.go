package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"icefs/internal/host/mounts"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

// findInMount returns the status of the mounted table that a local path is in, and the rest of the
// path. For a path above a warehouse's tables, it returns the warehouse's. It touches only that mount.
func findInMount(ctx context.Context, name string) (status mountStatus, rest string, found bool) {
	if store.Scheme(store.Canonical(name)) != "file" {
		return status, "", false
	}
	path, root := mounts.Resolve(store.Canonical(name)), ""
	for _, mount := range mounts.List() {
		if inner, inside := store.Within(mount.Mountpoint, path); inside && len(mount.Mountpoint) > len(root) {
			root, rest = mount.Mountpoint, inner
		}
	}
	if root == "" {
		return status, "", false
	}
	status, err := readStatus(ctx, root)
	for below := rest; status.Warehouse != "" && below != ""; {
		var element string
		element, below, _ = strings.Cut(below, "/")
		root = filepath.Join(root, element)
		if inner, err := readStatus(ctx, root); err == nil {
			return inner, below, true
		}
	}
	return status, rest, err == nil // otherwise opening it will say what is wrong with the mount
}

// behindMount returns the stored table if name is a mounted table or one of its metadata files,
// and otherwise name. A mount's files are already decrypted, so they would all seem corrupt.
func (f *tableFlags) behindMount(ctx context.Context, name string) string {
	if f.options.CatalogKind != "" {
		return name
	}
	status, rest, found := findInMount(ctx, name)
	stored := status.Metadata
	switch dir, base := store.Split(rest); {
	case !found:
		return name
	case status.Warehouse != "" && status.Catalog == "":
		stored = store.Join(status.Warehouse, rest)
	case status.Warehouse != "":
		return name
	case rest == "" && f.purpose == commits && status.Discovered:
		stored = status.Folder
	case rest == "":
	case !strings.Contains(dir, "/") && tablemeta.IsMetadataName(base):
		stored = store.Join(status.Folder, rest)
	default: // such as .icefs/table, which is a table in its own right
		return name
	}
	f.mappings = append(f.mappings, status.Mappings...)
	f.logger().Info(fmt.Sprintf("%s is in an icefs mount, whose files are already decrypted: using what is stored, %s", name, stored))
	return stored
}

// pathInTable turns the path of a file in a mount of a table into its path in that table. It leaves any other as it is.
func pathInTable(ctx context.Context, tableUUID, name string) string {
	status, rest, found := findInMount(ctx, name)
	if !found || status.TableUUID != tableUUID {
		return name
	}
	if _, err := os.Lstat(name); err != nil && !filepath.IsAbs(name) { // it may be relative to the table's folder
		return name
	}
	return rest
}
