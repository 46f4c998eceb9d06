package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"icefs/internal/host/mounts"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/tree"
)

// openToExamine opens a table for a command that judges its stored files.
func (f *tableFlags) openToExamine(ctx context.Context, name string) (*table.Table, error) {
	files, err := f.openTreeToExamine(ctx, name)
	if err != nil {
		return nil, err
	}
	return files.Table(), nil
}

func (f *tableFlags) openTreeToExamine(ctx context.Context, name string) (*tree.Tree, error) {
	files, err := f.openTree(ctx, f.behindMount(name))
	if err == nil {
		err = awaitIndex(ctx, files.Table())
	}
	if err == nil {
		files.Table().WarnOfOriginals(ctx)
	}
	return files, err
}

// behindMount returns the stored table if name is a mountpoint or one of its metadata files,
// and otherwise name. A mount's files are already decrypted, so they would all seem corrupt.
func (f *tableFlags) behindMount(name string) string {
	if f.options.Catalog != "" || store.Scheme(store.Canonical(name)) != "file" {
		return name
	}
	mountpoint, file := mounts.Resolve(store.Canonical(name)), ""
	if info, err := os.Stat(mountpoint); err == nil && !info.IsDir() {
		dir := filepath.Dir(mountpoint)
		mountpoint, file = filepath.Dir(dir), filepath.Base(dir)+"/"+filepath.Base(mountpoint)
	}
	if !mounts.IsMount(mountpoint) {
		return name
	}
	var status struct{ Folder, Location, Metadata string }
	data, err := os.ReadFile(filepath.Join(mountpoint, ".icefs/status.json"))
	if err != nil || json.Unmarshal(data, &status) != nil {
		return name // opening it will say what is wrong with the mount
	}
	stored := status.Metadata
	if file != "" {
		stored = store.Join(status.Folder, file)
	} else if _, inside := store.Within(status.Folder, stored); !inside && status.Location != "" {
		f.mappings = append(f.mappings, status.Location+"="+status.Folder)
	}
	f.logger().Info(fmt.Sprintf("%s is an icefs mount, whose files are already decrypted: using the stored table, %s", mountpoint, stored))
	return stored
}

// failOnMismatch ends a command that has shown what a metadata file says, though the catalog says otherwise.
func failOnMismatch(t *table.Table) error {
	if t.Mismatch == nil {
		return nil
	}
	summarize("The catalog did not commit this metadata file (metadata-mismatch), so trust none of its snapshots: restore it.")
	return exitStatus(exitFailed)
}
