package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"icefs/internal/base/task"
	"icefs/internal/host/caller"
	"icefs/internal/host/mounts"
	"icefs/internal/tree"
)

func newUnmountCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "unmount MOUNTPOINT",
		Aliases: []string{"umount"},
		Short:   "Unmount a table, also after a crash",
		Long:    "Unmount removes a mount, also one whose daemon has died. It returns once the files\nthat were written through it are published.",
		Example: "  icefs unmount mnt",
		Args:    needs("MOUNTPOINT"),
	}
	lazy := command.Flags().BoolP("lazy", "z", false, "detach the mount even if it is in use; open files keep reading")
	command.RunE = func(command *cobra.Command, args []string) error {
		mountpoint := mounts.Resolve(args[0])
		writer := writingDaemon(command.Context(), mountpoint)
		if err := mounts.Unmount(mountpoint, *lazy); err != nil || *lazy {
			return err
		}
		for writer != 0 && caller.Runs(writer, "icefs") { // it ends once its last files are published
			if time.Sleep(5 * time.Millisecond); command.Context().Err() != nil {
				return command.Context().Err()
			}
		}
		return nil
	}
	return command
}

// writingDaemon returns the process behind a writable mount, or 0.
func writingDaemon(ctx context.Context, mountpoint string) uint32 {
	if !mounts.IsWritable(mountpoint) {
		return 0
	}
	return readStatus(ctx, mountpoint).PID // a daemon that does not answer has nothing to publish
}

// mountStatus is the part of status.json that other commands need.
type mountStatus struct {
	PID      uint32
	Writable bool
}

// readStatus returns nothing of a mount that does not answer.
func readStatus(ctx context.Context, mountpoint string) (status mountStatus) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	data, _ := task.Await(ctx, func() ([]byte, error) { return os.ReadFile(filepath.Join(mountpoint, tree.SpecialDir, "status.json")) })
	_ = json.Unmarshal(data, &status)
	return status
}
